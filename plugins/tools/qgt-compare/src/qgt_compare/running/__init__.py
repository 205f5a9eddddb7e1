"""Finding the models of a comparison, and fitting them, here or in other processes."""
