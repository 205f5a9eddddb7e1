"""The ``braket`` backend: circuits on Braket's simulators and gate devices."""
