"""`embed`: a fixed-length vector for each call."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple, Self, Unpack

import numpy as np

from .. import batch
from .._base import checks
from .._base.files import PathLike, atomic_write, describe_os_error
from .._base.options.common import CallSetOptions, FilePath
from .._base.options.configs import BatchConfig, SourceConfig
from .._base.options.declaring import Option, ValidatedOptions, document_options, resolve_options
from ..annotations.sources import Sources, resolve_calls
from ..annotations.sources.examples import fill_offsets
from ..audio import cache_decoded_audio, read_each_call
from ..batch.sampling import subsample_evenly
from ..batch.tasks import split_into_chunks
from ..calls import Call
from ..detection.search import compute_band_centre
from ..errors import FileError, OptionError
from ..extraction.embedding.embedders import SpectralEmbedder, extract_checked_samples
from ..extraction.embedding.locations import NetworkSource
from ..extraction.embedding.pretrained import EmbedderOptions, PretrainedEmbedder
from ..extraction.spectral import Clip, group_clips
from ..hmm import Frames
from ..settings import SettingsOption
from .settings.options import EstimateRequest
from .settings.training_settings import check_call_durations, select_settings

# The settings are estimated from a subsample of this many calls.
_SETTINGS_CALL_COUNT = 200
MAX_ARRAY_BYTES = 1 << 31
_DTYPE = np.dtype(np.float32)

_RowFunction = Callable[[Sequence[Clip]], Frames]


class EmbedOptions(EmbedderOptions, SettingsOption, CallSetOptions, total=False):
    output: Annotated[
        FilePath,
        Option("A .npy file for the array, or a .csv that also says which call each row is"),
    ]


@dataclass(frozen=True, kw_only=True)
class _EmbedConfig:
    source_config: SourceConfig
    batch_config: BatchConfig
    estimate_request: EstimateRequest
    embedder: NetworkSource | None
    embedder_rate: int | None

    @classmethod
    def from_options(cls, validated: ValidatedOptions) -> Self:
        return cls(
            source_config=SourceConfig.from_options(validated),
            batch_config=BatchConfig.from_options(validated),
            estimate_request=EstimateRequest.from_options(validated),
            embedder=validated.get("embedder"),
            embedder_rate=validated.get("embedder_rate"),
        )


class _VectorStream(NamedTuple):
    """`batches` computes the rows of `calls` in order, as it is iterated."""

    calls: Sequence[Call]
    column_count: int
    batches: Iterator[Frames]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.calls), self.column_count

    def collect_rows(self) -> Frames:
        try:
            vectors, row_count = np.empty(self.shape, np.float32), 0
        except MemoryError as error:
            raise self.build_size_error("more than the available memory") from error
        for rows in self.batches:
            vectors[row_count : row_count + len(rows)] = rows
            row_count += len(rows)
        return vectors

    def build_size_error(self, cause: str) -> OptionError:
        return OptionError(
            f"the vectors of {len(self.calls):,} calls take"
            f" {math.prod(self.shape) * _DTYPE.itemsize:,} bytes, which is {cause}; stream them to"
            " a file with: vocalrs embed CALLS -o vectors.npy"
        )


@document_options
def embed(calls: Sources, **options: Unpack[EmbedOptions]) -> Frames:
    """A vector for each call, as the rows of an array. Similar calls get nearby vectors.

    The frames and the band are estimated from the calls. To compare two runs, give both the
    same `settings`, such as those from `recommend`. With `embedder`, the rows are that network's.

    An array of over 2 GiB needs an `output` that ends in .npy, and is returned as a read-only
    memory map of that file.

    Args:
        calls: Calls, or the paths of tables or folders of them. A recording is one call.

    >>> import vocalrs
    >>> calls = vocalrs.examples.finch_calls(0)
    >>> vectors = vocalrs.embed(calls)
    >>> nearest_index = (vectors @ vectors[0]).argsort()[-2]
    >>> vectors.shape, calls[nearest_index].label == calls[0].label
    ((12, 3600), True)
    """
    config = _EmbedConfig.from_options(resolve_options(EmbedOptions, options))
    output = _check_output(config.batch_config.output)
    with _open_vector_stream(calls, config) as stream:
        byte_count = math.prod(stream.shape) * _DTYPE.itemsize
        if byte_count <= MAX_ARRAY_BYTES:
            vectors = stream.collect_rows()
            if output:
                _write_vectors(stream._replace(batches=iter([vectors])), output)
            return vectors
        if not (output and output.suffix.lower() == ".npy"):
            raise stream.build_size_error(f"over the limit of {MAX_ARRAY_BYTES:,} bytes in memory")
        _write_vectors(stream, output)
    try:
        mapped_vectors: Frames = np.load(output, mmap_mode="r")
    except OSError as error:
        raise FileError(
            f"{output} was written, but cannot be mapped: {describe_os_error(error)}"
        ) from error
    return mapped_vectors


def write_embeddings(calls: Sources, **options: Unpack[EmbedOptions]) -> tuple[int, int]:
    """As `embed` with `output`, but holds only a few rows at a time. Returns the array's shape."""
    config = _EmbedConfig.from_options(resolve_options(EmbedOptions, options))
    output = _check_output(config.batch_config.output)
    assert output
    with _open_vector_stream(calls, config) as stream:
        _write_vectors(stream, output)
    return stream.shape


