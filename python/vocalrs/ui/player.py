"""HTML audio elements with embedded audio."""

import base64
import io
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..audio import Audio
from ..calls import Call

# Silence is added at both ends, because browsers cut them and may not play a very short sound.
_PADDING_S = 0.15


def encode_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def add_pitch_band(call: Call, contour_hz: NDArray[np.float64]) -> Call:
    """Return `call` with a band around the median of `contour_hz`.

    `listen` takes the pitch from a call's band, and does not filter the audio by it.
    """
    if not (contour_hz > 0).any():
        return call
    median_hz = float(np.median(contour_hz[contour_hz > 0]))
    return replace(call, low_hz=median_hz / 1.5, high_hz=median_hz * 1.5)


def render_audio_player(audio: Audio, attributes: str = "") -> str:
    """Return an <audio> element for a result of `listen`, as MP3 if libsndfile can encode it."""
    import soundfile

    rate, buffer = round(audio.sample_rate), io.BytesIO()
    audio_format = "MP3" if "MP3" in soundfile.available_formats() else "WAV"
    soundfile.write(
        buffer, np.pad(audio.samples, round(_PADDING_S * rate)), rate, format=audio_format
    )
    url = encode_data_url("audio/mpeg" if audio_format == "MP3" else "audio/wav", buffer.getvalue())
    return f'<audio controls {attributes} src="{url}"></audio>'


def describe_shift(audio: Audio) -> str:
    """Describe how `listen` shifted `audio`, such as "10 times slower"."""
    method, factor = audio.metadata["method"], audio.metadata["factor"]
    if method == "heterodyne":
        return "through a heterodyne mixer"
    if factor == 1:
        return "at its own pitch"
    down_word, up_word = ("slower", "faster") if method == "expansion" else ("lower", "higher")
    return f"{factor:g} times {down_word}" if factor > 1 else f"{1 / factor:g} times {up_word}"
