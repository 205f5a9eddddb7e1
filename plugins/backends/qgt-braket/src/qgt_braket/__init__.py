"""Amazon Braket gate and neutral-atom backends for qgt. The SDK is imported only to run a job."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
