"""Which atoms, groups and pairs moved a prediction, found by deleting them."""
