"""Spectral images, gaze and saliency metrics as one lazy xarray dataset."""

import lazy_loader

# Names are listed in __init__.pyi and imported on first use, which keeps `msgaze --help` quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
