"""Reading a recording, a span of it, or one block after another."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Unpack

import numpy as np
from numpy.typing import NDArray

from .._base.files import PathLike
from .._base.options.common import AudioOptions, Seconds
from .._base.options.configs import AudioConfig
from .._base.options.declaring import Option, document_options, resolve_options
from ..calls import Call
from ..errors import AudioError, OptionError, warn
from .audio import Audio
from .channels import select_channel
from .opening import open_recording
from .recording import Recording

MIN_SAMPLE_RATE_HZ = 1.0
MAX_SAMPLE_RATE_HZ = 1e8
MAX_READ_SAMPLES = 500_000_000
BLOCK_SAMPLES = 1 << 20
# Annotation tools round times, so a call may end this far past its recording.
MAX_OVERRUN_S = 0.001


class BlockOptions(AudioOptions, total=False):
    block_length: Annotated[Seconds, Option("Each block's length", unset="a million samples")]


@document_options
def read_audio(source: PathLike | Call, **options: Unpack[AudioOptions]) -> Audio:
    """Read a recording, or one call of it, at its own real rate.

    Args:
        source: The path of a recording, or a Call.

    Returns:
        Audio whose `metadata` has `file`, `channel`, `channels`, `time_expansion`, `notes` on any
        damage (also given as warnings), and the recorder's own fields under their GUANO names.

    >>> import vocalrs
    >>> vocalrs.examples.bird_trill().save("example.wav")
    >>> vocalrs.read_audio(vocalrs.Call("example.wav", 0.1, 0.2)).samples.shape
    (4800,)
    """
    call = to_call(
        source, AudioConfig.from_options(options and resolve_options(AudioOptions, options))
    )
    recording, start_index, end_index = locate_call(call)
    if (end_index - start_index) * recording.channel_count > MAX_READ_SAMPLES:
        raise AudioError(
            f"{call.file} has {(end_index - start_index) * recording.channel_count:,} samples, and"
            " at"
            f" most {MAX_READ_SAMPLES:,} are read at once; pass a Call for part of it, or use"
            " read_blocks"
        )
    frames = read_frames(call, recording, start_index, end_index)
    if call.channel is None and recording.channel_count > 1:
        return _build_audio(
            call, recording, frames, select_channel(recording, [frames]), start_index
        )
    return _build_audio(call, recording, frames, call.channel or 0, start_index)


@document_options
def read_blocks(source: PathLike | Call, **options: Unpack[BlockOptions]) -> Iterator[Audio]:
    """Read a recording of any length in constant memory, a block at a time.

    Args:
        source: The path of a recording, or a Call.

    Returns:
        Blocks of one channel. Each block's `start` is its time in the recording.

    >>> import vocalrs
    >>> vocalrs.examples.bird_trill().save("example.wav")
    >>> [block.start for block in vocalrs.read_blocks("example.wav", block_length=0.2)]
    [0.0, 0.2, 0.4]
    """
    validated = resolve_options(BlockOptions, options)
    call = to_call(source, AudioConfig.from_options(validated))
    recording, start_index, end_index = locate_call(call)
    block_frames = BLOCK_SAMPLES // recording.channel_count
    if block_length_s := validated.get("block_length"):
        block_frames = max(
            round(block_length_s * recording.get_sample_rate(call.time_expansion)), 1
        )
    channel = find_strongest_channel(call)
    for start in range(start_index, end_index, block_frames):
        frames = read_frames(call, recording, start, min(start + block_frames, end_index))
        if len(frames):
            yield _build_audio(call, recording, frames, channel, start)
        if len(frames) < block_frames:
            return


def read_frames(
    call: Call, recording: Recording, start_index: int, end_index: int
) -> NDArray[np.float32]:
    """Read a range of frames, and warn if the file ends before `end_index`."""
    frames = recording.read(start_index, end_index)
    if len(frames) < end_index - start_index:
        end_s = (start_index + len(frames)) / recording.get_sample_rate(call.time_expansion)
        warn(f"{call.file}: it was cut short, and ends at {end_s:g} s")
    return frames


def to_call(source: PathLike | Call, config: AudioConfig) -> Call:
    """Return `source` as a Call, with any channel and time expansion of `config` applied."""
    call = source if isinstance(source, Call) else Call(Path(source))
    if config.channel not in (None, call.channel):
        call = replace(call, channel=config.channel)
    if config.time_expansion not in (None, call.time_expansion):
        call = replace(call, time_expansion=config.time_expansion)
    return call


def get_sample_rate(call: Call) -> float:
    return open_recording(call.file).get_sample_rate(call.time_expansion)


def resolve_offset(call: Call) -> float:
    """Return the call's offset in seconds, or the recording's duration if it has none."""
    return call.offset or get_recording_duration(call)


def add_context(call: Call, padding_ratio: float = 2) -> Call:
    """Extend the call on each side by `padding_ratio` times its duration, within the recording."""
    duration_s = get_recording_duration(call)
    offset = call.offset or duration_s
    padding_s = padding_ratio * (offset - call.onset)
    return replace(
        call, onset=max(call.onset - padding_s, 0), offset=min(offset + padding_s, duration_s)
    )


def resolve_call_channel(call: Call) -> int | None:
    """Return the strongest channel as `Call.channel` stores it: `None` for a mono recording."""
    return find_strongest_channel(call) if open_recording(call.file).channel_count > 1 else None


def get_recording_duration(call: Call) -> float:
    """Return the duration of the call's recording, in real seconds."""
    return open_recording(call.file).get_duration(call.time_expansion)


