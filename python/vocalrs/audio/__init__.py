"""Reading and writing audio. Every other package reads recordings through this one."""

from .audio import Audio, check_wav_length, write_wav
from .formats import AUDIBLE_ENDING, AUDIO_SUFFIXES, find_recordings
from .naming import build_output_paths
from .opening import cache_decoded_audio, open_recording, read_recording_header
from .reader import (
    add_context,
    compute_frame_range,
    find_strongest_channel,
    get_recording_duration,
    get_sample_rate,
    read_audio,
    read_blocks,
    resolve_call_channel,
    resolve_offset,
    to_call,
)
from .recording import Recording
from .runs import MAX_RUN_SAMPLES, RunMember, read_each_call, read_runs
from .source import Source, check_sample_rate, load_source, normalise_source
from .stream import Stream, check_samples
from .timestamps import get_start_time

__all__ = [
    "AUDIBLE_ENDING",
    "AUDIO_SUFFIXES",
    "MAX_RUN_SAMPLES",
    "Audio",
    "Recording",
    "RunMember",
    "Source",
    "Stream",
    "add_context",
    "build_output_paths",
    "cache_decoded_audio",
    "check_sample_rate",
    "check_samples",
    "check_wav_length",
    "compute_frame_range",
    "find_recordings",
    "find_strongest_channel",
    "get_recording_duration",
    "get_sample_rate",
    "get_start_time",
    "load_source",
    "normalise_source",
    "open_recording",
    "read_audio",
    "read_blocks",
    "read_each_call",
    "read_recording_header",
    "read_runs",
    "resolve_call_channel",
    "resolve_offset",
    "to_call",
    "write_wav",
]  # fmt: skip
