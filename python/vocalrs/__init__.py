"""Frame length, overlap and HMM states for animal calls, read off an example.

Times are real seconds and frequencies real Hz everywhere.
"""

import lazy_loader

# The names are in __init__.pyi. Each is imported on first use, which keeps start-up quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
