"""The ``qgt correlate``, ``qgt data`` and ``qgt cache`` commands."""
