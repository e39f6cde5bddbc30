"""`discover`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import numpy as np

from ... import batch
from ..._base import checks, markup
from ..._base.files import PathLike
from ..._base.options.common import BandOption, BatchOptions, Boolean, get_thread_count
from ..._base.options.configs import DetectionConfig
from ..._base.options.declaring import Option, document_options, resolve_options
from ..._base.units import format_count, format_time
from ..._core import __version__
from ...analysis.settings.training_settings import check_call_durations, select_training_settings
from ...analysis.vectors import compute_row_batches
from ...annotations import CallsOutput, check_output, save_predictions
from ...annotations.sources import Sources
from ...annotations.sources.examples import fill_offsets
from ...annotations.sources.resolving import resolve_sources
from ...audio import cache_decoded_audio, to_call
from ...batch.sampling import subsample_evenly
from ...calls import Call
from ...detection.detector import UntrainedDetector
from ...errors import NoCallError
from ...extraction.embedding.embedders import SpectralEmbedder
from ...extraction.embedding.space import WhitenedProjection, normalise_rows
from ...hmm import Frames
from ...models.weak_labels import are_multi_call_recordings
from ...settings import Settings, SettingsOption
from ..surveys.annotating import run_annotation
from ..surveys.plan import SurveyConfig, SurveyPlan
from .clustering import cluster_points
from .tiles import TileAxes
from .tsne import compute_tsne

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OUTLIER_LABEL = "misfits"
# The numbers of calls from which the settings are estimated, and the projection is fitted.
_SETTINGS_CALL_COUNT = 200
_PROJECTION_CALL_COUNT = 2500
_AXIS_COUNT = 48
_WHITENING_RIDGE = 0.4
# A call with a lower cosine similarity to its nearest type is an outlier.
_MIN_SIMILARITY = 0.4
_EXEMPLAR_COUNT = 8
_MAX_PLOTTED_TYPES = 40


class DiscoverOptions(CallsOutput, BandOption, SettingsOption, BatchOptions, total=False):
    split: Annotated[
        Boolean,
        Option("Whether to find the calls in each recording", unset="unless they are clips"),
    ]


@dataclass(frozen=True, eq=False, repr=False)
class CallTypes(markup.TableReprMixin):
    """What `discover` returns.

    Attributes:
        calls: In input order, labelled "type 1", "type 2"... from the commonest on, or "misfits".
            Each one's `score` is its similarity to its type, up to 1.
        exemplars: For each label, a few of its most typical calls.
    """

    calls: list[Call]
    exemplars: dict[str, list[Call]]
    _points: Frames = field(repr=False)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.exemplars)

    @cached_property
    def map(self) -> Frames:
        """Two coordinates for each call, by which similar calls lie together."""
        return compute_tsne(self._points)

    def _tables(self) -> markup.ReprTables:
        sizes = Counter(call.label for call in self.calls)
        rows = [
            [label, f"{sizes[label]:,}", format_time(exemplars[0].duration or 0)]
            for label, exemplars in self.exemplars.items()
        ]
        types = format_count(len(sizes) - (OUTLIER_LABEL in sizes), "type")
        values = [(format_count(len(self.calls), "call"), f"of {types}")]
        return values, [["label", "calls", "typical length"], *rows], ()

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        sizes = Counter(call.label for call in self.calls)
        return {"n_calls": {label: sizes[label] for label in self.labels}, "version": __version__}

    def save(self, path: PathLike) -> None:
        """Write the calls as a table, for `vocalrs review` or `train`."""
        save_predictions(self.calls, path, None)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the map beside a sheet of up to 40 types, and save it if there is a `path`."""
        from ...plotting import discovery as discovery_plots

        labels, axes = self.labels[:_MAX_PLOTTED_TYPES], TileAxes.from_calls(self.calls)
        indices = {label: i for i, label in enumerate(labels)}
        groups = [indices.get(str(call.label), -1) for call in self.calls]
        return discovery_plots.plot_call_types(
            self.map, groups, {x: self.exemplars[x] for x in labels}, *axes, path
        )


