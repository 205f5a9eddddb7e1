"""Amazon Braket gate and neutral-atom backends for qgt."""
