"""The HTML sections that all reports use. They show file names, and never directories."""

import math
from collections.abc import Iterable
from dataclasses import replace

from ..._base import markup
from ..._base.markup import escape_text
from ..._base.units import format_band, format_count, format_time
from ...analysis.settings.recommending import Recommendation
from ...errors import NoCallError, VocalrsError
from ...workflows.listening.recording import listen
from ..player import add_pitch_band, describe_shift, render_audio_player
from . import figures, methods
from .examples import Example, build_example, group_by_label, select_typical_examples
from .report_data import ReportData

# These two limits keep a report small enough to send by email.
_MAX_EXAMPLE_BYTES = 6_000_000
_MAX_EXAMPLE_CLASS_COUNT = 120
_TARGET_EXAMPLE_COUNT = 36
_MAX_PLAYBACK_S = 12
_MAX_UNCERTAIN_CALL_COUNT = 12
_MAX_PLOTTED_LABEL_COUNT = 60


def render_settings(report: ReportData) -> str:
    settings = report.settings

    def format_interquartile_range(name: str) -> str:
        low, high = settings.spread[name]
        format_value = "{:.0f}".format if name == "n_states" else format_time
        low_text, high_text = format_value(low), format_value(high)
        return f"middle half {low_text.removesuffix(' ' + high_text.split()[-1])}-{high_text}"

    overlap = f"{settings.frame_overlap / settings.frame_length:.0%} overlap"
    card_values = [
        (
            "Frame length",
            format_time(settings.frame_length),
            format_interquartile_range("frame_length"),
        ),
        (f"Hop ({overlap})", format_time(settings.hop), format_interquartile_range("hop")),
        ("HMM states", settings.n_states, format_interquartile_range("n_states")),
        ("Band", format_band(settings.band) if settings.band else "whole", "where the calls lie"),
    ]
    faint_count = sum(isinstance(error, NoCallError) for error in settings.failures)
    counts_by_cause = {
        "too faint to estimate": faint_count,
        "with an error": len(settings.failures) - faint_count,
    }
    notes = [
        f"left out of the settings: {format_count(input_count, 'input')} {cause}"
        for cause, input_count in counts_by_cause.items()
        if input_count
    ]
    if missing_labels := sorted(
        {x.label for x in report.calls if x.label} - {x.label for x in settings.classes}
    ):
        notes += [
            f"these classes have no settings of their own: {', '.join(missing_labels)}"
        ] * bool(settings.classes or len(missing_labels) > 1)
    table = replace(settings, notes=())._repr_html_()
    return (
        render_cards(card_values)
        + markup.render_notes([*settings.notes, *notes])
        + f"<figure>{figures.render_setting_quartiles(settings)}</figure>"
        + (f'<div class="scroll">{table}</div>' if settings.classes else "")
    )


