"""A trained model, and what it computes at a geometry."""
