"""From graphs and targets to the tensors that a network takes."""