def render_examples(report: ReportData) -> str:
    classes = group_by_label(report.calls)
    examples_per_class = min(
        max(_TARGET_EXAMPLE_COUNT // max(len(classes), 1), 1), 3 if len(classes) > 1 else 6
    )
    labels_by_size = sorted(classes, key=lambda label: -len(classes[label]))[
        :_MAX_EXAMPLE_CLASS_COUNT
    ]
    html_by_label: dict[str | None, str] = {}
    remaining_bytes = _MAX_EXAMPLE_BYTES
    for label in labels_by_size:
        class_examples = select_typical_examples(classes[label], report, examples_per_class)
        html_by_label[label] = "".join(
            render_example(class_example, report.settings, is_compared=True)
            for class_example in class_examples
        )
        if (remaining_bytes := remaining_bytes - len(html_by_label[label])) < 0:
            break
    parts = [
        "<p>Typical calls, drawn frame by frame as a recogniser would see them. On the left, the"
        " blue dots are the frequency contour, and dashed lines divide the numbered HMM states. On"
        " the right is the same call at the defaults for speech.</p>"
    ]
    if report.is_model_labelled:
        parts.append(markup.render_notes(["the labels are the model's"]))
    if omitted_labels := [label or "Unlabelled" for label in classes if label not in html_by_label]:
        cause = f"only the {len(html_by_label)} largest classes are drawn, to keep this file small"
        parts.append(markup.render_notes([f"{cause}. The others are: {', '.join(omitted_labels)}"]))
    for label, calls in classes.items():
        if label in html_by_label:
            heading = label or ("Unlabelled" if len(classes) > 1 else "All calls")
            size_text = format_count(len(calls), "call")
            parts.append(
                f"<h3>{escape_text(heading)} <small>{size_text}</small></h3>{html_by_label[label]}"
            )
    return "".join(parts)


def render_recognition(report: ReportData) -> str:
    parts, notes = [], []
    if training_call_count := sum(
        true_label is not None for true_label, _ in report.predictions
    ) - len(report.held_out_predictions):
        notes.append(
            f"the model learnt from {format_count(training_call_count, 'call')} here, and those are"
            " not"
            " scored; use other calls, or vocalrs evaluate"
        )
    if matrix := report.confusion:
        if report.model and report.model.training_calls is None:
            notes.append("these scores are optimistic if the model was trained on these calls")
        test_size_text = format_count(int(matrix.counts.sum()), "labelled call")
        balanced_accuracy_text = f"{matrix.balanced_accuracy:.1%}"
        parts += [
            render_cards(
                [
                    ("Accuracy", f"{matrix.accuracy:.1%}", f"on {test_size_text}"),
                    ("Balanced accuracy", balanced_accuracy_text, "each class counts alike"),
                ]
            ),
            "<h3>Confusion matrix</h3>",
            f"<figure>{figures.render_confusion_matrix(matrix)}</figure>"
            if len(matrix.labels) <= _MAX_PLOTTED_LABEL_COUNT
            else f'<div class="scroll">{matrix._repr_html_()}</div>',
        ]
    elif not training_call_count:
        notes.append("no person has labelled these calls, so there is no confusion matrix")
    if (unreadable_count := len(report.calls) - len(report.predictions)) > 0:
        notes.append(f"the model could not read {format_count(unreadable_count, 'call')}")
    parts.append(markup.render_notes(notes))
    least_certain = sorted(report.predictions, key=lambda pair: pair[1].score or 0)[
        :_MAX_UNCERTAIN_CALL_COUNT
    ]
    parts.append('<h3>Least certain calls</h3><div class="grid">')
    for true_label, call in least_certain:
        label = escape_text(call.label or "no class")
        caption = f"Model: <b>{label}</b>, {format_confidence(call.score or 0)}"
        if true_label is not None:
            class_attribute = "" if true_label == call.label else ' class="wrong"'
            caption += (
                f"<br><span{class_attribute}>Labelled: <b>{escape_text(true_label)}</b></span>"
            )
        parts.append(
            render_example(build_example(call, report), report.settings, False, f"<p>{caption}</p>")
        )
    return "".join([*parts, "</div>"])


def format_confidence(probability: float) -> str:
    # Round down, so that a probability below 1 is never shown as 100%.
    return f"{math.floor(1000 * probability) / 10:g}% sure"


def render_methods(report: ReportData | None, first_paragraph: str = "") -> str:
    paragraphs = [escape_text(first_paragraph)] * bool(first_paragraph)
    if report:
        paragraphs += [
            escape_text(methods.format_methods_paragraph(report)),
            f"<small>{methods.REFERENCE}</small>",
        ]
    return f"<blockquote>{''.join(f'<p>{paragraph}</p>' for paragraph in paragraphs)}</blockquote>"


def render_cards(values: Iterable[tuple[str, object, str]]) -> str:
    """Render a card for each (name, value, detail)."""
    cards = "".join(
        f"<div><span>{escape_text(name)}</span><b>{escape_text(value)}</b><small>{escape_text(detail)}</small></div>"
        for name, value, detail in values
    )
    return f'<div class="cards">{cards}</div>'


def render_example(
    example: Example, settings: Recommendation | None, is_compared: bool, caption_prefix: str = ""
) -> str:
    """Render the spectrogram, caption and audio player of a call.

    With `is_compared`, the spectrogram at speech settings is added. `caption_prefix` is HTML.
    """
    location = f"{escape_text(example.call.file.name)}, at&nbsp;{example.call.onset:.3f}&nbsp;s"
    try:
        image = (
            figures.render_comparison(example, settings)
            if settings and is_compared
            else figures.render_spectrogram(example, settings)
        )
        call = (
            add_pitch_band(example.excerpt, example.estimate.contour.frequency)
            if example.estimate
            else example.excerpt
        )
        audio = listen(call, method="expansion")
    except VocalrsError:
        # The error's message is omitted, because it would disclose the recording's directory.
        return f'<p class="note">{location} could not be drawn.</p>'
    playback_description = describe_shift(audio)
    if audio.duration > _MAX_PLAYBACK_S:
        audio = replace(audio, samples=audio.samples[: int(_MAX_PLAYBACK_S * audio.sample_rate)])
        playback_description += f", for the first {_MAX_PLAYBACK_S} s"
    caption = f"<div>{caption_prefix}{location}<br>Played {playback_description}</div>"
    player_html = render_audio_player(audio, 'preload="metadata"')
    return f'<figure class="call">{image}<figcaption>{caption}{player_html}</figcaption></figure>'
