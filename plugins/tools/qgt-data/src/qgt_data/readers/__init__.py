"""The built-in readers. Each is an entry point in the group ``qgt.readers``."""
