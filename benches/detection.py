"""`detect` with no training and no options, against labels and simulated scenes."""

import csv
import itertools
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import vocalrs
from report import print_table
from support import scenes
from support.datasets import DATA, HALVES
from support.detection_metrics import (
    TOLERANCES_S,
    detect_dataset,
    detect_scene,
    match_boxes,
    score_bird_clips,
)
from support.scenes import Box, Scene
from vocalrs.calls import group_by_file

# None of these seeds was tuned on.
SEEDS = range(1000, 1040)
SCENES = (
    scenes.make_one_caller,
    scenes.make_two_callers,
    scenes.make_two_low_callers,
    scenes.make_two_bats,
    scenes.make_mixed_scene,
)
MOUSE_TOOLS = ("deepsqueak", "mupet", "vocalmat", "msa1", "msa2")


def load_published(tool: str) -> list[vocalrs.Call]:
    """Another tool's detections, which come with the mouse recordings."""
    calls = []
    for path in (DATA / "mouse-usv" / "annotations").glob(f"{tool}_*.csv"):
        file: Path = DATA / "mouse-usv" / "audio" / f"rec_{path.stem.split('_')[1]}.flac"
        for row in filter(None, csv.reader(path.read_text().splitlines())):
            onset, offset = (float(cell.replace(",", ".")) for cell in row[:2])
            calls.append(vocalrs.Call(file, max(onset, 0), offset))
    return calls


def make_maad_detector(size: int, smoothing: float, deviations: float, area: int) -> Callable:
    """scikit-maad's region finder, in the steps of its own example."""
    from maad import rois, sound, util

    warnings.filterwarnings("ignore", category=FutureWarning, module="maad")

    def find(file: Path) -> list[Box]:
        audio = vocalrs.read_audio(file)
        power, times, hertz, _ = sound.spectrogram(
            audio.samples, audio.sample_rate, nperseg=size, noverlap=size // 2, flims=(500, 15_000)
        )
        image = sound.remove_background(util.power2dB(power, 96) + 96)[0]
        image = sound.smooth(image, std=smoothing)
        mask = rois.create_mask(image, mode_bin="relative", bin_std=deviations, bin_per=0.5)
        if (regions := rois.select_rois(mask, min_roi=area)[1]).empty:
            return []
        regions = util.format_features(regions, times, hertz)
        return [Box(*row, "") for row in regions[["min_t", "max_t", "min_f", "max_f"]].to_numpy()]

    return find


def report_labelled_sets() -> None:
    rows = []
    for name, tolerance in TOLERANCES_S.items():
        truth, detected = vocalrs.load_calls(DATA / name / "labels.csv"), detect_dataset(name)
        files = sorted(vocalrs.find_sources([DATA / name]))
        halves = []
        for half_files in (set(files[half]) for half in HALVES.values()):
            subsets = (
                [call for call in calls if call.file in half_files] for calls in (truth, detected)
            )
            halves.append(vocalrs.compare(*subsets, tolerance=tolerance).f1)
        scores = vocalrs.compare(truth, detected, tolerance=tolerance)
        false_count = sum(call.file not in group_by_file(truth) for call in detected)
        rule = f"onset, {1e3 * tolerance:g} ms" if tolerance else "overlap"
        counts = map(len, (scores.pairs, scores.extra, scores.missed))
        rows.append([name, rule, *counts, scores.f1, *halves, false_count])
    header = ["set", "match", "hits", "false", "missed", "F1", *HALVES, "in call-free files"]
    print_table("Calls", header, rows)
    truth = vocalrs.load_calls(DATA / "mouse-usv" / "labels.csv")
    scores = [vocalrs.compare(truth, load_published(tool)).f1 for tool in MOUSE_TOOLS]
    print_table("Other tools on mouse-usv, F1", MOUSE_TOOLS, [scores])


def report_wild_birds() -> None:
    grid = itertools.product((512,), (1, 2), (1.5, 3, 6), (25, 100))
    best = max(
        grid, key=lambda value: score_bird_clips(make_maad_detector(*value), HALVES["tuned on"])[0]
    )
    rows = []
    for name, find in (
        ("vocalrs", vocalrs.detect),
        (f"scikit-maad {best}", make_maad_detector(*best)),
    ):
        halves = [score_bird_clips(find, half)[0] for half in HALVES.values()]
        rows.append([name, *halves, *score_bird_clips(find, slice(None))])
    print_table("nips4b-birds, F1", ["", *HALVES, "all", "in 50 empty clips"], rows)

    truth, detected = (
        vocalrs.load_calls(DATA / "donana-birds" / "labels.csv"),
        group_by_file(detect_dataset("donana-birds")),
    )
    songs = sum(bool(match_boxes([song], detected[song.file], 0)) for song in truth)
    notes = [note for value in detected.values() for note in value]
    inside = sum(bool(match_boxes(group_by_file(truth)[note.file], [note], 0)) for note in notes)
    header = ["songs", "with a box", "boxes", "in a song"]
    print_table("donana-birds", header, [[len(truth), songs, len(notes), inside]])


def report_scenes() -> None:
    rows = []
    for make in SCENES:
        counts = np.zeros(3)
        for scene in map(make, SEEDS):
            detected = detect_scene(scene)
            counts += len(match_boxes(scene.boxes, detected, 0.5)), len(scene.boxes), len(detected)
        rows.append([make.__name__, int(counts[1]), *(100 * counts[0] / counts[1:])])
    print_table("Scenes", ["", "calls", "% with a box", "% of boxes right"], rows)
    interferers = (Scene.rain, Scene.wind, Scene.knocks, Scene.hum, Scene.insects)
    counts = [sum(len(detect_scene(add(Scene(seed, 15)))) for seed in SEEDS) for add in interferers]
    print_table("False calls in 10 minutes", [add.__name__ for add in interferers], [counts])


def report_stability() -> None:
    """The boxes that a cut adds or removes, and how often each range of scores is a label."""
    rows, scored = [], []
    for name in (*TOLERANCES_S, "nips4b-birds"):
        truth = group_by_file(vocalrs.load_calls(DATA / name / "labels.csv"))
        changed_count = box_count = 0
        for file in sorted(vocalrs.find_sources([DATA / name])):
            cut_s = 1237 / vocalrs.read_audio(file).sample_rate
            whole = [call for call in vocalrs.detect(file) if call.onset > cut_s]
            cut = vocalrs.detect(vocalrs.Call(file, cut_s))
            box_count += len(whole) + len(cut)
            changed_count += len(whole) + len(cut) - 2 * len(match_boxes(whole, cut, 0.3))
            calls = vocalrs.detect(file, min_detection_score=0.01)
            is_labelled = (bool(match_boxes(truth[file], [call], 0)) for call in calls)
            scored += zip((call.detection_score for call in calls), is_labelled, strict=True)
        rows.append([name, 100 * changed_count / box_count])
    print_table("Without the first 1,237 samples", ["set", "% of boxes changed"], rows)
    scores, is_labelled = np.transpose(scored)
    fifths = (5 * scores).astype(int).clip(max=4)
    rates = [100 * is_labelled[fifths == fifth].mean() for fifth in range(5)]
    print_table("% of boxes on a label, by score", [f"from {x / 5}" for x in range(5)], [rates])


if __name__ == "__main__":
    report_labelled_sets()
    report_scenes()
    report_stability()
    report_wild_birds()
