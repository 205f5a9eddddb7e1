"""General graphs: edge lists, matrices, graph6 and the markup formats."""
