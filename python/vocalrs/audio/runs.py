"""Reading a run of nearby calls with one read, which avoids most of the per-call overhead."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..calls import Call
from ..errors import VocalrsError
from .audio import Audio
from .opening import open_recording
from .reader import compute_frame_range, read_audio
from .recording import Recording

MAX_RUN_SAMPLES = 1 << 20
_MAX_GAP_SAMPLES = 1 << 15


class RunMember(NamedTuple):
    """A call in a run, with its index in the input and its half-open frame range."""

    item_index: int
    call: Call
    start_index: int
    end_index: int


def read_runs(items: Sequence[Path | Call]) -> Iterator[tuple[Audio, list[RunMember]]]:
    """Yield the audio of each run, which starts at its first member, with the run's members.

    A call is omitted if it is too long, needs channel selection, or fails to read. The caller reads
    those separately.
    """
    for run in _group_runs(items):
        head, tail = run[0], max(run, key=lambda member: member.end_index)
        with suppress(VocalrsError):
            span = head.call if tail is head else replace(head.call, offset=tail.call.offset)
            if len((audio := read_audio(span)).samples) >= tail.end_index - head.start_index:
                yield audio, run


def read_each_call(calls: Sequence[Call]) -> Iterator[Audio]:
    """Yield `read_audio(call)` for each call, in order."""
    done_count = 0
    for audio, run in read_runs(calls):
        yield from map(read_audio, calls[done_count : run[0].item_index])
        run_start, rate, done_count = run[0].start_index, audio.sample_rate, run[-1].item_index + 1
        for _, _, start_index, end_index in run:
            samples = audio.samples[start_index - run_start : end_index - run_start]
            yield Audio(samples, rate, audio.metadata, start_index / rate)
    yield from map(read_audio, calls[done_count:])


def _group_runs(items: Sequence[Path | Call]) -> Iterator[list[RunMember]]:
    run: list[RunMember] = []
    source, recording = None, None
    for i, call in enumerate(items):
        if not isinstance(call, Call):
            continue
        try:
            if source != (call_source := (call.file, call.channel, call.time_expansion)):
                source, recording = call_source, None
                yield from [run] * bool(run)
                run, recording = [], open_recording(call.file)
            start_index, end_index = compute_frame_range(call, recording) if recording else (0, 0)
        except VocalrsError:
            continue
        if not _can_join_run(call, recording, end_index - start_index):
            continue
        if run and not (
            i == run[-1].item_index + 1
            and run[0].start_index <= start_index < run[-1].end_index + _MAX_GAP_SAMPLES
            and end_index < run[0].start_index + MAX_RUN_SAMPLES
        ):
            yield run
            run = []
        run.append(RunMember(i, call, start_index, end_index))
    yield from [run] * bool(run)


def _can_join_run(call: Call, recording: Recording | None, frame_count: int) -> bool:
    is_mono = recording is not None and (recording.channel_count == 1 or call.channel is not None)
    return is_mono and 0 < frame_count <= MAX_RUN_SAMPLES
