"""Graph neural tangent kernels and their quantum algorithm."""
