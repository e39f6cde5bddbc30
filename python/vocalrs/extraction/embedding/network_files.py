"""What the readers of ONNX and TensorFlow Lite files have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from ...errors import OptionError
from ...hmm import Frames
from .graphs import Graph, TensorId
from .input_layout import InputLayout

TensorFunction = Callable[[Frames], NDArray[Any]]


class NetworkFile(ABC):
    """A parsed network. `sample_rate` is `None` unless the file's metadata states it."""

    graph: Graph
    layout: InputLayout
    digest: str
    sample_rate: int | None = None

    @abstractmethod
    def compile_tensor(self, tensor: TensorId) -> TensorFunction:
        """A thread-safe function from samples to `tensor`, with its channels on the last axis."""

    @abstractmethod
    def compile_legacy_output(self) -> TensorFunction:
        """As `compile_tensor`, for the tensor that models tagged `pretrained_embedder` used."""


def import_extra(module_name: str, source_name: str) -> Any:
    try:
        return import_module(module_name)
    except ImportError as error:
        raise OptionError(
            f"{source_name} needs {module_name.partition('.')[0]}; install vocalrs with its extra:"
            " [embed]. On an Intel Mac, see the manual's section on networks."
        ) from error


def check_input_count(file_name: str, input_names: list[str]) -> None:
    if len(input_names) != 1:
        raise OptionError(
            f"{file_name} takes {len(input_names)} inputs ({', '.join(input_names)}), and an"
            " embedder must take only audio samples"
        )
