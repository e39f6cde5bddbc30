"""HTK's files: parameters, models and labels. Times in them are ticks of 100 ns."""

from .labels import Label, read_labels, write_labels
from .model_reader import read_models
from .models import Model, ModelSet, State, write_models
from .parameters import Parameters, read_parameters, write_parameters

__all__ = [
    "Label", "Model", "ModelSet", "Parameters", "State", "read_labels", "read_models",
    "read_parameters", "write_labels", "write_models", "write_parameters",
]  # fmt: skip
