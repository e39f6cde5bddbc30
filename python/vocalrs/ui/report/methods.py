"""The report's paragraph for the methods section of a paper."""

from ..._base.units import format_band, format_count, format_time
from ..._core import __version__
from ...settings import Settings
from .report_data import ReportData

REFERENCE = (
    "Ricke, A. D. (2006). Automatic frame length, frame overlap and hidden Markov model topology"
    " for speech recognition of animal vocalizations. Master's thesis, Marquette University."
)
_METHOD_DESCRIPTIONS = {
    "robust": "its robust variant of the method of Ricke (2006)",
    "thesis": "the method of Ricke (2006) as published",
}
_MODEL_DESCRIPTIONS = {
    "hmm": "hidden Markov models",
    "gmm": "Gaussian mixture models",
    "dfa": "discriminant function analysis",
}
_OPTIONS_IN_SECONDS = (
    "frame_length",
    "hop",
    "frame_overlap",
    "step",
    "smoothing",
    "min_frame_length",
)


def format_methods_paragraph(report: ReportData) -> str:
    settings = report.settings
    recordings = format_count(report.recording_count or 1, "recording")
    call_summary = f"{format_count(settings.n_calls, 'call')} in {recordings}"
    frame_length_range = "-".join(map(format_time, settings.spread["frame_length"]))
    band = f"the band {format_band(settings.band)}" if settings.band else "the whole spectrum"
    sampling_unit = "recordings' typical calls" if report.has_split_recordings else "calls"
    sentences = [
        f"Analysis settings were estimated from {call_summary} with vocalrs {__version__}, by"
        f" {_METHOD_DESCRIPTIONS[settings.options['method']]}, which reads them off each call's"
        " instantaneous frequency, tracked with an adaptive-window Wigner distribution"
        f" ({_format_options(report)}).",
        f"The medians over the {sampling_unit} gave a frame length of"
        f" {format_time(settings.frame_length)} (interquartile range over calls"
        f" {frame_length_range}), a hop of {format_time(settings.hop)}"
        f" ({settings.frame_overlap / settings.frame_length:.0%} overlap) and"
        f" {format_count(settings.n_states, 'hidden Markov model state')}, over {band}.",
    ]
    if settings.failures:
        sentences.append(
            f"{format_count(len(settings.failures), 'further input')} gave no estimate."
        )
    if model := report.model:
        training_summary = f", trained on {format_count(sum(model.n_calls), 'call')}" * any(
            model.n_calls
        )
        sentences.append(
            f"Calls were assigned to {len(model.labels)} classes by"
            f" {_MODEL_DESCRIPTIONS[model.kind]}{training_summary}"
            f" ({Settings.__str__(model.settings)})."
        )
    return " ".join(sentences)


def _format_options(report: ReportData) -> str:
    def format_option(name: str, value: object) -> str:
        unit = " s" if name in _OPTIONS_IN_SECONDS else " Hz" if name == "band" else ""
        formatted_value = f"{value:g}" if isinstance(value, float) else value
        return f"{name.replace('_', ' ')} {formatted_value}{unit}"

    options = dict(report.settings.options)
    del options["method"]
    is_strongest = options.pop("follow") == "strongest"
    follow_description = "following the " + (
        "strongest harmonic" if is_strongest else "fundamental"
    )
    return ", ".join(
        [follow_description, *(format_option(name, value) for name, value in options.items())]
    )
