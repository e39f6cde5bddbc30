"""A figure of calls with their measured points, for visual checks."""

from collections.abc import Sequence

import numpy as np

from ... import plotting
from ..._base.files import PathLike
from ..._base.units import format_time, to_printable
from ...calls import Call
from .call_measures import Measurement

_CAPTION_FORMATS = {
    "voiced_share": "{:.0%} voiced",
    "wiener_entropy": "entropy {:.1f}",
    "harmonicity_db": "harmonicity {:.0f} dB",
    "fm_rate_hz": "FM {:,.1f} Hz",
    "am_rate_hz": "AM {:,.1f} Hz",
    "doubt": "doubt: {}",
}


def plot_measurements(calls: Sequence[tuple[Call, Measurement]], path: PathLike) -> None:
    axes = plotting.create_axes_grid(len(calls))
    for ax, (call, (contour, values)) in zip(axes, calls, strict=True):
        onset, offset = values["onset_s"], values["offset_s"]
        points, margin_s = contour.points(onset, offset), 0.4 * (offset - onset)
        band = contour.shown_band(points, contour.band)
        view = plotting.Viewport.from_span(max(onset - margin_s, 0), offset + margin_s, band)
        contour.draw(ax, view, contour.points(onset - margin_s, offset + margin_s))
        plotting.plot_boundaries(ax, view, np.array([onset, offset]), named=False)
        landmarks = {
            "start, end": [(onset, values.get("start_hz")), (offset, values.get("end_hz"))]
        }
        for name in ("characteristic", "knee"):
            landmarks[name] = [(values[f"{name}_s"], values.get(f"{name}_hz"))]
        level_columns = {
            "min, max": ("min_hz", "max_hz"),
            "quartiles": ("q25_hz", "median_hz", "q75_hz"),
            "peak": ("peak_hz",),
        }
        levels_hz = {
            name: [values.get(key) for key in keys] for name, keys in level_columns.items()
        }
        plotting.plot_measurements(ax, view, landmarks, levels_hz)
        title = f"{call.label or 'Call'} at {onset:.3f} s: {format_time(offset - onset)}"
        captions = [
            x.format(values[name]) for name, x in _CAPTION_FORMATS.items() if values.get(name)
        ]
        lines = (
            to_printable(call.file.name[-40:]),
            to_printable(title),
            ", ".join(captions[:3]),
            ", ".join(captions[3:]),
        )
        ax.set_title("\n".join(filter(None, lines)), fontsize=9, parse_math=False)
    legend_handles = {x.get_label(): x for ax in axes for x in ax.get_legend_handles_labels()[0]}
    plotting.get_figure(axes[0]).legend(
        list(legend_handles.values()),
        list(map(str, legend_handles)),
        loc="outside upper center",
        ncols=6,
        facecolor="0.75",
    )
    plotting.finish_figure(axes[0], path)
