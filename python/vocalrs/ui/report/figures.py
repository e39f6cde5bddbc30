"""A report's figures, as <img> elements with embedded data."""

import io
import warnings

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ... import plotting
from ..._base import markup
from ..._base.units import format_count, format_time
from ...analysis.settings.recommending import Recommendation
from ...audio import get_sample_rate
from ...audio.spectra import spectrogram
from ...models.scoring.confusion import Confusion
from ...settings import SPEECH_SETTINGS, Settings
from ..player import encode_data_url
from .examples import Example

_DPI = 130


def render_figure(figure: Figure, description: str, is_lossy: bool = False) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A label with characters that the font lacks is still readable in the adjacent table.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        webp_options = {"quality": 82, "method": 2} if is_lossy else {"lossless": True}
        figure.savefig(buffer, format="webp", dpi=_DPI, pil_kwargs=webp_options)
    width_px = round(100 * figure.get_figwidth())
    url = encode_data_url("image/webp", buffer.getvalue())
    return f'<img alt="{markup.escape_text(description)}" width="{width_px}" src="{url}">'


def render_setting_quartiles(settings: Recommendation) -> str:
    return render_figure(settings.plot(shown=False), "The spread of each setting in each class")


def render_confusion_matrix(matrix: Confusion) -> str:
    figure = matrix.plot(ax=plotting.create_square_axes(len(matrix.labels), use_pyplot=False))
    return render_figure(figure, "The confusion matrix")


def render_comparison(example: Example, settings: Recommendation) -> str:
    """Render the call at the recommended and at the `SPEECH` settings, side by side."""
    figure = Figure((10, 2.9))
    # Fixed margins align the figures, and render in a third of the time of a constrained layout.
    margins = {"left": 0.065, "right": 0.99, "bottom": 0.16, "top": 0.81, "wspace": 0.04}
    recommended_ax, speech_ax = figure.subplots(1, 2, sharey=True, gridspec_kw=margins)
    view = _choose_viewport(example, settings)
    for ax, panel_settings, name in (
        (recommended_ax, settings, "Recommended"),
        (speech_ax, SPEECH_SETTINGS, "Speech defaults"),
    ):
        _plot_spectrogram(ax, view, example, panel_settings)
        frame_length, hop = map(format_time, (panel_settings.frame_length, panel_settings.hop))
        framing = f"{frame_length} frames, {hop} hop"
        title = f"{name}: {framing}, {format_count(panel_settings.n_states, 'state')}"
        ax.set_title(
            title, loc="left", fontsize=10, y=1.1, color="0.1" if ax is recommended_ax else "0.4"
        )
    speech_ax.set_ylabel("")
    if estimate := example.estimate:
        points = estimate.contour.points(
            estimate.state_boundaries[0], estimate.state_boundaries[-1]
        )
        plotting.plot_contour(
            recommended_ax, view, estimate.contour.time[points], estimate.contour.frequency[points]
        )
        plotting.plot_boundaries(
            recommended_ax, view, estimate.state_boundaries, numbered=True, named=False
        )
    if (speech_boundaries := example.speech_state_boundaries) is not None:
        plotting.plot_boundaries(speech_ax, view, speech_boundaries, numbered=True, named=False)
    return render_figure(figure, "A call at the recommended settings and at speech defaults", True)


def render_spectrogram(example: Example, settings: Recommendation | None) -> str:
    figure = Figure((3.3, 2.3))
    ax = figure.subplots(gridspec_kw={"left": 0.2, "right": 0.97, "bottom": 0.2, "top": 0.96})
    _plot_spectrogram(ax, _choose_viewport(example, settings), example, None)
    ax.locator_params(nbins=5)
    return render_figure(figure, "The spectrogram of a call", True)


def _choose_viewport(example: Example, settings: Recommendation | None) -> plotting.Viewport:
    """Cover the class's band as well as the call's, so that examples of a class are comparable."""
    call, band = example.call, None
    if settings:
        class_bands = (row.settings.band for row in settings.classes if row.label == call.label)
        band = next(class_bands, settings.band)
    elif call.high_hz:
        band = 0.6 * (call.low_hz or 0), 1.3 * call.high_hz
    bands = [x for x in (band, example.estimate and example.estimate.shown_band) if x]
    nyquist_hz = get_sample_rate(example.call) / 2
    low_hz, high_hz = (
        min((x[0] for x in bands), default=0),
        max((x[1] for x in bands), default=nyquist_hz),
    )
    return plotting.Viewport.from_span(
        *example.span, (low_hz if low_hz < nyquist_hz else 0, min(high_hz, nyquist_hz))
    )


def _plot_spectrogram(
    ax: Axes, view: plotting.Viewport, example: Example, settings: Settings | None
) -> None:
    frame_length, hop = (settings.frame_length, settings.hop) if settings else (None, None)
    image = spectrogram(example.excerpt, band=view.band, frame_length=frame_length, hop=hop)
    plotting.plot_spectrogram(ax, view, image.level, image.span, image.band, image.limits)
    ax.tick_params(labelsize=9)
