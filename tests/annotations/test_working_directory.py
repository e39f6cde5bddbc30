"""After any sequence of jobs in a directory, its ground truth is exactly a person's labels."""

import csv
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vocalrs
from vocalrs import load_calls, save_calls
from vocalrs.ui.viewer.root_directory import RootDirectory
from vocalrs.ui.viewer.table import CallTable

ENDINGS = {"csv": ".csv", "raven": ".selections.txt", "audacity": ".txt", "textgrid": ".TextGrid"}


def get_call_key(call):
    return call.file.name, round(call.onset, 4), call.label


class WorkingDirectory:
    """A directory of three songs, one of them labelled. `truth` is the expected ground truth."""

    def __init__(self, directory, songs, model):
        self.directory, self.model, self.edit_count, self.has_edited_detection = (
            directory,
            model,
            0,
            False,
        )
        for call in songs[:36:12]:
            shutil.copy(call.file, directory)
        (directory / "song0.txt").write_text(
            "".join(f"{x.onset}\t{x.offset}\t{x.label}\n" for x in songs[:12])
        )
        self.truth = {get_call_key(call) for call in songs[:12]}

    def make_label(self):
        self.edit_count += 1
        return f"mine{self.edit_count}"

    def train(self, _):
        self.model = vocalrs.train(self.directory, settings=self.model.settings)
        assert sum(self.model.n_calls) == len(self.truth)

    def annotate(self, choice):
        format = list(ENDINGS)[choice % 4]
        vocalrs.annotate_many(
            self.model, self.directory, output=self.directory / "found", format=format
        )

    def correct(self, choice):
        table = CallTable(RootDirectory(self.directory), ".", {})
        self.truth.discard(get_call_key(table.calls[index := choice % len(table.calls)]))
        if choice % 3:
            table.relabel(index, self.make_label())
            self.truth.add(get_call_key(table.calls[index]))
        else:
            table.delete(index)
        table.save(table.suggest_output_name())

    def confirm(self, choice):
        """Confirm the first prediction in a song that has no manual labels yet."""
        if any(name == "song1.wav" for name, *_ in self.truth):
            return
        name = f"song1.labels{ENDINGS[list(ENDINGS)[choice % 4]]}"
        save_calls(self.model.annotate(self.directory / "song1.wav"), self.directory / name)
        table = CallTable(RootDirectory(self.directory), name, {})
        table.confirm([0])
        self.truth.add(get_call_key(table.calls[0]))
        table.save(table.suggest_output_name())

    def detect(self, _):
        """A rerun backs up an edited table, and the person restores it if labels are missing."""
        vocalrs.survey(self.directory / "song2.wav", output=self.directory / "night.csv")
        for backup in self.directory.glob("night.csv.*.bak"):
            assert ",typed," in backup.read_text()
            if not self.truth <= set(map(get_call_key, load_calls(self.directory))):
                backup.rename(self.directory / "typed.csv")

    def edit_detection(self, choice):
        if self.has_edited_detection:
            return
        self.detect(choice)
        header, *rows = csv.reader((table := self.directory / "night.csv").read_text().splitlines())
        (row := rows[choice % len(rows)])[header.index("label")] = "typed"
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        self.truth.add(("song2.wav", round(float(row[1]), 4), "typed"))
        self.has_edited_detection = True

    def save(self, choice):
        calls = [call for call in load_calls(self.directory) if call.is_truth]
        self.edit_count += 1
        save_calls(
            calls, self.directory / f"all{self.edit_count}{('.csv', '.selections.txt')[choice % 2]}"
        )


STEPS = [
    WorkingDirectory.train,
    WorkingDirectory.annotate,
    WorkingDirectory.correct,
    WorkingDirectory.confirm,
    WorkingDirectory.detect,
    WorkingDirectory.edit_detection,
    WorkingDirectory.save,
]


@pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")
@pytest.mark.slow
def test_load_calls_returns_the_manual_labels_after_any_sequence_of_jobs(songs, model):
    @settings(max_examples=settings().max_examples // 2)
    @given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 11)), min_size=4, max_size=9))
    def run_steps(steps):
        with tempfile.TemporaryDirectory() as directory:
            working_directory = WorkingDirectory(Path(directory).resolve(), songs, model)
            for step, choice in steps:
                step(working_directory, choice)
                truth = [get_call_key(call) for call in load_calls(directory) if call.is_truth]
                assert sorted(truth) == sorted(working_directory.truth)

    run_steps()
