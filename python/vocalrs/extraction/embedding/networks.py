"""Running a user's network: an ONNX or TensorFlow Lite file, or a Python function."""

import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..._base.files import describe_os_error
from ...errors import FileError, OptionError, VocalrsError
from ...hmm import Frames
from .locations import Function, HubFile, NetworkSource, download_file
from .network_files import NetworkFile
from .onnx_files import OnnxFile
from .tflite_files import TfliteFile

# Files do not state their sample rate, so it is inferred from the model family.
_BIRDNET_2_RATE = 48_000
_BIRDNET_2_LENGTH = 144_000
_BIRDNET_3_RATE = 32_000
_BIRDNET_3_LENGTH = 96_000
_BIRDNET_3_WIDTH = 1280
_BIRDNET_3_OUTPUTS = {"embeddings", "predictions"}
PERCH_RATE = 32_000
PERCH_LENGTH = 160_000
_PERCH_2_WIDTH = 1536
_RATES_BY_LENGTH = {_BIRDNET_2_LENGTH: _BIRDNET_2_RATE, PERCH_LENGTH: PERCH_RATE}
_DEFAULT_RATE = 48_000
_DEFAULT_DURATION_S = 3
_FUNCTION_LOCK = threading.RLock()


@dataclass(frozen=True)
class Network:
    """Its input is `length` samples at `rate` Hz. Either is `None` if the network does not state
    it.
    """

    name: str
    digest: str
    rate: int | None
    length: int | None
    function: Function
    # The model family's rate and length, where the network states neither.
    family_shape: tuple[int, int] | None = None

    def resolve_input_shape(self, requested_rate: int | None) -> tuple[int, int]:
        """The sample rate in Hz and the sample count of the network's input."""
        rate = requested_rate or self.rate or _RATES_BY_LENGTH.get(self.length or 0)
        if self.family_shape and rate in (None, self.family_shape[0]):
            return self.family_shape
        if not rate:
            raise OptionError(
                f"{self.name} does not say what sample rate it takes; give embedder_rate"
            )
        return rate, self.length or _DEFAULT_DURATION_S * rate

    def compute_embedding(self, samples: Frames, rate: int) -> Frames:
        """The embedding of `samples`. A network's per-frame vectors are averaged."""
        try:
            values = np.asarray(self.function(samples, rate), np.float32)
        except Exception as error:
            raise OptionError(
                f"the embedder {self.name} failed on {len(samples):,} samples and their rate:"
                f" {type(error).__name__}: {error}"
            ) from error
        if not (values.ndim and values.size and np.isfinite(values).all()):
            raise OptionError(f"the embedder {self.name} did not give a vector of finite numbers")
        vector: Frames = values.reshape(-1, values.shape[-1]).mean(axis=0)
        return vector


def load_network(source: NetworkSource, uses_legacy_output: bool = False) -> Network:
    """See `NetworkFile.compile_legacy_output` for `uses_legacy_output`."""
    if not isinstance(source, Path | HubFile):
        return _wrap_function(source)
    if Path(str(source)).suffix.lower() not in (".onnx", ".tflite"):
        raise OptionError(f"an embedder is an .onnx or .tflite file, or a function, not {source}")
    try:
        path = source if isinstance(source, Path) else download_file(source)
        status = path.stat()
        state = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        return _load_file(source, path, uses_legacy_output, state)
    except OSError as error:
        raise FileError(f"cannot read the embedder {source}: {describe_os_error(error)}") from error


def _wrap_function(function: Function) -> Network:
    def call_with_lock(samples: Frames, rate: int) -> Any:
        # A user's function may not be thread-safe.
        with _FUNCTION_LOCK:
            return function(samples, rate)

    name = getattr(function, "__qualname__", type(function).__qualname__)
    rate = int(getattr(function, "sample_rate", 0)) or _DEFAULT_RATE
    length = round(getattr(function, "duration", 0) * rate)
    return Network(name, name, rate, length or None, call_with_lock)


@lru_cache(maxsize=2)
def _load_file(
    source: Path | HubFile, path: Path, uses_legacy_output: bool, state: object
) -> Network:
    """`state` changes when the file does."""

    def locate_file(name: str) -> Path:
        if isinstance(source, HubFile):
            return download_file(source.get_sibling(name))
        return path.parent / name

    try:
        file = OnnxFile(path, locate_file) if path.suffix.lower() == ".onnx" else TfliteFile(path)
        if uses_legacy_output:
            compute_tensor = file.compile_legacy_output()
        elif (tensor := file.graph.find_embedding()) is not None:
            compute_tensor = file.compile_tensor(tensor)
        else:
            names = ", ".join(output.name for output in file.graph.outputs)
            raise OptionError(
                f"{path.name} has class scores ({names}) but no embedding; export it with an"
                " output named embedding"
            )
    except VocalrsError, OSError:
        raise
    except Exception as error:
        raise FileError(
            f"{source} is damaged, or needs a newer runtime ({error}); download it again"
        ) from error
    return Network(
        path.name, file.digest, file.sample_rate, file.layout.sample_count,
        lambda samples, _: compute_tensor(samples), _infer_family_shape(file),
    )  # fmt: skip


def _infer_family_shape(file: NetworkFile) -> tuple[int, int] | None:
    """The rate and length of BirdNET 3 and Perch 2, which are known by their outputs."""
    widths, length = {output.width for output in file.graph.outputs}, file.layout.sample_count
    names = {output.name for output in file.graph.outputs}
    if len(names) < 2:
        return None
    if length is None and _PERCH_2_WIDTH in widths:
        return PERCH_RATE, PERCH_LENGTH
    is_birdnet_3 = _BIRDNET_3_WIDTH in widths or names == _BIRDNET_3_OUTPUTS
    if length in (None, _BIRDNET_3_LENGTH) and is_birdnet_3:
        return _BIRDNET_3_RATE, _BIRDNET_3_LENGTH
    return None
