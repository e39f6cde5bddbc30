"""Synthetic recordings and tables for the tutorials, in the directory layout of real projects."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from .. import examples
from ..annotations import save_calls
from ..audio import Audio
from ..calls import Call
from ..errors import FileError

_SONG_COUNT = 8
_LABELLED_SONG_COUNT = 5
_CLIPS_PER_CLASS = 8
_SEARCH_RECORDING_COUNT = 16
_BAT_FREQUENCIES_HZ = {
    "common pipistrelle": 45_000,
    "soprano pipistrelle": 55_000,
    "serotine": 27_000,
}
_UNKNOWN_BAT_FREQUENCY_HZ = 80_000


def write_tutorial_data(directory: Path) -> None:
    """Write the subdirectories finch, elephants, bats and wood in `directory`."""
    for name in ("finch", "elephants", "bats", "wood"):
        if (directory / name).exists():
            raise FileError(f"{directory / name} exists; choose a new output directory")
    for seed in range(_SONG_COUNT):
        audio, syllables = examples.finch_song(seed)
        subset = "labelled" if seed < _LABELLED_SONG_COUNT else "new"
        audio.save(song := directory / "finch" / subset / f"song{seed + 1}.wav")
        table_directory = song.parent if subset == "labelled" else directory / "finch" / "answers"
        calls = [Call(song, *syllable) for syllable in syllables]
        save_calls(calls, table_directory / f"{song.stem}.Table.1.selections.txt")

    for seed in range(_CLIPS_PER_CLASS):
        for label, rise_hz in {"contact": 5.0, "greeting": 14.0, "lets-go": 0.5}.items():
            clip = examples.elephant_rumble(rise_hz * (1 + 0.03 * seed), seconds=3 + 0.2 * seed)
            clip.save(directory / "elephants" / label / f"{seed + 1}.wav")

    _write_search_data(directory / "wood")

    reference_calls = []
    for species, frequency_hz in _BAT_FREQUENCIES_HZ.items():
        for take in range(2):
            file = directory / "bats" / "reference" / f"{species.split()[0]}{take + 1}.wav"
            examples.bat_pass(frequency_hz * (0.98 + 0.04 * take)).save(file)
            reference_calls += [
                Call(file, onset_ms / 1000, (onset_ms + 5) / 1000, species)
                for onset_ms in range(50, 1000, 100)
            ]
    save_calls(reference_calls, directory / "bats" / "reference" / "labels.csv")
    _write_bat_survey(directory / "bats" / "card")


def _write_bat_survey(directory: Path) -> None:
    """Write hourly recordings of two sites on two nights, with one species that is not in the
    reference set.

    A frequency of 0 gives a recording of noise.
    """
    common, soprano, serotine = _BAT_FREQUENCIES_HZ.values()
    frequencies_by_site = {
        "pond": [
            common,
            soprano,
            common,
            0,
            0,
            soprano,
            common,
            soprano,
            0,
            0,
            _UNKNOWN_BAT_FREQUENCY_HZ,
            soprano,
        ],
        "lane": [serotine, common, 0, 0, 0, 0, serotine, 0, 0, 0, 0, common],
    }
    for site, frequencies_hz in frequencies_by_site.items():
        for i, frequency_hz in enumerate(frequencies_hz):
            time = datetime(2024, 5, 31, 22) + timedelta(days=i // 6, hours=i % 6)
            noise = Audio(np.random.default_rng(i).normal(0, 0.003, 384_000), 384_000)
            audio = examples.bat_pass(frequency_hz) if frequency_hz else noise
            audio.save(directory / site / f"{time:%Y%m%d_%H%M%S}.WAV")


def _write_search_data(directory: Path) -> None:
    """Write songs at several noise levels. The finch's trill serves as the target species."""
    trills = []
    for hour in range(_SEARCH_RECORDING_COUNT):
        audio, syllables = examples.finch_song(_SONG_COUNT + hour)
        noise = np.random.default_rng(hour).normal(0, 0.004 * (1 + hour % 6), len(audio.samples))
        path = directory / "night" / f"20240531_{hour:02}0000.wav"
        Audio(audio.samples + noise, audio.sample_rate).save(path)
        trills += [
            Call(path, onset, offset, "warbler")
            for onset, offset, label in syllables
            if label == "trill"
        ]
    save_calls(trills[:5], directory / "examples.csv")
    save_calls(trills, directory / "answers.csv")
