"""Assembling a report's sections into one HTML page."""

from importlib.resources import files

from ..._base import markup
from ..._base.markup import escape_text
from ..._base.units import format_count
from ..._core import __version__
from ...detection.passes import UNKNOWN
from . import labelled, sections
from .report_data import ReportData
from .survey import SurveySections

# The page runs no script, and can fetch nothing.
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
)


def _render_settings_sections(report: ReportData) -> dict[str, str]:
    return {
        "Recommended settings": sections.render_settings(report),
        "Examples": sections.render_examples(report),
    }


def render_labelled_report(report: ReportData, title: str | None) -> str:
    html_by_heading, label_count = (
        _render_settings_sections(report),
        len({call.label for call in report.calls} - {None}),
    )
    if label_count:
        html_by_heading["Measures"] = labelled.render_measures(report)
    if syntax := labelled.compute_report_syntax(report):
        html_by_heading["Syntax"] = labelled.render_syntax(syntax)
    if report.model:
        html_by_heading["Recognition"] = sections.render_recognition(report)
    html_by_heading["Methods"] = sections.render_methods(report)
    default_title = (
        f"Calls in {report.calls[0].file.name}" if report.recording_count == 1 else "Call report"
    )
    return _render_page(
        title or default_title,
        (len(report.calls), report.recording_count, label_count),
        html_by_heading,
    )


def render_survey_report(
    survey: SurveySections, sample_report: ReportData | None, title: str | None
) -> str:
    html_by_heading = {
        "Effort": survey.render_effort(),
        "Activity": survey.render_activity(),
        "Species": survey.render_species(),
        "Calls to check": survey.render_calls_to_check(),
    }
    counts = survey.counts
    if sample_report:
        html_by_heading |= _render_settings_sections(sample_report)
    if sample_report and len(sample_report.calls) < len(counts.rows):
        note = markup.render_notes(
            [f"these are from a sample of {format_count(len(sample_report.calls), 'call')}"]
        )
        html_by_heading |= {
            name: note + html_by_heading[name] for name in list(html_by_heading)[-2:]
        }
    if sample_report and sample_report.model and sample_report.held_out_predictions:
        html_by_heading["Recognition"] = sections.render_recognition(sample_report)
    html_by_heading["Methods"] = sections.render_methods(sample_report, survey.format_methods())
    totals = (
        len(counts.rows),
        len(counts.recordings),
        len({*counts.counted_labels} - {None, UNKNOWN}),
    )
    return _render_page(title or "Survey report", totals, html_by_heading)


def _render_page(title: str, totals: tuple[int, int, int], html_by_heading: dict[str, str]) -> str:
    """`totals` holds the numbers of calls, recordings and labels."""
    anchors = {heading: heading.split()[-1].lower() for heading in html_by_heading}
    links = "".join(f'<a href="#{anchors[heading]}">{heading}</a>' for heading in html_by_heading)
    body = "\n".join(
        f'<section id="{anchors[heading]}"><h2>{heading}</h2>{html}</section>'
        for heading, html in html_by_heading.items()
    )
    subtitle_items = [
        *map(
            format_count,
            totals,
            ("call", "recording", "label")[: 2 + bool(totals[2])],
            strict=False,
        )
    ]
    subtitle_items.append(f"vocalrs {__version__}")
    subtitle = " · ".join(subtitle_items)
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,"><title>{escape_text(title)}</title>
<style>{files(__package__).joinpath("report.css").read_text(encoding="utf-8")}</style></head>
<body><header><div><h1>{escape_text(title)}</h1><p>{subtitle}</p><nav>{links}</nav></div></header>
<main>{body}</main></body></html>
"""
