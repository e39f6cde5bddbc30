"""Shifting a whole recording into the audible range, in memory or to a file."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from ... import _core, batch
from ..._base.files import PathLike, check_output_is_not_input, describe_os_error
from ..._base.options.common import AudioOptions, JobsOption, get_thread_count
from ..._base.options.configs import AudioConfig, DetectionConfig
from ..._base.options.declaring import ValidatedOptions, document_options, resolve_options
from ...audio import Audio, Source, Stream, check_wav_length, write_wav
from ...audio.reader import BLOCK_SAMPLES, MAX_READ_SAMPLES
from ...errors import AudioError, FileError, OptionError
from ...settings import SettingsOption
from .call_band import choose_channel, choose_search, sample_calls
from .shift import Shift, ShiftConfig, ShiftOptions

# The output is normalised to 1 dB below full scale, with a gain of at most 40 dB so that faint
# noise stays faint.
_TARGET_PEAK = 0.89
_MAX_GAIN = 100.0


class ListenOptions(ShiftOptions, SettingsOption, AudioOptions, JobsOption): ...


@dataclass(frozen=True)
class _ListenConfig:
    shift: ShiftConfig
    audio: AudioConfig
    thread_count: int

    @classmethod
    def from_options(cls, validated: ValidatedOptions) -> _ListenConfig:
        return cls(
            ShiftConfig.from_options(validated),
            AudioConfig.from_options(validated),
            get_thread_count(validated),
        )


@document_options
def listen(
    source: Source, sample_rate: float | None = None, **options: Unpack[ListenOptions]
) -> Audio:
    """Bring ultrasound down, or infrasound up, to where it can be heard.

    Only the band is taken from `settings`.

    Args:
        source: A path, a Call, an Audio, or an array of samples.
        sample_rate: The sample rate of an array, in Hz.

    Returns:
        Audio that never clips. Its `metadata` has the `method`, `factor`, `band` and `gain` used.

    >>> import vocalrs
    >>> audio = vocalrs.listen(vocalrs.examples.bat_pass())
    >>> audio.sample_rate, audio.duration, audio.metadata["factor"]
    (48000, 1.0, 20.0)
    """
    job = _ListenJob(
        source, sample_rate, _ListenConfig.from_options(resolve_options(ListenOptions, options))
    )
    if job.output_length > MAX_READ_SAMPLES:
        raise AudioError(
            f"the output would have {job.output_length:,} samples, and at most"
            f" {MAX_READ_SAMPLES:,} are held in memory; pass a Call for part of it, or use"
            " listen_to_file"
        )
    samples, position = np.empty(job.output_length, np.float32), 0
    for block in job.generate_blocks():
        samples[position : position + len(block)] = block
        position += len(block)
    samples *= np.float32(job.gain)
    metadata = job.shift.to_dict() | {"gain": job.gain, "source": job.stream.call.file}
    metadata["channel"] = job.stream.call.channel
    return Audio(samples, job.shift.output_rate, metadata)


@document_options
def listen_to_file(
    source: Source,
    sample_rate: float | None = None,
    *,
    output: PathLike,
    **options: Unpack[ListenOptions],
) -> dict[str, Any]:
    """As `listen`, but streams to a 16-bit WAV file in constant memory, and returns a summary.

    Args:
        source: A path, a Call, an Audio, or an array of samples.
        sample_rate: The sample rate of an array, in Hz.
        output: The WAV file.

    >>> import vocalrs
    >>> vocalrs.listen_to_file(vocalrs.examples.bat_pass(), output="example.wav")["duration_s"]
    1.0
    """
    path = Path(output)
    if path.suffix.lower() != ".wav":
        raise OptionError(f"output is written as WAV, so it must end in .wav, not {path}")
    job = _ListenJob(
        source, sample_rate, _ListenConfig.from_options(resolve_options(ListenOptions, options))
    )
    output_rate = job.shift.output_rate
    check_output_is_not_input(path, [job.stream.call.file])
    check_wav_length(path, job.output_length, output_rate)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The gain is known only after the last block, so spool the blocks to disk. Use the output's
        # directory, because the system's temporary directory may be in memory.
        with tempfile.TemporaryFile(dir=path.parent) as spool:
            spool.writelines(block.data for block in job.generate_blocks())
            spool.seek(0)
            raw_blocks = iter(lambda: spool.read(4 * BLOCK_SAMPLES), b"")
            scaled_blocks = (
                np.frombuffer(block, np.float32) * np.float32(job.gain) for block in raw_blocks
            )
            write_wav(path, scaled_blocks, job.output_length, output_rate, is_playback=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {describe_os_error(error)}") from error
    summary = {
        "output": str(path),
        "sample_rate": output_rate,
        "duration_s": job.output_length / output_rate,
    }
    return summary | job.shift.to_dict() | {"gain": job.gain, "channel": job.stream.call.channel}


class _ListenJob:
    """One conversion, with its channel and shift chosen."""

    def __init__(self, source: Source, sample_rate: float | None, config: _ListenConfig) -> None:
        self._thread_count = config.thread_count
        stream = all_channels = Stream(source, sample_rate, config.audio, True)
        detection = DetectionConfig(band=config.shift.band)
        get_calls = cache(lambda: sample_calls(all_channels, detection, config.thread_count))
        if len(all_channels.channels) > 1:
            call = replace(
                all_channels.call, channel=choose_channel(get_calls(), all_channels.channels)
            )
            stream = Stream(call, sample_rate, AudioConfig())
        self.stream = stream
        self.shift = Shift.from_config(
            config.shift, stream.rate, lambda: choose_search(stream, detection, get_calls)
        )
        self.output_length = _core.FrequencyShifter(self.shift, None).compute_output_length(
            stream.length
        )
        self._peak = 0.0

    @property
    def gain(self) -> float:
        """The normalising gain. It is valid only after `generate_blocks` is exhausted."""
        return _TARGET_PEAK / max(self._peak, _TARGET_PEAK / _MAX_GAIN)

    def generate_blocks(self) -> Iterator[NDArray[np.float32]]:
        """Yield the output blocks, before `gain` is applied."""
        stream, listener = self.stream, _core.FrequencyShifter(self.shift, None)
        ranges = stream.split_range(
            0, stream.length, math.ceil(BLOCK_SAMPLES / self.shift.length_ratio)
        )
        # The shift is sequential, so other threads can only help by decoding ahead.
        is_compressed = stream.recording is not None and stream.recording.wave is None
        blocks = batch.map_parallel(
            lambda sample_range: stream.read(*sample_range),
            ranges,
            self._thread_count if is_compressed else 1,
        )
        for (_, stop), block in zip(ranges, blocks, strict=True):
            output = listener.push(block, stop == stream.length)
            self._peak = max(
                self._peak, float(output.max(initial=0)), -float(output.min(initial=0))
            )
            yield output
