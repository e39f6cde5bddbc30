"""Draws the picture in `docs/detection.md`."""

from pathlib import Path

from matplotlib import pyplot
from matplotlib.patches import Rectangle

import vocalrs
from support.scenes import Scene

if __name__ == "__main__":
    scene = Scene(1, 12).rain(10, 28).insects(11_000)
    scene.caller(450, 0.3, 1.1, shape="glide", level_db=30)
    scene.caller(2400, 0.2, 0.9, shape="arch", harmonics=(1, 0.4), echo=(0.28, 20))
    scene.caller(7800, 0.3, 1.3, shape="warble")
    figure, ax = pyplot.subplots(figsize=(9, 3.2), layout="constrained")
    ax.specgram(
        scene.samples, NFFT=512, Fs=scene.rate, noverlap=384, cmap="gray_r", vmin=-104, vmax=-70
    )
    for call in vocalrs.detect(scene.samples, scene.rate):
        size = call.duration, call.high_hz - call.low_hz
        ax.add_patch(Rectangle((call.onset, call.low_hz), *size, fill=False, color="tab:red"))
    ax.set(xlim=(4, 8), ylim=(0, 12_000), xlabel="Time (s)", ylabel="Frequency (Hz)")
    figure.savefig(Path(__file__).parents[1] / "docs" / "detection.webp", dpi=100)
