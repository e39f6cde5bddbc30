"""`write_htk`: a directory in which HTK trains and tests a recogniser."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Unpack

from ..._base.files import PathLike, atomic_directory, write_text
from ..._base.options.common import Boolean, CallSetOptions, Fraction, Seed
from ..._base.options.configs import BatchConfig, Config, SourceConfig
from ..._base.options.declaring import Option, document_options, resolve_options, select_options
from ..._base.spreadsheet import format_csv_line
from ..._base.units import format_count
from ...analysis.settings.recommending import Recommendation, recommend
from ...analysis.settings.training_settings import get_settings_from_options, limit_band_to_nyquist
from ...annotations.sources import Examples, Sources
from ...audio import get_sample_rate
from ...audio.frontend import Warp
from ...batch.tasks import collect_results
from ...calls import Call
from ...htk.manifest import Manifest, Origin
from ...htk.names import assign_safe_names
from ...models.scoring.splitting import Split, split_by_group
from ...settings import Settings, SettingsOption
from . import recipe
from .coding import Coding, compute_common_gain
from .output_directory import check_output_directory, replace_project
from .segments import EXTRA_FRAME_COUNT, build_continuous_segments, build_isolated_segments
from .tables import WrittenSegment, write_tables


@dataclass(frozen=True, repr=False)
class Project:
    """What `write_htk` wrote.

    Attributes:
        names: HTK's name for each label.
        n_train, n_test, n_unlabelled: Calls on each side of the split, and those left out.
        notes: What a reader of the score must know. `run.sh` prints them after it.
    """

    folder: Path
    settings: Settings
    names: dict[str, str]
    n_train: int
    n_test: int
    n_unlabelled: int
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        calls = f"{format_count(self.n_train, 'call')} to train on and {self.n_test:,} to test"
        lines = [
            f"{format_count(len(self.names), 'label')}, {calls}",
            Settings.__str__(self.settings),
        ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {
            "folder": str(self.folder),
            "settings": self.settings.values(),
            "names": self.names,
            "n_train": self.n_train,
            "n_test": self.n_test,
            "n_unlabelled": self.n_unlabelled,
            "notes": self.notes,
        }


class ProjectOptions(SettingsOption, CallSetOptions, total=False):
    continuous: Annotated[
        Boolean,
        Option("Find calls in whole recordings, instead of classifying cut-out ones", False),
    ]
    per_class_states: Annotated[Boolean, Option("Give each class its own number of states", False)]
    warp: Annotated[Warp | None, Option("The filters' spacing; HCopy itself has only mel", "mel")]
    test_fraction: Annotated[Fraction, Option("The share of calls to test on", 0.25)]
    seed: Annotated[Seed, Option("Picks the test groups", 0)]
    overwrite: Annotated[Boolean, Option("Replace an earlier project, and keep other files", False)]


@dataclass(frozen=True, kw_only=True)
class _ProjectConfig(Config):
    continuous: bool
    per_class_states: bool
    warp: Warp
    test_fraction: float
    seed: int
    overwrite: bool


@document_options
def write_htk(folder: PathLike, calls: Sources, **options: Unpack[ProjectOptions]) -> Project:
    """Write a folder in which `bash run.sh` trains HTK on the calls and scores it.

    Args:
        folder: Where to write.
        calls: Labelled calls, or the paths of tables or folders. Only those that a person marked or
            confirmed count, since some are scored.

    >>> import vocalrs
    >>> project = vocalrs.write_htk("example-htk", vocalrs.examples.finch_calls(0, 1, 2, 3))
    >>> project.n_train, project.n_test
    (36, 12)
    """
    validated = resolve_options(ProjectOptions, options)
    config, batch_config = (
        _ProjectConfig.from_options(validated),
        BatchConfig.from_options(validated),
    )
    examples = Examples.from_labelled_sources(
        calls, SourceConfig.from_options(validated), is_evaluation=True
    )
    labelled, unlabelled = examples.calls, examples.unknown
    directory = Path(folder).resolve()
    check_output_directory(
        directory, config.overwrite, {call.file for call in (*labelled, *unlabelled)}
    )

    # A random split by call would fragment a continuous recording.
    split = split_by_group(labelled, config.test_fraction, config.seed, in_order=config.continuous)
    htk_names = assign_safe_names(str(call.label) for call in labelled)
    fixed_settings = get_settings_from_options(validated)
    # Complete settings are not passed on, since they would fix every class's state count.
    partial_settings = None if fixed_settings else validated.get("settings")
    recommend_settings = partial(
        recommend, settings=partial_settings, **select_options(CallSetOptions, validated)
    )
    settings, state_counts, settings_notes = _select_settings(
        labelled, split, fixed_settings, config.per_class_states, recommend_settings
    )
    coding = Coding.from_settings(
        settings, {get_sample_rate(call) for call in labelled}, config.warp
    )
    segments = (
        build_continuous_segments(labelled, split.is_test, unlabelled, state_counts)
        if config.continuous
        else build_isolated_segments(labelled, split.is_test, state_counts)
    )
    gain = compute_common_gain(
        max(collect_results(coding.compute_peak, segments, batch_config.jobs))
    )

    with atomic_directory(directory, replace_project) as temporary_directory:
        write_segment = partial(coding.write_segment, temporary_directory, gain)
        results = collect_results(write_segment, segments, batch_config.jobs, batch_config.progress)
        written = [(segment, *result) for segment, result in zip(segments, results, strict=True)]
        write_tables(
            temporary_directory, written, htk_names, state_counts, coding, config.continuous
        )
        Manifest(
            config.continuous,
            coding.period_ticks,
            {name: label for label, name in htk_names.items()},
            {segment.name: origin for segment, origin, _ in written},
            coding.to_dict(gain),
        ).save(temporary_directory)

        scoring_notes = _build_scoring_notes(
            split,
            len(unlabelled),
            written,
            state_counts,
            config.continuous,
            coding.hcopy_limitation,
        )
        notes = (*settings_notes, *scoring_notes)
        test_count = sum(split.is_test)
        train_count = len(labelled) - test_count
        project = Project(
            directory, settings, htk_names, train_count, test_count, len(unlabelled), notes
        )
        names_table = _format_names_table(labelled, split, htk_names, state_counts)
        write_text(temporary_directory / "names.csv", names_table)
        write_text(temporary_directory / "notes.txt", "".join(f"Note: {note}\n" for note in notes))
        write_text(temporary_directory / "README.txt", recipe.format_readme(repr(project)))
        settings.save(temporary_directory / "settings.toml")
    return project


def _format_names_table(
    calls: Sequence[Call], split: Split, htk_names: dict[str, str], state_counts: dict[str, int]
) -> str:
    call_counts = Counter(zip((str(call.label) for call in calls), split.is_test, strict=True))
    rows = [
        (name, label, state_counts[label], call_counts[label, False], call_counts[label, True])
        for label, name in htk_names.items()
    ]
    return "".join(map(format_csv_line, [("htk_name", "label", "states", "train", "test"), *rows]))


def _select_settings(
    calls: Sequence[Call],
    split: Split,
    fixed_settings: Settings | None,
    per_class_states: bool,
    recommend_settings: Callable[[list[Call]], Recommendation],
) -> tuple[Settings, dict[str, int], tuple[str, ...]]:
    """The settings, each label's state count, and any notes. Only training calls are estimated."""
    settings, notes = fixed_settings, tuple[str, ...]()
    class_state_counts: dict[str | None, int] = {}
    if settings is None or per_class_states:
        training = [call for call, is_test in zip(calls, split.is_test, strict=True) if not is_test]
        recommendation = recommend_settings(training)
        if per_class_states:
            class_state_counts = {
                row.label: row.settings.n_states for row in recommendation.classes
            }
    if settings is None:
        settings, notes = limit_band_to_nyquist(recommendation, calls), recommendation.notes
    state_counts = {
        str(call.label): class_state_counts.get(call.label, settings.n_states) for call in calls
    }
    return settings, state_counts, notes


