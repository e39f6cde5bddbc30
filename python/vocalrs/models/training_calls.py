"""Fingerprints of a model's training calls, so that it is not evaluated on them."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from ..audio.arrays import ArrayFile
from ..calls import Call
from ..hmm import Array

_PROBE_BYTES = 8192
# Stands in for the infinite offset of a call that lasts to the end of its recording.
_MAX_OFFSET_S = 1e12


def fingerprint_calls(calls: Sequence[Call]) -> Array:
    """A row for each call: its recording's hash, its onset and its offset."""
    get_hash = cache(hash_recording)
    rows = [(get_hash(call.file), call.onset, min(call.end, _MAX_OFFSET_S)) for call in calls]
    return np.array(rows, float).reshape(-1, 3)


def match_fingerprints(calls: Sequence[Call], fingerprints: Array) -> list[bool]:
    """Whether each call overlaps a fingerprint for at least half of the shorter duration.

    The times need not be equal, since a person may have adjusted them since training.
    """
    get_times, matches = (
        cache(lambda file_hash: fingerprints[fingerprints[:, 0] == file_hash, 1:].T),
        [],
    )
    for file_hash, onset, offset in fingerprint_calls(calls).tolist():
        known_onsets, known_offsets = get_times(file_hash)
        overlaps_s = np.minimum(known_offsets, offset) - np.maximum(known_onsets, onset)
        matches.append(
            bool((2 * overlaps_s >= np.minimum(known_offsets - known_onsets, offset - onset)).any())
        )
    return matches


def hash_recording(file: Path) -> int:
    """A hash of the file's size and two short blocks, which survives moving or renaming it."""
    if isinstance(file, ArrayFile):
        return file.digest
    digest = hashlib.blake2b(digest_size=6)
    with suppress(OSError), file.open("rb", buffering=0) as stream:
        digest.update((size := stream.seek(0, 2)).to_bytes(8))
        for start in (size // 3, 2 * size // 3):
            stream.seek(start)
            digest.update(stream.read(_PROBE_BYTES))
    return int.from_bytes(digest.digest())
