"""The same recogniser on five ways of choosing settings, and what each cue adds to the states."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np

import vocalrs
from classification import compute_error, split_dataset
from report import print_table
from support import datasets
from vocalrs import Settings

SEEDS = range(3)
SETS = [(name, 5) for name in (*datasets.CLASSIFIED, "bat-costarica")] + [("bat-tadarida", 20)]
CUES = ("frequency", "power")
# Frames a call, hops a call, and states.
GRID = list(product((4, 8, 16), (24, 48), (5, 10, 20)))

Calls = tuple[vocalrs.Call, ...]


@cache
def recommend_settings(calls: Calls) -> Settings:
    return Settings(**vocalrs.recommend(calls).values())


@cache
def estimate_calls(calls: Calls) -> list[vocalrs.Estimate]:
    return [x for x in vocalrs.estimate_many(calls) if isinstance(x, vocalrs.Estimate)]


def choose_by_duration(
    frames: int, hops: int, states: int, calls: Calls, in_band: bool = False
) -> Settings:
    duration = float(np.median([vocalrs.read_audio(call).duration for call in calls]))
    return Settings(
        duration / frames,
        duration / hops,
        states,
        recommend_settings(calls).band if in_band else None,
    )


def choose_by_thesis(calls: Calls) -> Settings:
    recommendation = vocalrs.recommend(calls, method="thesis")
    # Its hop is often a single sample, which no recogniser could afford.
    return Settings(
        recommendation.frame_length,
        max(recommendation.hop, recommend_settings(calls).hop / 4),
        recommendation.n_states,
    )


def choose_without_cues(cues: tuple[str, ...], calls: Calls) -> Settings:
    """The recommendation, with the states that the contours give once these cues are held still."""
    counts = []
    for estimate in estimate_calls(calls):
        contour, (span,) = estimate.contour, estimate.spans
        inside = contour.points(*span)
        columns = {name: getattr(contour, name).copy() for name in CUES}
        for name in cues:
            columns[name][inside] = np.nanmedian(columns[name][inside])
        with suppress(vocalrs.VocalrsError):
            counts.append(
                vocalrs.estimate(replace(contour, **columns, spans=(span,)), split=False).n_states
            )
    return replace(recommend_settings(calls), n_states=round(np.median(counts)))


@cache
def _compute_error(
    name: str, examples: int, seed: int, settings: Settings, covariance: str | None
) -> float:
    train, test = split_dataset(name, examples, seed)
    model = vocalrs.train(train, settings=settings, covariance=covariance)
    return compute_error(test, [call.label for call in model.classify(test)])


def score_rule(choose, covariance: str | None = None) -> list[float]:
    """Each set's error, and the mean number of states."""
    chosen = {
        (*dataset, seed): choose(tuple(split_dataset(*dataset, seed)[0]))
        for dataset in SETS
        for seed in SEEDS
    }
    errors = np.reshape(
        [_compute_error(*key, settings, covariance) for key, settings in chosen.items()],
        (len(SETS), -1),
    )
    return [*errors.mean(axis=1).tolist(), float(np.mean([x.n_states for x in chosen.values()]))]


def print_scores(title: str, rows: dict[str, list[float]]) -> None:
    body = [
        [name, *scores[:-1], float(np.mean(scores[:-1])), scores[-1]]
        for name, scores in rows.items()
    ]
    print_table(title, ["settings", *(name for name, _ in SETS), "mean", "states"], body)


if __name__ == "__main__":
    rules = {
        "speech defaults": lambda calls: Settings(0.025, 0.010, 3),
        "thesis": choose_by_thesis,
        "duration rule": partial(choose_by_duration, 10, 30, 10),
        "recommend": recommend_settings,
    }
    for covariance in (None, "diagonal"):
        print_scores(
            f"Error, %, {covariance or 'default'} model",
            {name: score_rule(way, covariance) for name, way in rules.items()},
        )
    grid = np.array(
        [score_rule(partial(choose_by_duration, *point, in_band=True)) for point in GRID]
    )
    errors, each = grid[:, :-1], range(len(SETS))
    picks = [np.delete(errors, i, axis=1).mean(axis=1).argmin() for i in each]
    rows = {
        "chosen on the other sets": [*errors[picks, each].tolist(), float(grid[picks, -1].mean())],
        f"best for all, {GRID[errors.mean(axis=1).argmin()]}": grid[
            errors.mean(axis=1).argmin()
        ].tolist(),
        "best for each": [
            *errors.min(axis=0).tolist(),
            float(grid[errors.argmin(axis=0), -1].mean()),
        ],
    }
    print_scores("The grid's error, %", rows)
    # The plain model is the one that feels the number of states.
    dropped = [(), *((cue,) for cue in CUES)]
    rows = {
        f"without {', '.join(x) or 'nothing'}": score_rule(
            partial(choose_without_cues, x), "diagonal"
        )
        for x in dropped
    }
    print_scores("Error, %, by the cues that decide the states", rows)
