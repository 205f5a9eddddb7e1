"""The tuned exact backend of qgt."""
