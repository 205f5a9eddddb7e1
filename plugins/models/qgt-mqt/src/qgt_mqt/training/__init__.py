"""Training in three stages: the whole network, its head, then a search for the largest error."""
