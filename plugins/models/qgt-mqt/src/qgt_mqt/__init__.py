"""The Molecular Quantum Transformer: a molecule's ground state as a function of its geometry."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
