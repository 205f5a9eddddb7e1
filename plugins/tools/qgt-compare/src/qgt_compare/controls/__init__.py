"""The classical models that any other must beat before its score means anything."""
