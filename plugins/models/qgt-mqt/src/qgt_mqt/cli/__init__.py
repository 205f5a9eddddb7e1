"""``qgt mqt``. Heavy libraries are imported inside the commands, so that help stays quick."""
