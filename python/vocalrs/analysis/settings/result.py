"""The result of `estimate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..._base import markup
from ..._base.files import PathLike
from ..._base.units import format_band, format_count, format_time
from ..._core import __version__
from ...htk.starter import write_starter_files
from ...settings import Settings
from ..contour.contour import Contour
from .options import EstimateConfig

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """The settings that suit a call, and the contour that they come from. Times are seconds.

    Attributes:
        state_boundaries: `n_states + 1` times in the recording. Where it holds many calls, they
            divide the most typical one.
        spans: The onset and offset of each call that was used.
        frame_length_interval: The shortest and longest frame that the audio supports about as
            well. The thesis method gives `None`.
        n_states_interval: The same for the number of states.
    """

    settings: Settings
    state_boundaries: NDArray[np.float64]
    spans: tuple[tuple[float, float], ...]
    contour: Contour
    options: EstimateConfig
    frame_length_interval: tuple[float, float] | None = None
    n_states_interval: tuple[int, int] | None = None

    @property
    def frame_length(self) -> float:
        return self.settings.frame_length

    @property
    def frame_overlap(self) -> float:
        return self.settings.frame_overlap

    @property
    def hop(self) -> float:
        return self.settings.hop

    @property
    def n_states(self) -> int:
        return self.settings.n_states

    @property
    def band(self) -> tuple[float, float] | None:
        """The calls' frequency range in Hz. The thesis method finds none."""
        return self.settings.band

    @property
    def n_calls(self) -> int:
        return len(self.spans)

    @property
    def method(self) -> str:
        return self.contour.method

    @property
    def shown_band(self) -> tuple[float, float]:
        """The frequency range, in Hz, in which to plot the typical call."""
        points = self.contour.points(self.state_boundaries[0], self.state_boundaries[-1])
        return self.contour.shown_band(points, self.band)

    def __repr__(self) -> str:
        return "\n".join(f"{name:<13} {value}" for name, value in self._format_rows().items())

    def _repr_html_(self) -> str:
        return markup.render_table(self._format_rows().items())

    def _format_rows(self) -> dict[str, str]:
        frame_samples, hop_samples = self.settings.in_samples(self.contour.sample_rate)
        duration = format_time(float(np.median(np.diff(self.spans))))
        calls = format_count(self.n_calls, "call") + (
            ", typically " if self.n_calls > 1 else " of "
        )
        overlap_fraction = self.frame_overlap / self.frame_length
        rows = {
            "frame length": f"{format_time(self.frame_length)}"
            f" ({format_count(frame_samples, 'sample')})",
            "overlap": f"{format_time(self.frame_overlap)} ({overlap_fraction:.1%})",
            "hop": f"{format_time(self.hop)} ({format_count(hop_samples, 'sample')})",
            "HMM states": str(self.n_states),
            "band": format_band(self.band) if self.band else "whole spectrum",
            "from": f"{calls}{duration}, by the {self.method} method",
        }
        if (frames := self.frame_length_interval) and frames[0] < frames[1]:
            rows["frame length"] += f", likely {format_time(frames[0])} to {format_time(frames[1])}"
        if (states := self.n_states_interval) and states[0] < states[1]:
            rows["HMM states"] += f", likely {states[0]} to {states[1]}"
        if self.contour.channel is not None:
            rows["channel"] = str(self.contour.channel)
        return rows

    def to_dict(self) -> dict[str, Any]:
        """Plain values in seconds and Hz, ready for JSON."""
        file = self.contour.file
        return {
            "file": file and str(file),
            "channel": self.contour.channel,
            "frame_length": self.frame_length,
            "frame_overlap": self.frame_overlap,
            "hop": self.hop,
            "n_states": self.n_states,
            "frame_length_interval": self.frame_length_interval
            and list(self.frame_length_interval),
            "n_states_interval": self.n_states_interval and list(self.n_states_interval),
            "band": self.band and list(self.band),
            "n_calls": self.n_calls,
            "state_boundaries": self.state_boundaries.tolist(),
            "spans": [list(span) for span in self.spans],
            "sample_rate": self.contour.sample_rate,
            "method": self.method,
            "options": self.options.to_dict(),
            "version": __version__,
        }

    def to_librosa(self, sample_rate: float | None = None) -> dict[str, int]:
        """The arguments for `librosa.stft`, by default at the recording's rate."""
        return self.settings.to_librosa(self._resolve_sample_rate(sample_rate))

    def to_scipy(self, sample_rate: float | None = None) -> dict[str, Any]:
        """The arguments for `scipy.signal.ShortTimeFFT`, by default at the recording's rate."""
        return self.settings.to_scipy(self._resolve_sample_rate(sample_rate))

    def to_htk(
        self, folder: PathLike, *, sample_rate: float | None = None, overwrite: bool = False
    ) -> list[Path]:
        """Write `hcopy.cfg` and the prototype model `proto`, and return their paths.

        Where HCopy cannot take the hop, they use the nearest that it can, with a warning.
        Different files of those names are replaced only with `overwrite`.
        """
        return write_starter_files(
            Path(folder), self.settings, self._resolve_sample_rate(sample_rate), overwrite
        )

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw the spectrogram, contour, three features and state boundaries.

        With `path` the picture is saved; without, it is a pyplot figure. With `ax`, only the
        spectrogram panel is drawn, there.
        """
        from .estimate_plot import plot_estimate

        results = self.settings, self.state_boundaries, self.spans
        return plot_estimate(self.contour, *results, self.shown_band, path, ax)

    def _resolve_sample_rate(self, sample_rate: float | None) -> float:
        return self.contour.sample_rate if sample_rate is None else sample_rate
