"""Light cones."""
