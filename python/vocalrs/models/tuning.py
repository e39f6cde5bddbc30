"""`tune`: a local search around the recommended settings."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from .. import batch
from .._base import checks, markup
from .._base.options.common import SettingsOutput
from .._base.options.declaring import document_options, resolve_options
from ..analysis.settings.training_settings import get_min_sample_rate, select_training_settings
from ..annotations.sources import Examples, Sources
from ..audio import cache_decoded_audio
from ..errors import OptionError
from ..settings import Settings
from .evaluation import CrossValidation, Evaluation, ValidationConfig, ValidationOptions

_MAX_ROUNDS = 3
# A candidate replaces the best settings only if it gains at least this much accuracy.
_MIN_ACCURACY_GAIN = 0.005
# It must also exceed this z-score in a sign test. With eight candidates, that gives p < 0.05.
_MIN_Z_SCORE = 2.5
# With fewer groups than this, each call is one observation of the sign test.
_MIN_GROUP_COUNT = 10


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(markup.TableReprMixin, Settings):
    """The `Settings` that `tune` chose, with the evidence.

    Attributes:
        start: Where the search began.
        trials: The evaluation of each of the settings that were tried.
    """

    start: Settings | None = None
    trials: Mapping[Settings, Evaluation] = field(default_factory=dict)

    @property
    def changed(self) -> bool:
        return self != self.start

    def _tables(self) -> markup.ReprTables:
        rows = [
            [
                "chosen" if settings == self else "start" if settings == self.start else "",
                f"{result.accuracy:.1%}",
                f"{result.balanced_accuracy:.1%}",
                str(settings),
            ]
            for settings, result in self.trials.items()
        ]
        conclusion = (
            "the chosen score is optimistic, being the best of several"
            if self.changed
            else "nothing clearly beat the start, so it is kept"
        )
        header = ["", "accuracy", "balanced", "settings"]
        return (), [header, *rows], [conclusion, *self.trials[self].notes]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        trials = [
            settings.values()
            | {"accuracy": result.accuracy, "balanced_accuracy": result.balanced_accuracy}
            for settings, result in self.trials.items()
        ]
        notes = list(self.trials[self].notes)
        return self.values() | {"changed": self.changed, "trials": trials, "notes": notes}


class TuneOptions(ValidationOptions, SettingsOutput): ...


@document_options
def tune(calls: Sources, **options: Unpack[TuneOptions]) -> Tuning:
    """Search around the recommendation by cross-validation, and keep it unless clearly beaten.

    Each round halves and doubles the frame, the hop and the states, and widens the band.
    `settings` gives another start.

    Args:
        calls: As for `evaluate`.

    >>> import vocalrs
    >>> vocalrs.tune(vocalrs.examples.finch_calls(0, 1, 2), folds=3).changed
    False
    """
    validated = resolve_options(TuneOptions, options)
    config = ValidationConfig.from_options(validated)
    validation = CrossValidation(
        Examples.from_labelled_sources(calls, config.source, is_evaluation=True), config
    )
    with cache_decoded_audio(call.file for call in validation.calls):
        start = select_training_settings(validation.calls, config.estimate_options)
        result = _search_settings(validation, start, config.progress)
    if "output" in validated:
        result.save(validated["output"])
    return result


def _search_settings(validation: CrossValidation, start: Settings, progress: bool | None) -> Tuning:
    """Hill climbing: move to the best significantly better neighbour, until there is none."""
    best = start
    trials, nyquist_hz = {start: validation.run(start)}, get_min_sample_rate(validation.calls) / 2
    for _ in range(_MAX_ROUNDS):
        if 1 - trials[best].accuracy < _MIN_ACCURACY_GAIN:
            break
        candidates = [
            settings
            for settings in dict.fromkeys(_generate_neighbours(best, nyquist_hz))
            if settings not in trials
        ]
        for candidate in batch.report_progress(candidates, len(candidates), progress):
            with suppress(OptionError):
                trials[candidate] = validation.run(candidate)
        improvements = [
            settings
            for settings in candidates
            if settings in trials and _is_significantly_better(trials[settings], trials[best])
        ]
        if not improvements:
            break
        best = max(improvements, key=lambda settings: trials[settings].accuracy)
    return Tuning(**best.values(), start=start, trials=trials)


def _generate_neighbours(settings: Settings, nyquist_hz: float) -> Iterator[Settings]:
    """Halve and double each of the frame length, hop and state count, and widen the band."""
    for factor in (0.5, 2):
        yield replace(settings, frame_length=factor * settings.frame_length)
        yield replace(settings, hop=factor * settings.hop)
        yield replace(
            settings, n_states=min(math.ceil(factor * settings.n_states), checks.MAX_STATE_COUNT)
        )
    low_hz, high_hz = settings.band or (0.0, nyquist_hz)
    yield replace(settings, band=(low_hz / 2, min(1.5 * high_hz, nyquist_hz)))
    yield replace(settings, band=(0.0, nyquist_hz))


def _is_significantly_better(candidate: Evaluation, baseline: Evaluation) -> bool:
    """A sign test. Each group's net gain is one observation, as its calls' errors correlate."""
    gains: dict[object, int] = {}
    is_by_call = len({true.group for true, _ in baseline.pairs}) < _MIN_GROUP_COUNT
    for i, ((true, new), (_, old)) in enumerate(zip(candidate.pairs, baseline.pairs, strict=True)):
        unit = i if is_by_call else true.group
        gains[unit] = gains.get(unit, 0) + (new.label == true.label) - (old.label == true.label)
    standard_error = math.sqrt(sum(gain**2 for gain in gains.values()))
    is_significant = sum(gains.values()) > _MIN_Z_SCORE * standard_error
    return is_significant and candidate.accuracy - baseline.accuracy >= _MIN_ACCURACY_GAIN
