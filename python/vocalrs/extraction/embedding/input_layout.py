"""The shape and number type in which a network takes its samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import OptionError
from ...hmm import Frames

# A fixed dimension under the first limit belongs to a spectrogram, as does one under the second
# limit in a batched input.
_MIN_SAMPLE_COUNT = 256
_MIN_BATCHED_SAMPLE_COUNT = 1024


@dataclass(frozen=True)
class InputLayout:
    """`shape` has -1 for the samples. An integer input holds `sample / scale + zero_point`."""

    shape: tuple[int, ...]
    sample_count: int | None
    dtype: np.dtype[Any]
    scale: float
    zero_point: int

    @classmethod
    def from_tensor(
        cls,
        file_name: str,
        shape: Sequence[int | None],
        dtype: np.dtype[Any],
        quantization: tuple[float, int] | None,
    ) -> InputLayout:
        """`shape` has `None` for a free dimension. Without `quantization`, integers are PCM."""
        fixed_axes = [axis for axis, size in enumerate(shape) if (size or 0) >= _MIN_SAMPLE_COUNT]
        free_axes = [axis for axis, size in enumerate(shape) if size is None]
        sample_axis = (fixed_axes or free_axes or [len(shape) - 1])[-1]
        sizes = tuple(-1 if axis == sample_axis else size or 1 for axis, size in enumerate(shape))
        sample_count = shape[sample_axis] if fixed_axes else None
        is_batched = bool(sizes) and sizes[0] > 1
        if (
            not sizes
            or any(size > 1 for size in sizes[1:])
            or (not fixed_axes and shape[sample_axis] not in (None, 1))
            or (is_batched and sample_count and sample_count < _MIN_BATCHED_SAMPLE_COUNT)
            or (dtype.kind != "f" and not (dtype.kind in "iu" and dtype.itemsize <= 2))
        ):
            raise OptionError(
                f"{file_name} takes an array of {dtype} with shape {list(shape)}, and an embedder"
                " must take audio samples"
            )
        full_scale = 2 ** (8 * dtype.itemsize - 1)
        scale, zero_point = quantization or (1 / full_scale, full_scale * (dtype.kind == "u"))
        return cls(sizes, sample_count, dtype, scale, zero_point)

    @property
    def batch_size(self) -> int:
        return max(self.shape[0], 1)

    def encode_samples(self, samples: Frames) -> NDArray[Any]:
        """A fixed batch is filled with copies of `samples`."""
        values: NDArray[Any] = samples
        if self.dtype.kind != "f":
            limits = np.iinfo(self.dtype)
            values = (np.round(samples / self.scale) + self.zero_point).clip(limits.min, limits.max)
        return np.tile(values.astype(self.dtype), self.batch_size).reshape(self.shape)

    def select_first_item(self, output: NDArray[Any]) -> NDArray[Any]:
        return output[: len(output) // self.batch_size] if self.batch_size > 1 else output
