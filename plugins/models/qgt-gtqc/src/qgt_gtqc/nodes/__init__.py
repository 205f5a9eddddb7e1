"""GTQC on the nodes of a large graph, with no n x n array."""
