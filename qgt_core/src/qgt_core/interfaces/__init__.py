"""What a plugin implements: one file for each kind. ``qgt_core`` exports the names."""
