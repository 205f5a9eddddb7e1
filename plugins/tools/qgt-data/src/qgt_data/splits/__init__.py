"""Training, validation and test parts, and the folds of cross-validation."""
