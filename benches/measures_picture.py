"""Draws the picture in docs/measures.md."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import vocalrs
from support import signals

RATE = 48_000
TIME = np.arange(round(0.3 * RATE)) / RATE

trill = signals.synthesise_tone(4000 + 400 * np.sin(2 * np.pi * 30 * TIME) - 2000 * TIME, RATE)
stack = signals.synthesise_tone(600 + 300 * np.sin(np.pi * TIME / 0.3), RATE, (1, 0.6, 0.4, 0.3))
hiss = np.random.default_rng(0).normal(size=len(TIME))
SOUNDS = {
    "bat with echo": (signals.make_echoing_bat(2)[0], 384_000),
    "trill": (trill, RATE),
    "tremolo": (stack * (1 + 0.6 * np.sin(2 * np.pi * 20 * TIME)), RATE),
    "tone, then hiss": (np.where(TIME < 0.15, stack, hiss), RATE),
}

with tempfile.TemporaryDirectory() as directory:
    calls = []
    for number, (label, (sound, rate)) in enumerate(SOUNDS.items()):
        samples = signals.add_noise(np.pad(sound, len(sound) // 2 * (rate == RATE)), 40)
        vocalrs.Audio(samples / 8, rate).save(file := Path(directory, f"{number}.wav"))
        calls.append(vocalrs.Call(file, label=label))
    vocalrs.measure(calls, plot=(image_path := Path(directory, "measures.png")))
    Image.open(image_path).save(Path(__file__).parents[1] / "docs" / "measures.webp", quality=85)
