"""A path that wraps an in-memory array, so that calls detected in the array can be read again."""

import zlib
from pathlib import Path
from typing import Any, Self

from .audio import Audio

_DIGEST_SAMPLE_COUNT = 1024


class ArrayFile(type(Path())):  # type: ignore[misc]
    """The path `<array>`, with the samples in `audio`. A path derived from it has no `audio`."""

    audio: Audio | None = None
    digest = 0

    @classmethod
    def from_audio(cls, audio: Audio) -> Path:
        file = cls(Path.cwd(), "<array>")
        file.audio, file.digest = audio, compute_digest(audio)
        return file

    def resolve(self, strict: bool = False) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return getattr(other, "digest", self.digest) == self.digest and super().__eq__(other)

    def __hash__(self) -> int:
        return int(super().__hash__())

    def __repr__(self) -> str:
        return f"<array {self.digest:08x}>"

    def __reduce__(self) -> Any:
        return ArrayFile, (str(self),), {"audio": self.audio, "digest": self.digest}


def compute_digest(audio: Audio) -> int:
    """Return a checksum of evenly spaced samples. It detects changes without copying the array."""
    sampled_bytes = audio.samples[:: len(audio.samples) // _DIGEST_SAMPLE_COUNT + 1].tobytes()
    return zlib.crc32(
        sampled_bytes + repr((len(audio.samples), audio.sample_rate, audio.start)).encode()
    )
