"""The networks: attention layers, the bodies built from them, and the baselines."""
