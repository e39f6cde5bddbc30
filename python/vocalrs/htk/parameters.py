"""Parameter files, which hold one feature vector for each frame."""

import struct
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._base import checks
from .._base.files import PathLike, atomic_write
from ..errors import OptionError
from .common import CHECKSUMMED, COMPRESSED, build_format_error, format_kind, parse_kind, read_bytes

MAX_PERIOD = 1_000_000
# The period in ticks that HTK is given if the true hop is too long for it, or differs between
# files.
NOMINAL_PERIOD = 100_000
MAX_FRAME_BYTES = 5000
_HEADER = struct.Struct(">iihH")
_CHECKSUM_MODULUS = 36_897
# The float32 scale and shift vectors of a compressed file count as four int16 frames.
_SCALE_FRAMES = 4
_INTEGER_KINDS = ("WAVEFORM", "IREFC", "DISCRETE")


@dataclass(frozen=True, eq=False)
class Parameters:
    """`vectors` is frames by columns, `period` is in ticks, and `kind` is such as "MFCC_0_D_A"."""

    vectors: NDArray[np.float32]
    period: int
    kind: str = "USER"


def read_parameters(path: PathLike) -> Parameters:
    """Read a parameter file, plain, checksummed or compressed."""
    data = read_bytes(path)
    if len(data) < _HEADER.size:
        raise build_format_error(
            path, f"byte {len(data)}", "the file ends within its 12-byte header"
        )
    frame_count, period, frame_bytes, code = _HEADER.unpack_from(data)
    is_compressed, kind = bool(code & COMPRESSED), format_kind(code)
    value_bytes = 2 if is_compressed else 4
    end = _HEADER.size + frame_count * frame_bytes
    expected_size = end + 2 * bool(code & CHECKSUMMED)
    for position, is_invalid, cause in (
        (
            10,
            kind is None or kind.startswith(_INTEGER_KINDS),
            f"kind {kind or code} holds no features",
        ),
        (
            8,
            not 0 < frame_bytes <= MAX_FRAME_BYTES or frame_bytes % value_bytes,
            f"{frame_bytes} bytes a frame is impossible",
        ),
        (4, period <= 0, f"a period of {period} is impossible"),
        (0, frame_count <= _SCALE_FRAMES * is_compressed, f"{frame_count} frames is impossible"),
        (
            min(len(data), expected_size),
            len(data) != expected_size,
            f"the header claims {expected_size:,} bytes, but there are {len(data):,}",
        ),
    ):
        if is_invalid:
            raise build_format_error(
                path, f"byte {position}", f"{cause}; is it a big-endian HTK parameter file?"
            )
    if expected_size > end and _compute_checksum(data[_HEADER.size : end]) != data[end:]:
        raise build_format_error(
            path, f"byte {end}", "the checksum does not match; the file is damaged"
        )

    column_count = frame_bytes // value_bytes
    if is_compressed:
        scale, shift = np.frombuffer(data, ">f4", 2 * column_count, _HEADER.size).reshape(
            2, column_count
        )
        start = _HEADER.size + 8 * column_count
        stored = np.frombuffer(data, ">i2", (end - start) // 2, start).reshape(-1, column_count)
        with np.errstate(all="ignore"):
            vectors = (stored + shift) / scale
    else:
        vectors = np.frombuffer(data, ">f4", frame_count * column_count, _HEADER.size).reshape(
            -1, column_count
        )
    if not (finite := np.isfinite(vectors).all(axis=1)).all():
        raise build_format_error(path, f"frame {finite.argmin()}", "a value is NaN or infinite")
    return Parameters(vectors.astype(np.float32), period, kind or "")


def write_parameters(
    path: PathLike, parameters: Parameters, *, checksum: bool = False, compressed: bool = False
) -> None:
    """Write a parameter file. Compression keeps 16 bits of each column's range."""
    vectors, code = np.asarray(parameters.vectors, np.float32), parse_kind(parameters.kind)
    period = checks.make_integer_check(1, MAX_PERIOD)("period, in ticks,", parameters.period)
    if code is None or parameters.kind.upper().startswith(_INTEGER_KINDS):
        raise OptionError(
            f"{parameters.kind!r} is not an HTK feature kind, such as USER or MFCC_0_D"
        )
    if (
        vectors.ndim != 2
        or not vectors.size
        or 4 * vectors.shape[1] > MAX_FRAME_BYTES
        or not np.isfinite(vectors).all()
    ):
        raise OptionError("vectors must be frames by up to 1,250 columns, with no NaN or infinity")
    if compressed:
        low, high = vectors.min(axis=0).astype(float), vectors.max(axis=0).astype(float)
        scale = np.where(high > low, 2 * 32_767 / np.maximum(high - low, 1e-30), 1).astype(">f4")
        shift = (scale * (high + low) / 2).astype(">f4")
        stored = np.round(vectors.astype(float) * scale - shift).clip(-32_767, 32_767)
        body = scale.tobytes() + shift.tobytes() + stored.astype(">i2").tobytes()
    else:
        body = vectors.astype(">f4").tobytes()
    frame_bytes = vectors.shape[1] * (2 if compressed else 4)
    code |= COMPRESSED * compressed | CHECKSUMMED * checksum
    with atomic_write(path) as file:
        file.write(_HEADER.pack(len(body) // frame_bytes, period, frame_bytes, code))
        file.write(body + (_compute_checksum(body) if checksum else b""))


def _compute_checksum(body: bytes) -> bytes:
    return (int.from_bytes(body) % _CHECKSUM_MODULUS).to_bytes(2)
