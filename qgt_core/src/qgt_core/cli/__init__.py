"""The ``qgt`` command, its shared options and core's own subcommands."""