@document_options
def discover(calls: Sources, **options: Unpack[DiscoverOptions]) -> CallTypes:
    """Group calls into types, with no labels and no count. In recordings, it finds the calls first.

    Any labels that the calls have are replaced. Rejected calls are left out.

    Args:
        calls: Calls, or the paths of tables, recordings or folders.

    >>> import vocalrs
    >>> types = vocalrs.discover(vocalrs.examples.finch_calls(0, 1, 2, 3))
    >>> types.labels
    ('type 1', 'type 2', 'type 3', 'type 4')
    """
    validated = resolve_options(DiscoverOptions, options)
    config = SurveyConfig.from_options(validated)
    sources = resolve_sources(calls, config, labelled=False)
    check_output(config.output, config.format, set(map(batch.get_item_path, sources)))
    collected = _collect_calls(sources, config, validated.get("split"), validated.get("band"))
    if not collected:
        raise NoCallError("no call was found to group; check the recordings, and any band")
    check_call_durations(collected)
    estimate_options = {x: y for x, y in validated.items() if x not in ("output", "scheduler")}
    with cache_decoded_audio(call.file for call in collected):
        # Limits that a detector drew about the strongest harmonic would narrow the band.
        sample = [
            replace(x, low_hz=None, high_hz=None)
            for x in subsample_evenly(collected, _SETTINGS_CALL_COUNT)
        ]
        settings = select_training_settings(sample, estimate_options | {"progress": False})
        points = _embed_calls(collected, settings, get_thread_count(validated), config.progress)
    call_types = _label_clusters(collected, points)
    if config.output is not None:
        save_predictions(call_types.calls, config.output, config.format)
    return call_types


def _collect_calls(
    sources: Sequence[Path | Call],
    config: SurveyConfig,
    split: bool | None,
    band: tuple[float, float] | None,
) -> list[Call]:
    """The calls among `sources`, and those that the detector finds in any full recordings."""
    calls = [to_call(x, config) for x in sources if isinstance(x, Path) or x.status != "rejected"]
    recordings = [to_call(source, config) for source in sources if isinstance(source, Path)]
    if split:
        recordings = calls
    elif split is False or not are_multi_call_recordings(
        recordings, checks.resolve_thread_count(config.jobs)
    ):
        return fill_offsets(calls)
    searched = set(recordings)
    marked_calls = fill_offsets([call for call in calls if call not in searched])
    plan = SurveyPlan(recordings, [], [], replace(config, output=None))
    return marked_calls + run_annotation(UntrainedDetector(DetectionConfig(band=band)), plan)


def _embed_calls(
    calls: Sequence[Call], settings: Settings, thread_count: int, progress: bool | None
) -> Frames:
    """Unit vectors in a whitened space. Only a sample's full embeddings are ever held at once."""
    embedder, sample = (
        SpectralEmbedder.from_settings(settings),
        subsample_evenly(calls, _PROJECTION_CALL_COUNT),
    )
    vectors = np.vstack(
        list(compute_row_batches(embedder.embed_clips, sample, thread_count, False))
    )
    projection = WhitenedProjection.fit(vectors, embedder.blocks, _AXIS_COUNT, _WHITENING_RIDGE, 0)
    if len(vectors) == len(calls):
        return normalise_rows(projection.project(vectors))
    batches = compute_row_batches(embedder.embed_clips, calls, thread_count, progress)
    return normalise_rows(np.vstack(list(map(projection.project, batches))))


def _label_clusters(calls: Sequence[Call], points: Frames) -> CallTypes:
    clusters, similarities = cluster_points(points)
    clusters[similarities < _MIN_SIMILARITY] = -1
    labels = {x: f"type {i}" for i, x in enumerate(sorted(set(clusters.tolist()) - {-1}), 1)}
    labels[-1] = OUTLIER_LABEL
    labelled_calls = [
        replace(call, label=labels[x], score=round(score, 4), label_score=None, status="predicted")
        for call, x, score in zip(calls, clusters.tolist(), similarities.tolist(), strict=True)
    ]
    order = np.argsort(-similarities, kind="stable")
    exemplars = {}
    for cluster, label in labels.items():
        if ranked := order[clusters[order] == cluster].tolist():
            # They come from the more typical half, so that the sheet shows how the type varies.
            indices = subsample_evenly(
                ranked[: max(len(ranked) // 2, _EXEMPLAR_COUNT)], _EXEMPLAR_COUNT
            )
            exemplars[label] = [labelled_calls[index] for index in indices]
    return CallTypes(labelled_calls, exemplars, points)
