"""The untrained detector, and the types that every detector shares."""

from .box_array import BoxArray
from .finder import CallDetector, Detection, Detections

__all__ = ["BoxArray", "CallDetector", "Detection", "Detections"]
