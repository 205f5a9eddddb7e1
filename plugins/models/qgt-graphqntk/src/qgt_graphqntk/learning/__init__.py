"""Choosing a tangent kernel by cross-validation, predicting with it, and scoring that choice."""
