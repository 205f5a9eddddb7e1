"""The experiments of the paper, with classical controls beside them."""