def find_strongest_channel(call: Call) -> int:
    """Return `call.channel` if it is set, or else the channel with the most energy in the call."""
    recording = open_recording(call.file)
    if call.channel is not None or recording.channel_count == 1:
        return call.channel or 0
    start_index, end_index = compute_frame_range(call, recording)
    block_frames = BLOCK_SAMPLES // recording.channel_count
    blocks = (
        recording.read(start, min(start + block_frames, end_index))
        for start in range(start_index, end_index, block_frames)
    )
    return select_channel(recording, blocks) if start_index < end_index else 0


def compute_frame_range(call: Call, recording: Recording) -> tuple[int, int]:
    """Return the call's half-open frame range. Raises if its times or channel are out of range."""
    rate, duration = (
        recording.get_sample_rate(call.time_expansion),
        recording.get_duration(call.time_expansion),
    )
    if not MIN_SAMPLE_RATE_HZ <= rate <= MAX_SAMPLE_RATE_HZ:
        raise AudioError(
            f"{call.file} comes to a rate of {rate:g} Hz, outside 1 Hz to 100 MHz;"
            " its header or its time expansion is wrong"
        )
    offset = duration if call.offset is None else call.offset
    if offset > duration + MAX_OVERRUN_S * (1 + 1e-6) or call.onset >= duration:
        raise AudioError(
            f"the call at {call.onset:g}-{offset:g} s runs past the end of {call.file}, which lasts"
            f" {duration:g} s; check the times, their unit, and any time expansion"
        )
    if call.channel is not None and call.channel >= recording.channel_count:
        raise OptionError(
            f"{call.file} has no channel {call.channel}; its {recording.channel_count} count from 0"
        )
    return round(call.onset * rate), min(round(offset * rate), recording.frame_count)


def locate_call(call: Call) -> tuple[Recording, int, int]:
    """Open the call's recording, warn of any damage, and return it with the call's frame range."""
    recording = open_recording(call.file)
    notes = recording.notes
    if call.time_expansion and call.time_expansion != recording.get_time_expansion(
        call.time_expansion
    ):
        notes += (f"{recording.header_rate} Hz is already a real rate, so it was not expanded",)
    for note in notes:
        warn(f"{call.file}: {note}")
    return recording, *compute_frame_range(call, recording)


def _build_audio(
    call: Call, recording: Recording, frames: NDArray[np.float32], channel: int, start_index: int
) -> Audio:
    samples, rate = (
        np.ascontiguousarray(frames[:, channel]),
        recording.get_sample_rate(call.time_expansion),
    )
    if recording.is_float and not (finite := np.isfinite(samples)).all():
        raise AudioError(
            f"{call.file} has a NaN or infinite sample at"
            f" {(start_index + finite.argmin()) / rate:.6f} s; cut it out, or export the file again"
        )
    metadata = recording.fields | {
        "file": call.file,
        "channel": channel,
        "channels": recording.channel_count,
        "time_expansion": recording.get_time_expansion(call.time_expansion),
        "notes": recording.notes,
    }
    return Audio(samples, rate, metadata, start_index / rate)