def _check_output(path: PathLike | None) -> Path | None:
    if path is None:
        return None
    if (output := Path(path)).suffix.lower() not in (".npy", ".csv"):
        raise OptionError(f"output must end in .npy or .csv, not {output}")
    return output


@contextmanager
def _open_vector_stream(sources: Sources, config: _EmbedConfig) -> Iterator[_VectorStream]:
    if not (calls := fill_offsets(resolve_calls(sources, config.source_config))):
        raise OptionError("there are no calls to embed; check the table or the filter")
    check_call_durations(calls)
    with cache_decoded_audio(call.file for call in calls):
        batch_config = config.batch_config
        settings = select_settings(
            subsample_evenly(calls, _SETTINGS_CALL_COUNT), config.estimate_request, batch_config
        )
        assert settings.band
        spectral_embedder = SpectralEmbedder.from_settings(settings)
        compute_rows: _RowFunction = spectral_embedder.embed_clips
        lengths, weights = zip(*spectral_embedder.blocks, strict=True)
        scale = np.repeat(weights, lengths) / math.hypot(*weights)
        if config.embedder is not None:
            network = PretrainedEmbedder.from_source(
                config.embedder, config.embedder_rate, compute_band_centre(settings.band)
            )
            scale = np.ones(network.size)

            def compute_rows(clips: Sequence[Clip]) -> Frames:
                return network.compute_raw_vectors(
                    extract_checked_samples(clips), clips[0].audio.sample_rate
                )

        def compute_batches() -> Iterator[Frames]:
            thread_count = batch_config.jobs or checks.resolve_thread_count(None)
            for rows in compute_row_batches(
                compute_rows, calls, thread_count, batch_config.progress
            ):
                yield np.multiply(rows, scale, out=np.empty(rows.shape, _DTYPE))

        yield _VectorStream(calls, len(scale), compute_batches())


def _write_vectors(stream: _VectorStream, path: Path) -> None:
    if path.suffix.lower() == ".npy":
        header = {"descr": _DTYPE.str, "fortran_order": False, "shape": stream.shape}
        with atomic_write(path, "embed") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(rows.data for rows in stream.batches)
        return
    names = [f"v{index}" for index in range(stream.column_count)]
    outcomes = (
        (call, [dict(zip(names, vector.astype(float).round(6).tolist(), strict=True))])
        for call, vector in zip(stream.calls, chain.from_iterable(stream.batches), strict=True)
    )
    # Exhausts the iterator, which writes the rows.
    deque(
        batch.stream_rows(
            batch.Job(BatchConfig(output=path)), outcomes, batch.build_table_header(names), {}
        ),
        maxlen=0,
    )


def compute_row_batches(
    compute_rows: _RowFunction, calls: Sequence[Call], jobs: int, progress: bool | None
) -> Iterator[Frames]:
    """Apply `compute_rows` to the calls in parallel, and yield the rows in batches, in order."""

    def compute_task_rows(task: list[Call]) -> Frames:
        return np.vstack(
            [
                compute_rows(clips)
                for clips in group_clips(map(Clip.from_audio, read_each_call(task)))
            ]
        )

    tasks = split_into_chunks(calls)
    return batch.report_progress(
        batch.map_parallel(compute_task_rows, tasks, jobs),
        len(tasks),
        progress,
        call_count=len(calls),
    )
