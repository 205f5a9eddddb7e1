"""The ``qgt correlate``, ``qgt data``, ``qgt estimate`` and ``qgt cache`` commands."""
