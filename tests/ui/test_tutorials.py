"""Runs the shell commands of docs/tutorials.md, and checks their results."""

import csv
import os
import re
import shlex
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import vocalrs
from support import browsing

TEXT = (Path(__file__).parents[2] / "docs" / "tutorials.md").read_text()
START, FINCH, ELEPHANTS, BATS, NEW_BIRD, ONE_SPECIES = (
    re.findall(r"```sh\n(.*?)```", x, re.S) for x in TEXT.split("\n## ")
)


def run_tutorial(cli, *blocks, review_calls=None):
    """Run the shell `blocks`, and return the last vocalrs command's output.

    `review_calls` receives the URL of the page that each review command serves.
    """
    for line in "".join([*START, *blocks]).splitlines():
        program, *arguments = shlex.split(line)
        if program == "cd":
            os.chdir(*arguments)
        elif arguments[0] == "review":
            with browsing.run_server(*arguments[1:], page="review") as address:
                review_calls(address)
        elif program == "vocalrs":
            stdout = cli(*arguments).stdout
        else:
            subprocess.run([program, *arguments], check=True, capture_output=True)
    return stdout


@pytest.mark.slow
def test_finch_tutorial_annotates_without_errors(cli):
    printed = run_tutorial(cli, *FINCH)
    assert "36 matched, 0 missed, 0 extra" in printed
    assert "syllable error 0.00%" in printed


@pytest.mark.slow
def test_elephant_tutorial_recommends_a_long_frame(cli):
    assert "18 calls to train on and 6 to test" in run_tutorial(cli, *ELEPHANTS[:-1])
    assert 0.3 < vocalrs.Settings.load("elephants.toml").frame_length < 1


def test_elephant_tutorial_classifies_correctly_with_htk(cli, htk):
    assert ",greeting," in run_tutorial(cli, *ELEPHANTS)
    assert "Acc=100.00" in Path("elephants-htk/results.txt").read_text()


@pytest.mark.slow
def test_bat_tutorial_identifies_species_and_writes_its_outputs(cli):
    run_tutorial(cli, *BATS)
    rows = list(csv.DictReader(Path("files.csv").read_text().splitlines()))
    assert (rows[0]["site"], rows[0]["timestamp"]) == ("lane", "2024-05-31T22:00:00")
    assert Counter(row["species"] for row in rows) == {
        "common pipistrelle": 5, "soprano pipistrelle": 4, "serotine": 2, "unknown": 1, "": 12,
    }  # fmt: skip
    history = Path("history.csv").read_text().splitlines()
    assert {"serotine,lane,1,1", "serotine,pond,0,0", "unknown,pond,0,1"} < {*history}
    page = Path("bats.html").read_text()
    assert all(f"<h2>{x}</h2>" in page for x in ("Effort", "Activity", "Species", "Calls to check"))
    assert len(list(Path("sorted/serotine/lane").iterdir())) == 2
    assert vocalrs.read_audio("pass.wav").sample_rate <= 48_000


def test_new_bird_tutorial_annotates_from_discovered_types(cli, browser):
    def review_calls(address):
        truth = vocalrs.load_calls("finch/labelled")
        pairs = vocalrs.compare(truth, vocalrs.load_calls("finch/types.csv")).pairs
        tab = browsing.Tab(browser, address)
        for label, name in sorted(
            {discovered.label: true.label for true, discovered in pairs}.items()
        ):
            tab.enter_name("n", name)
            tab.wait_for_text(f"{label} is now {name}")
        tab.wait_for_text("60 of 60 calls checked")
        tab.page.close()

    run_tutorial(cli, *NEW_BIRD, review_calls=review_calls)
    answers = vocalrs.load_calls("finch/answers", audio="finch/new")
    assert vocalrs.compare(answers, "finch/named.csv").syllable_error == 0


def test_one_species_tutorial_calibrates_an_accurate_threshold(cli, browser):
    def match_true_calls(locations):
        truth = vocalrs.load_calls("wood/answers.csv")
        return [
            any(x.file.name in name and abs(x.onset - float(onset)) < 0.03 for x in truth)
            for name, onset in locations
        ]

    def review_calls(address):
        tab = browsing.Tab(browser, address)
        tab.page.wait_for_function("document.querySelector('#order').value == 'sample'")
        titles = []
        for _ in range(2):
            tab.page.locator("#place", has_text=re.compile(f"^{len(titles) + 1}-")).wait_for()
            titles = tab.page.eval_on_selector_all("figure", "all => all.map(x => x.title)")
            locations = [title.removesuffix(" s").split(" at ") for title in titles]
            tab.press_keys(
                *("a" if is_correct else "r" for is_correct in match_true_calls(locations))
            )
        tab.wait_for_text(f"by {2 * len(titles)} checked")
        tab.page.close()

    assert "warbler" in run_tutorial(cli, *ONE_SPECIES, review_calls=review_calls)
    threshold = vocalrs.calibrate("wood/hits.reviewed.csv").threshold()
    accepted_hits = [x for x in vocalrs.load_calls("wood/hits.csv") if x.score >= threshold]
    correct_count = sum(match_true_calls((x.file.name, x.onset) for x in accepted_hits))
    assert correct_count > 0.8 * max(
        len(accepted_hits), len(vocalrs.load_calls("wood/answers.csv"))
    )
