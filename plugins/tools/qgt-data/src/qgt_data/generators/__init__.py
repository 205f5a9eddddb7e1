"""Data that is made, not read."""
