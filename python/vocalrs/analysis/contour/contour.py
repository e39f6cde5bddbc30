"""`Contour`, and its file formats."""

import io
import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..._base import checks
from ..._base.files import PathLike, atomic_write, check_output_is_not_input, describe_os_error
from ..._base.options.declaring import validate_options
from ..._base.options.estimating import ContourOptions, Follow, Method
from ..._base.store import CORRUPTION_ERRORS
from ..._base.units import format_count, format_time
from ...audio import AUDIO_SUFFIXES, Audio
from ...audio.spectra import MAX_SPAN_SAMPLES, spectrogram
from ...batch.dataframes import build_data_frame
from ...calls import Call
from ...errors import FileError, OptionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from ...plotting import Viewport


FORMAT_VERSION = 3
_ARRAY_FIELDS = ("frequency", "bandwidth", "power", "window", "confidence")
CSV_HEADER = ("time_s", "frequency_hz", "bandwidth_hz", "power_db", "window_s", "confidence")
# The keys of an `.npz` file, which are also the documented attributes.
_STORED_KEYS = (
    *_ARRAY_FIELDS,
    "start",
    "step",
    "sample_rate",
    "band",
    "spans",
    "method",
    "follow",
    "salience",
    "evidence",
)


@dataclass(frozen=True, eq=False, repr=False)
class Contour:
    """A call's frequency at each instant. The arrays have one length.

    Attributes:
        time: Seconds in the recording, `step` apart from `start` on.
        frequency: Hz, or NaN where there is no call.
        bandwidth: The standard deviation about the frequency, in Hz.
        power: dB re full scale, where a full-scale sine is 0.
        window: The length of the Wigner window that was chosen, in seconds.
        confidence: From 0 to 1, that the frequency belongs to a call. It is 0 between calls.
        band: The calls' frequency range in Hz.
        spans: The first and last time of each separate sound.
        source: What it was computed from; `None` if it was loaded from a file.
        salience: How much each point counts towards the settings, as a power with an arbitrary
            scale. It also covers calls that have no frequency. By default it is the power of the
            points that have one.
        evidence: How strongly the audio differs from steady noise. Over 500 is beyond doubt.
    """

    frequency: NDArray[np.float64]
    bandwidth: NDArray[np.float64]
    power: NDArray[np.float64]
    window: NDArray[np.float64]
    confidence: NDArray[np.float64]
    start: float
    step: float
    sample_rate: float
    band: tuple[float, float]
    spans: tuple[tuple[float, float], ...]
    method: Method
    follow: Follow
    source: Call | Audio | None = None
    salience: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    evidence: float = math.inf

    def __post_init__(self) -> None:
        for name in (*_ARRAY_FIELDS, "salience"):
            if name == "salience" and not np.size(self.salience):
                vars(self)[name] = np.where(self.frequency > 0, 10 ** (self.power / 10), 0)
            column = vars(self)[name] = np.ascontiguousarray(getattr(self, name), np.float64)
            if column.shape != (self.frequency.size,):
                raise OptionError("a contour's arrays must be vectors of one length")

    def __len__(self) -> int:
        return len(self.frequency)

    def __repr__(self) -> str:
        points = f"{format_count(len(self), 'point')} {format_time(self.step)} apart"
        return (
            f"<Contour: {points}, {format_count(len(self.spans), 'sound')}, {self.method} method>"
        )

    @cached_property
    def time(self) -> NDArray[np.float64]:
        return self.start + self.step * np.arange(len(self), dtype=np.float64)

    @property
    def file(self) -> Path | None:
        return self.source.file if isinstance(self.source, Call) else None

    @property
    def channel(self) -> int | None:
        """The channel that was read, if the file has several."""
        return self.source.channel if isinstance(self.source, Call) else None

    def _has_ridge(self) -> bool:
        return bool((self.frequency > 0).any())

    def points(self, onset: float, offset: float) -> slice:
        """The slice of the points from `onset` to `offset`, both included."""
        first, last = (round((time - self.start) / self.step) for time in (onset, offset))
        return slice(min(max(first, 0), len(self)), min(max(last + 1, 0), len(self)))

    def shown_band(self, points: slice, band: tuple[float, float] | None) -> tuple[float, float]:
        """The frequency range, in Hz, in which to plot `points`.

        It includes `band`, up to ten times the highest frequency of the points.
        """
        frequency = self.frequency[points]
        if not (frequency > 0).any():
            return 0.0, self.sample_rate / 2
        low_hz, high_hz = np.nanpercentile(frequency[frequency > 0], [2, 98]).tolist()
        if band:
            low_hz, high_hz = min(low_hz, band[0]), max(high_hz, min(band[1], 10 * high_hz))
        else:
            low_hz, high_hz = low_hz / 2, high_hz * 2
        margin_hz = max(0.1 * (high_hz - low_hz), 0.3 * low_hz)
        return max(low_hz - margin_hz, 0), min(high_hz + margin_hz, self.sample_rate / 2)

    def plot(self, path: PathLike | None = None, *, ax: "Axes | None" = None) -> "Figure":
        """Draw it over its spectrogram, and save the picture if there is a `path`."""
        from ... import plotting

        if path is not None and self.file:
            check_output_is_not_input(path, [self.file])
        ax = ax or plotting.create_stacked_axes([3.2], use_pyplot=path is None)[1][0]
        band = self.shown_band(slice(None), self.band)
        self.draw(
            ax,
            plotting.Viewport.from_span(self.start, self.time[-1] + self.step, band),
            slice(None),
        )
        return plotting.finish_figure(ax, path)

    def draw(self, ax: "Axes", view: "Viewport", points: slice) -> None:
        from ... import plotting

        if self.source and 0 < (view.offset - view.onset) * self.sample_rate <= MAX_SPAN_SAMPLES:
            image = spectrogram(self.source, span=(view.onset, view.offset), band=view.band)
            plotting.plot_spectrogram(ax, view, image.level, image.span, image.band, image.limits)
        plotting.plot_contour(ax, view, self.time[points], self.frequency[points])

    def to_pandas(self) -> "DataFrame":
        """A row for each point, with the columns of `write_csv`."""
        columns = (getattr(self, name) for name in ("time", *_ARRAY_FIELDS))
        return build_data_frame(dict(zip(CSV_HEADER, columns, strict=True)))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON: NaN becomes `None`."""
        columns = {name: getattr(self, name) for name in ("time", *_ARRAY_FIELDS)}
        return {
            "file": self.file and str(self.file),
            "channel": self.channel,
            "method": self.method,
            "follow": self.follow,
            "sample_rate": self.sample_rate,
            "step": self.step,
            "band": list(self.band),
            "spans": [list(span) for span in self.spans],
            **{
                name: [None if math.isnan(x) else x for x in values.tolist()]
                for name, values in columns.items()
            },
        }

    def write_csv(self, stream: IO[str]) -> None:
        """Write a row for each point. Cells are empty where there is no call."""
        stream.write(",".join(CSV_HEADER) + "\n")
        stream.writelines(self.csv_rows())

    def csv_rows(self) -> Iterator[str]:
        """The rows of `write_csv`, as blocks of text with many rows each."""
        block_row_count = 8192
        columns = [self.time, *(getattr(self, name) for name in _ARRAY_FIELDS)]
        for start in range(0, len(self), block_row_count):
            rows = np.column_stack([column[start : start + block_row_count] for column in columns])
            text = "%.12g,%.7g,%.5g,%.2f,%.6g,%.2f\n" * len(rows) % tuple(rows.ravel().tolist())
            yield text.replace("nan", "")

    def save(self, path: PathLike) -> None:
        """Write an `.npz` file for `load_contour`, or a table if the name ends in `.csv`."""
        check_output_is_not_input(path, [self.file] if self.file else [])
        with atomic_write(path) as file:
            if Path(path).suffix.lower() == ".csv":
                with io.TextIOWrapper(file, "ascii", newline="") as text:
                    self.write_csv(text)
            else:
                stored = {name: getattr(self, name) for name in _STORED_KEYS}
                np.savez(file, vocalrs_contour=FORMAT_VERSION, **stored)


def is_contour_file(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".npz" or (
        Path(path).suffix.lower() not in AUDIO_SUFFIXES
        and Path(path).is_file()
        and zipfile.is_zipfile(path)
    )


def load_contour(path: PathLike) -> Contour:
    """Read a file written by `Contour.save`, to pass to `estimate` without computing it again.

    Args:
        path: An `.npz` file.

    >>> import vocalrs
    >>> vocalrs.instantaneous_frequency(vocalrs.examples.bird_trill()).save("example.npz")
    >>> vocalrs.estimate(vocalrs.load_contour("example.npz"), n_states=4).n_states
    4
    """
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
            version = stored["vocalrs_contour"].item()
            if version not in range(1, FORMAT_VERSION + 1):
                raise FileError(
                    f"{path} is a version {version} contour; upgrade vocalrs to read it"
                )
            if version == 1:
                return _parse_stored_arrays(
                    {**stored, "confidence": np.isfinite(stored["frequency"])}
                )
            return _parse_stored_arrays(stored)
    except OSError as error:
        raise FileError(f"cannot read {path}: {describe_os_error(error)}") from error
    except (*CORRUPTION_ERRORS, TokenError, SyntaxError, MemoryError) as error:
        raise FileError(
            f"{path} is not a saved contour, or is damaged;"
            " write one with: vocalrs contour RECORDING -o contour.npz"
        ) from error


def _parse_stored_arrays(stored: Any) -> Contour:
    spans = stored["spans"].reshape(-1, 2).tolist()
    return Contour(
        **{name: stored[name] for name in _ARRAY_FIELDS},
        # Versions 1 and 2 have neither of these.
        salience=stored.get("salience", np.zeros(0)),
        evidence=float(stored.get("evidence", math.inf)),
        start=checks.check_non_negative("start", stored["start"].item()),
        sample_rate=checks.check_positive("sample_rate", stored["sample_rate"].item()),
        spans=tuple(
            (checks.check_non_negative("span", onset), checks.check_non_negative("span", offset))
            for onset, offset in spans
        ),
        **validate_options(
            ContourOptions,
            {key: stored[key].tolist() for key in ("step", "band", "method", "follow")},
        ),
    )
