"""State vectors."""