def _build_scoring_notes(
    split: Split,
    unlabelled_count: int,
    written: Sequence[WrittenSegment],
    state_counts: dict[str, int],
    continuous: bool,
    hcopy_limitation: str | None,
) -> tuple[str, ...]:
    """The caveats that apply to the project's score."""

    def is_short(call: Call, origin: Origin) -> bool:
        hops = (call.duration or 0) / origin.hop_s
        frame_count = (
            hops if continuous else hops - origin.window_s / origin.hop_s + 1 - EXTRA_FRAME_COUNT
        )
        return frame_count < state_counts[str(call.label)]

    short_count = sum(
        is_short(call, origin) for segment, origin, _ in written for call in segment.calls
    )
    consequence = "may be missed" if continuous else "took in nearby audio"
    neighbours = (pair for segment, *_ in written for pair in pairwise(segment.calls))
    overlap_count = sum(before.end > after.onset + 1e-9 for before, after in neighbours)
    notes = (
        not any(split.is_test) and "no call could be spared for testing, so there is no score",
        continuous and "HResults scores the order of the labels, not their times",
        overlap_count
        and f"{format_count(overlap_count, 'call')} overlapping the next: HTK finds one at a time",
        *split.list_notes(unlabelled_count),
        short_count
        and f"{format_count(short_count, 'call')} with too few frames for the states {consequence}",
        hcopy_limitation
        and f"the features come ready made, as USER files, since {hcopy_limitation}",
    )
    return tuple(note for note in notes if isinstance(note, str))
