"""The commands that core itself provides."""
