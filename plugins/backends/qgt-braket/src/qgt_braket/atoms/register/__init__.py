"""Where the atom of each node stands."""
