"""Model files."""

from .archive import CORRUPTION_ERRORS, compute_fingerprint, read_model_file, write_model_file
from .schema import part

__all__ = [
    "CORRUPTION_ERRORS",
    "compute_fingerprint",
    "part",
    "read_model_file",
    "write_model_file",
]
