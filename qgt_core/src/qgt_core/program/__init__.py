"""Programs and their steps, and the built-in Hamiltonians and observables."""
