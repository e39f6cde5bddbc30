"""Shifting a live stream into the audible range, block by block."""

from typing import Annotated, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ... import _core
from ..._base.options.common import Positive
from ..._base.options.declaring import Option, document_options, resolve_options
from ...audio import check_sample_rate, check_samples
from ...detection.search import ULTRASONIC_BAND_HZ, ULTRASONIC_RATE_HZ, PeakSearch
from ...errors import OptionError
from .shift import Shift, ShiftConfig, ShiftOptions

_MAX_GAIN = 1e6


class ListenerOptions(ShiftOptions, total=False):
    gain: Annotated[Positive, Option("Multiplies the sound before the limiter", 1.0)]


class Listener:
    """The streaming form of `listen`, for a live microphone.

    Blocks may have any size, and their boundaries do not affect the output. The output lags the
    input by a few frames. A limiter keeps the output from clipping.

    >>> import numpy as np, vocalrs
    >>> samples = vocalrs.examples.bat_pass().samples
    >>> listener = vocalrs.Listener(384_000, method="heterodyne", gain=2)
    >>> blocks = [listener.process(block) for block in np.split(samples, 100)]
    >>> sum(map(len, [*blocks, listener.flush()])), listener.output_rate
    (48000, 48000)
    """

    @document_options
    def __init__(self, sample_rate: float, **options: Unpack[ListenerOptions]) -> None:
        """`sample_rate` is the input's, in Hz. Under 192 kHz, give the calls' `band`."""
        self.sample_rate = check_sample_rate(sample_rate)
        validated = resolve_options(ListenerOptions, options)
        config = ShiftConfig.from_options(validated)

        def get_search() -> PeakSearch:
            if config.band is None and self.sample_rate < ULTRASONIC_RATE_HZ:
                raise OptionError(
                    "a live stream cannot be searched for its calls beforehand; give their band"
                    " in Hz, such as band=(10, 250)"
                )
            return PeakSearch.from_band(self.sample_rate, config.band or ULTRASONIC_BAND_HZ)

        self._shift = Shift.from_config(config, self.sample_rate, get_search)
        self._gain = min(validated["gain"], _MAX_GAIN)
        self.output_rate, self.factor = self._shift.output_rate, self._shift.to_dict()["factor"]
        self._reset_stream()

    def process(self, block: ArrayLike) -> NDArray[np.float32]:
        """Process a `block` of mono samples, and return the output that is ready, which may be
        empty.
        """
        start_s = self._input_sample_count / self.sample_rate
        samples = check_samples(block, "the stream", start_s, self.sample_rate)
        self._input_sample_count += len(samples)
        return self._core.push(samples, False)

    def flush(self) -> NDArray[np.float32]:
        """Return the remaining output. The next block starts a new stream."""
        remaining_output = self._core.push(np.zeros(0, np.float32), True)
        self._reset_stream()
        return remaining_output

    def _reset_stream(self) -> None:
        self._core, self._input_sample_count = _core.FrequencyShifter(self._shift, self._gain), 0
