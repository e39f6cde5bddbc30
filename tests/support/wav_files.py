"""WAV files built byte by byte, as recorders write them."""

import struct

import numpy as np

import vocalrs

RATE = 48_000
CALL = vocalrs.examples.bird_trill().samples
PCM = (CALL * 32768).astype("<i2")


def build_chunk(name, body, size=None, pad=True):
    return (
        name
        + struct.pack("<I", len(body) if size is None else size)
        + body
        + b"\0" * (pad * len(body) % 2)
    )


def build_wav(samples=PCM, rate=RATE, size=None, before=b"", after=b"", riff_error=0):
    layout = build_chunk(b"fmt ", struct.pack("<HHIIHH", 1, 1, rate, 2 * rate, 2, 16))
    body = b"WAVE" + layout + before + build_chunk(b"data", samples.tobytes(), size) + after
    return build_chunk(b"RIFF", body, len(body) + riff_error, pad=False)


def build_guano_chunk(*lines):
    return build_chunk(b"guan", "\n".join(["GUANO|Version: 1.0", *lines]).encode())


def build_triggered_wav(*parts):
    """Build a triggered AudioMoth file from sample arrays and gap lengths in blocks."""
    stored = [np.zeros(256 - 22)]
    for part in parts:
        is_gap = isinstance(part, int)
        marker = [1 if is_gap and part >> bit & 1 else -1 for bit in range(32)] + [0] * 224
        stored.append(marker if is_gap else part[: len(part) // 256 * 256])
    return build_wav(np.concatenate(stored).astype("<i2"))
