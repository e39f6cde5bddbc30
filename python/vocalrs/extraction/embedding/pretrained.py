"""A user's network as an embedder. Calls are shifted into its range, and tiled to its input."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypedDict

import numpy as np

from ... import _core
from ..._base import checks
from ..._base.files import PathLike
from ..._base.options.common import make_integer_type
from ..._base.options.declaring import Option, OptionType
from ..._base.store import part
from ...errors import OptionError, VocalrsError
from ...hmm import Array, Frames, check_array
from . import cache
from .embedders import Blocks, Embedder
from .locations import (
    HubFile,
    NetworkSource,
    check_source,
    format_location,
    parse_location,
    read_last_path,
    record_last_path,
)
from .networks import PERCH_LENGTH, PERCH_RATE, Network, load_network
from .space import normalise_rows

# Frequencies as fractions of the network's sample rate. Calls between the minimum and the maximum
# are not shifted. Others are shifted by whole octaves to the nearest octave of the target.
_MIN_UNSHIFTED_FREQUENCY = 1 / 120
_MAX_UNSHIFTED_FREQUENCY = 1 / 4.5
_TARGET_FREQUENCY = 1 / 16
# A call longer than the input is embedded as the mean of at most this many windows.
_MAX_WINDOW_COUNT = 4
# A call in context is embedded from a window of at least this fraction of the input's length.
_MIN_WINDOW_FRACTION = 1 / 3
# Two fingerprints identify the same network if their relative difference is at most this.
_FINGERPRINT_TOLERANCE = 0.02
# The peak amplitude of a network's input. Perch's is the one that perch-hoplite applies.
_DEFAULT_PEAK = 0.5
_PERCH_PEAK = 0.25


class EmbedderOption(TypedDict, total=False):
    embedder: Annotated[
        PathLike | Callable[..., Any] | None,
        OptionType(check_source, str),
        Option(
            "A pretrained network: an .onnx or .tflite file, hf://OWNER/REPO/FILE, or a function of"
            " samples and rate"
        ),
    ]


class EmbedderOptions(EmbedderOption, total=False):
    embedder_rate: Annotated[
        int | None,
        make_integer_type(100, 1_000_000),
        Option(
            "The sample rate that the embedder takes, in Hz", unset="known for BirdNET and Perch"
        ),
    ]


_COMMON_KEYS: dict[str, checks.Check] = {
    "name": checks.check_string,
    "answer": check_array,
    "rate": checks.make_integer_check(100, 1_000_000),
    "length": checks.make_integer_check(16, 1 << 24),
    "octaves": checks.make_integer_check(-16, 16),
}


@part("network_embedder", **_COMMON_KEYS, peak=checks.check_probability)
@dataclass(frozen=True, eq=False)
class PretrainedEmbedder(Embedder):
    """`fingerprint`, the network's output for a fixed probe signal, identifies the network.

    Calls are shifted up by `octaves`, and scaled to a peak amplitude of `peak`. A model file does
    not contain the network, so `source` is empty until `connect` is called.
    """

    name: str
    fingerprint: Array
    rate: int
    length: int
    octaves: int
    peak: float = _DEFAULT_PEAK
    source: list[NetworkSource] = field(default_factory=list)
    uses_legacy_output: ClassVar[bool] = False

    @classmethod
    def from_source(
        cls, source: NetworkSource, sample_rate: int | None, centre_hz: float
    ) -> PretrainedEmbedder:
        """An embedder for calls centred on `centre_hz`. `sample_rate` overrides the network's."""
        network = load_network(source)
        rate, length = network.resolve_input_shape(sample_rate)
        fingerprint = network.compute_embedding(_synthesize_probe(rate, length), rate).astype(float)
        is_in_range = _MIN_UNSHIFTED_FREQUENCY < centre_hz / rate < _MAX_UNSHIFTED_FREQUENCY
        octaves = 0 if is_in_range else round(math.log2(_TARGET_FREQUENCY * rate / centre_hz))
        peak = _PERCH_PEAK if (rate, length) == (PERCH_RATE, PERCH_LENGTH) else _DEFAULT_PEAK
        embedder = cls(network.name, fingerprint, rate, length, octaves, peak)
        embedder.connect(source)
        return embedder

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_network"}

    @property
    def blocks(self) -> Blocks:
        return [(self.fingerprint.size, 1.0)]

    @cached_property
    def _path_key(self) -> bytes:
        return _hash_parts(b"place", self.fingerprint.tobytes())

    def connect(self, source: NetworkSource) -> None:
        """Load the network from `source`. Raises `OptionError` if its fingerprint differs."""
        self.source[:] = [source]
        assert self._network

    def record_source(self) -> None:
        if isinstance(source := self.source[0], Path):
            record_last_path(self._path_key, source)

    def reconnect(self, model_path: Path, location: str | None) -> None:
        """Connects to the first of `_list_sources` that is the network. Raises the first error."""
        errors = []
        for source in self._list_sources(model_path, location):
            if isinstance(source, HubFile) or (isinstance(source, Path) and os.path.isfile(source)):  # noqa: PTH113
                try:
                    return self.connect(source)
                except VocalrsError as error:
                    errors.append(error)
        if errors:
            raise errors[0]
        raise OptionError(
            f"this model needs the embedder that it was trained with, {location or self.name};"
            " pass it as embedder (--embedder)"
        )

    def _list_sources(
        self, model_path: Path, location: str | None
    ) -> Iterator[NetworkSource | None]:
        yield model_path.absolute().parent / Path(self.name).name
        yield parse_location(location, model_path) if location else None
        yield read_last_path(self._path_key)

    @cached_property
    def _network(self) -> Network:
        network = load_network(self.source[0], self.uses_legacy_output)
        fingerprint = None
        if network.length in (None, self.length):
            fingerprint = network.compute_embedding(
                _synthesize_probe(self.rate, self.length), self.rate
            )
        if (
            fingerprint is None
            or fingerprint.shape != self.fingerprint.shape
            or np.linalg.norm(fingerprint - self.fingerprint)
            > _FINGERPRINT_TOLERANCE * np.linalg.norm(self.fingerprint)
        ):
            raise OptionError(
                f"the embedder {network.name} gives different outputs from the {self.name} that"
                " this model was trained with; it is another network, or is damaged"
            )
        return network

    def embed_samples(self, clips: Sequence[Frames], rate: float) -> Frames:
        return compress_vectors(self.compute_raw_vectors(clips, rate))

    def embed_boxes(self, samples: Frames, rate: float, boxes: Array) -> Frames:
        """Windows lie on a grid, so that neighbouring calls share one."""
        min_window_samples = (
            _MIN_WINDOW_FRACTION * self.length / self.rate * rate * 2.0**self.octaves
        )
        lengths = min_window_samples * 2 ** np.ceil(
            np.log2(np.maximum((boxes[:, 1] - boxes[:, 0]) / min_window_samples, 1))
        )
        starts = (np.round((boxes[:, 0] + boxes[:, 1]) / lengths) - 1) * lengths / 2
        starts = np.minimum(starts, len(samples) - lengths).clip(0)
        windows, window_indices = np.unique(
            np.c_[starts, lengths].astype(int), axis=0, return_inverse=True
        )
        clips = [samples[start : start + max(length, 1)] for start, length in windows.tolist()]
        return compress_vectors(self.compute_raw_vectors(clips, rate))[window_indices.ravel()]

    def compute_raw_vectors(self, clips: Sequence[Frames], rate: float) -> Frames:
        """The network's uncompressed output for each clip, from the cache where possible."""
        parameters = ascii(
            (self._network.digest, self.rate, self.length, self.octaves, self.peak, rate)
        )
        prefix = _hash_parts(parameters.encode(), self.fingerprint.tobytes())
        keys = [_hash_parts(prefix, clip.tobytes()) for clip in clips]
        cached = cache.load_vectors(keys)
        pairs = zip(keys, clips, strict=True)
        if computed := {
            key: self._compute_raw_vector(x, rate).tobytes()
            for key, x in pairs
            if key not in cached
        }:
            cache.store_vectors(computed)
        buffer = bytearray().join(computed.get(key) or cached[key] for key in keys)
        return np.frombuffer(buffer, np.float32).reshape(len(clips), self.fingerprint.size)

    def _compute_raw_vector(self, samples: Frames, rate: float) -> Frames:
        resampling_ratio = self.rate / (rate * 2.0**self.octaves)
        window_samples = math.ceil(self.length / resampling_ratio)
        window_count = min(math.ceil(len(samples) / window_samples), _MAX_WINDOW_COUNT)
        vectors = []
        for start in np.linspace(0, max(len(samples) - window_samples, 0), window_count, dtype=int):
            window = samples[start : start + window_samples]
            window = _core.resample(window - window.mean(), resampling_ratio)
            window *= self.peak / max(float(np.abs(window).max()), 1e-20)
            vectors.append(
                self._network.compute_embedding(np.resize(window, self.length), self.rate)
            )
            if vectors[-1].shape != self.fingerprint.shape:
                raise VocalrsError(f"the embedder {self.name} gives vectors of varying length")
        mean: Frames = np.mean(vectors, axis=0)
        return mean


