"""From a recording to scored frames, and from those to calls."""

from collections.abc import Callable, Iterable, Iterator

from ... import _core, batch
from ...audio import Stream
from ...detection import Detection
from ...detection.search import PeakSearch

# A chunk is this many blocks of the noise floor's grid. Scanning one reads 8 more around it.
CHUNK_BLOCK_COUNT = 64
# Segmentation runs on one thread, which keeps up with about this many that scan.
_MAX_THREAD_COUNT = 16


def segment_frames(
    stream: Stream, segmenter: _core.Segmenter, chunks: Iterable[tuple[_core.FrameTrack, bool]]
) -> Iterator[tuple[Detection, float]]:
    """Each call with its log odds, from each chunk's frames and whether that chunk is the last."""
    for track, is_last in chunks:
        for onset, offset, *measures, log_odds in segmenter.push(track, is_last):
            onset, offset = round(stream.start + onset, 9), round(stream.start + offset, 9)
            low, high, peak, score = (round(value, 2) for value in measures)
            yield Detection(onset, offset, low, high, peak, score), log_odds


def count_chunks(stream: Stream, search: PeakSearch) -> int:
    return -(-_core.Scanner.count_blocks(search, stream.length) // CHUNK_BLOCK_COUNT)


def scan_chunks[Result](
    stream: Stream,
    search: PeakSearch,
    min_feature_snr_db: float,
    transform: Callable[[_core.FrameTrack], Result],
    thread_count: int,
    chunk_indices: Iterable[int] | None = None,
) -> Iterator[tuple[Result, bool]]:
    """`transform` of each chunk's frames, in order, and whether that chunk is the last."""
    chunk_count = count_chunks(stream, search)
    # A chunk of low-frequency audio is long, so a worker must stop within it after Ctrl-C.
    is_abandoned = False

    def scan_chunk(chunk_index: int) -> tuple[Result, bool]:
        block_range = chunk_index * CHUNK_BLOCK_COUNT, (chunk_index + 1) * CHUNK_BLOCK_COUNT
        scanner = _core.Scanner(search, stream.length, block_range, min_feature_snr_db)
        for block in stream.split_range(*scanner.get_required_samples()):
            if is_abandoned:
                break
            scanner.push(stream.read_native(*block)[0])
        return transform(scanner.take_track()), chunk_index + 1 == chunk_count

    try:
        yield from batch.map_parallel(
            scan_chunk,
            range(chunk_count) if chunk_indices is None else chunk_indices,
            min(thread_count, _MAX_THREAD_COUNT),
        )
    finally:
        is_abandoned = True
