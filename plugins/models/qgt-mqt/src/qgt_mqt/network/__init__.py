"""The paper's network: from a geometry to the features of which its state is a linear function."""