@part("pretrained_embedder", **_COMMON_KEYS)
class LegacyPretrainedEmbedder(PretrainedEmbedder):
    """In models up to 0.5.0, which were trained with a peak of 0.5 and possibly on class scores."""

    uses_legacy_output = True

    def _list_sources(
        self, model_path: Path, location: str | None
    ) -> Iterator[NetworkSource | None]:
        yield from super()._list_sources(model_path, location)
        # Those versions recorded the network's path only in the vector cache.
        yield from (Path(os.fsdecode(x)) for x in cache.read_entries([self._path_key]).values())


def compress_vectors(vectors: Frames) -> Frames:
    """Apply sign(x) * sqrt(|x|) to limit large values, then normalise away the network's scale."""
    return normalise_rows(np.sign(vectors) * np.sqrt(np.abs(vectors)))


def connect_networks(
    embedders: Iterable[Embedder],
    source: NetworkSource | None,
    model_path: Path,
    location: str | None,
) -> None:
    """Connects a loaded model to `source`, or else finds its network with the stored `location`."""
    pretrained = [embedder for embedder in embedders if isinstance(embedder, PretrainedEmbedder)]
    if source is not None and not pretrained:
        raise OptionError("this model was trained with no embedder; leave embedder out")
    for embedder in pretrained:
        if source is None:
            embedder.reconnect(model_path, location)
        else:
            embedder.connect(source)
        embedder.record_source()


def record_network_location(embedders: Iterable[Embedder], model_path: Path) -> str | None:
    """The location to store in the model file. The network's path is also recorded for the user."""
    for embedder in embedders:
        if isinstance(embedder, PretrainedEmbedder):
            embedder.record_source()
            return format_location(embedder.source[0], model_path)
    return None


def _hash_parts(*parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join(parts), digest_size=20).digest()


def _synthesize_probe(rate: int, length: int) -> Frames:
    """A pulsed, frequency-modulated sweep, plus noise from a hash so that it never changes."""
    indices = np.arange(length)
    frequency = 0.02 + 0.2 * (indices / length) + 0.01 * np.sin(40 * indices / rate)
    tone = np.sin(2 * np.pi * np.cumsum(frequency)) * np.sin(9 * indices / rate) ** 2
    noise = np.frombuffer(hashlib.shake_128(b"vocalrs").digest(length), np.int8)
    samples: Frames = (0.45 * tone + noise / 4000).astype(np.float32)
    return samples
