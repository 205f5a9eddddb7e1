"""The layouts of public benchmark sets."""
