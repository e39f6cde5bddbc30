"""Decisions follow their call and label, and no file loses one."""

import csv
import shutil
import signal
import subprocess
import sys
import urllib.request
from dataclasses import replace
from pathlib import Path

import pytest

import vocalrs
from support.reviews import format_statuses, kill_review, make_hits, open_review, write_recording
from vocalrs import load_calls, save_calls
from vocalrs.ui.viewer.root_directory import RootDirectory
from vocalrs.ui.viewer.table import CallTable

FIXTURES = Path(__file__).parents[1] / "fixtures" / "review-0.5.0"
LOG_NAME = ".hits.csv.verdicts.jsonl"
DECIDED = "ccrrmppppppp"
pytestmark = pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")


@pytest.fixture
def recording(tmp_path):
    return write_recording(tmp_path / "night" / "a.wav")


@pytest.fixture
def table(recording, tmp_path):
    """A table whose review has given it the statuses `DECIDED`."""
    save_calls(make_hits(recording), table := tmp_path / "hits.csv")
    with open_review(table) as review:
        review.judge([0, 1], "confirmed")
        review.judge([2, 3], "rejected")
        review.relabel([4], "wren")
    return table


def review_again(table, rejected_rows=()):
    with open_review(table) as review:
        review.judge(rejected_rows, "rejected")
    return load_calls(review.output)


def edit_rows(path, edit):
    rows = list(csv.DictReader(path.read_text().splitlines()))
    edit(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@pytest.mark.slow
@pytest.mark.parametrize("is_log_deleted", [False, True])
def test_review_applies_no_decision_to_a_search_for_another_label(table, recording, is_log_deleted):
    original = table.with_name("hits.reviewed.csv").read_bytes()
    if is_log_deleted:
        table.with_name(LOG_NAME).unlink()
    save_calls(make_hits(recording, "owl", range(2, 8)), table)
    calls = review_again(table, [5])
    assert (format_statuses(calls), {call.label for call in calls}) == ("pppppr", {"owl"})
    assert table.with_name("hits.reviewed.csv.1.bak").read_bytes() == original
    save_calls(make_hits(recording), table)
    assert format_statuses(review_again(table)) == DECIDED


def test_review_adds_no_old_call_to_another_search_with_the_same_label(table, recording):
    save_calls(make_hits(recording, indices=range(3, 8), score_scale=0.5), table)
    assert format_statuses(review_again(table)) == "rmppp"


def test_review_applies_no_decision_to_another_recording_with_the_same_name(table, recording):
    recording.unlink()
    other_recording = write_recording(table.parent / "pond" / "a.wav", seed=1)
    save_calls(make_hits(other_recording, score_scale=0.5), table)
    assert format_statuses(review_again(table, [11])) == "p" * 11 + "r"


def test_review_keeps_decided_calls_that_were_filtered_from_the_table(table, recording):
    save_calls(make_hits(recording, indices=range(3)), table)
    for _ in range(2):
        assert format_statuses(review_again(table)) == "ccrrm"


def test_review_follows_recordings_through_two_moves(table, recording):
    directory = recording.parent.rename(table.parent / "first")
    assert format_statuses(review_again(table, [5])) == "ccrrmrpppppp"
    directory.rename(table.parent / "second")
    assert format_statuses(review_again(table)) == "ccrrmrpppppp"


@pytest.mark.parametrize(("digit_count", "shift_s"), [(10, 0), (3, 0), (10, 0.0009)])
def test_review_matches_boxes_to_one_millisecond(table, digit_count, shift_s):
    def round_times(rows):
        for row in rows:
            for column in ("onset_s", "offset_s"):
                row[column] = round(float(row[column]) + shift_s, digit_count)

    edit_rows(table, round_times)
    assert format_statuses(review_again(table)) == DECIDED


def test_review_distinguishes_rows_that_share_a_box(recording, tmp_path):
    hits = [make_hits(recording, label, [0])[0] for label in ("owl", "wren", "wren")]
    save_calls(hits, table := tmp_path / "hits.csv")
    review_again(table, [2])
    assert format_statuses(review_again(table)) == "ppr"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hits.csv", "hits.selections.txt"])
def test_review_rejects_a_second_process(table, name):
    save_calls(load_calls(table), table.with_name("hits.selections.txt"))
    command = [sys.executable, "-m", "vocalrs", "review", "--no-browser", table.with_name(name)]
    with open_review(table):
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert "another run of vocalrs is writing it" in result.stderr


def test_review_shares_decisions_between_a_csv_and_a_raven_table(table):
    save_calls(load_calls(table), raven_table := table.with_name("hits.selections.txt"))
    assert format_statuses(review_again(raven_table, [0, 5])) == "rcrrmrpppppp"
    assert format_statuses(review_again(table, [6])) == "rcrrmrrppppp"


def test_review_recovers_decisions_and_renames_after_the_log_is_deleted(table):
    with open_review(table) as review:
        review.rename("warbler", "blackcap", confirms=False)
    expected = load_calls(review.output)
    table.with_name(LOG_NAME).unlink()
    table.write_text(table.read_text() + "\n")
    assert review_again(table, [11]) == [*expected[:11], replace(expected[11], status="rejected")]


@pytest.mark.slow
@pytest.mark.parametrize("is_running", [False, True])
def test_review_keeps_edits_to_the_reviewed_table(table, is_running):
    def edit(rows):
        rows[0].update(status="rejected", notes="wind")
        rows[6]["label"] = "robin"

    if not is_running:
        edit_rows(table.with_name("hits.reviewed.csv"), edit)
    with open_review(table) as review:
        if is_running:
            edit_rows(review.output, edit)
        review.judge([11], "rejected")
    calls = review_again(table)
    assert format_statuses(calls) == "rcrrmpmppppr"
    assert (calls[0].extra["notes"], calls[6].label) == ("wind", "robin")


def test_review_keeps_a_row_that_was_added_to_the_reviewed_table(table):
    new_cells = {"onset_s": 3.5, "offset_s": 3.6, "label": "owl", "status": "marked"}
    path = table.with_name("hits.reviewed.csv")
    edit_rows(path, lambda rows: rows.append({"file": rows[0]["file"], **new_cells}))
    assert format_statuses(review_again(table, [11])) == "ccrrmpppppprm"


def test_review_prefers_the_log_to_a_reviewed_table_left_by_a_kill(table):
    with open_review(table) as review:
        review.judge([0], "rejected")
        kill_review(review)
    assert format_statuses(review_again(table)) == "rcrrmppppppp"


def test_review_of_a_directory_resumes_through_renames(recording, tmp_path):
    save_calls(make_hits(recording, indices=range(3)), tmp_path / "hits.csv")
    for row, (label, name) in enumerate([("warbler", "wren"), ("wren", "robin")]):
        with open_review(tmp_path) as review:
            review.judge([row], "rejected")
            review.rename(label, name, confirms=False)
    calls = review_again(tmp_path)
    assert (format_statuses(calls), {call.label for call in calls}) == ("rrp", {"robin"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("max_file_bytes", "expected"),
    [(600, "hits.reviewed.csv was not written"), (10, "last decision was not saved")],
)
def test_review_exits_with_1_when_the_disk_is_full(recording, tmp_path, max_file_bytes, expected):
    resource = pytest.importorskip("resource")
    save_calls(make_hits(recording), table := tmp_path / "hits.csv")
    command = [sys.executable, "-B", "-m", "vocalrs", "review", "--no-browser", table]

    def prepare_process():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, text=True, preexec_fn=prepare_process) as server:
        try:
            address = server.stdout.readline().strip()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            opener.open(f"{address}/judge", b'{"rows": [0], "status": "rejected"}').close()
        finally:
            server.send_signal(signal.SIGINT)
        assert expected in server.stderr.read()
    assert server.returncode == 1
    assert not table.with_name("hits.reviewed.csv").exists()


def test_review_and_viewer_write_no_absolute_path(table, tmp_path):
    CallTable(RootDirectory(tmp_path), table, {}).save("hits.edited.csv")
    for name in (LOG_NAME, "hits.reviewed.csv", "hits.edited.csv"):
        assert "night/a.wav" in (text := table.with_name(name).read_text())
        assert tmp_path.name not in text


@pytest.fixture
def old_table(tmp_path):
    """A review that 0.5.0 wrote: a renamed type, confirmations, rejections, a relabel, an undo."""
    vocalrs.examples.finch_song(0)[0].save(tmp_path / "song0.wav")
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "verdicts.jsonl").rename(tmp_path / LOG_NAME)
    return tmp_path / "hits.csv"


@pytest.mark.slow
@pytest.mark.parametrize("change", ["none", "no reviewed table", "sorted", "raven"])
def test_review_restores_all_decisions_of_a_version_1_log(old_table, change):
    def get_decisions(calls):
        return sorted((round(x.onset, 6), x.label, x.status, x.label_score) for x in calls)

    expected = get_decisions(load_calls(reviewed := old_table.with_name("hits.reviewed.csv")))
    if change != "none":
        reviewed.unlink()
    if change == "sorted":
        edit_rows(old_table, list.reverse)
    if change == "raven":
        save_calls(load_calls(old_table), old_table := old_table.with_name("hits.selections.txt"))
        old_table.with_name(LOG_NAME).rename(
            old_table.with_name(f".{old_table.name}.verdicts.jsonl")
        )
    for _ in range(2):
        assert get_decisions(review_again(old_table)) == expected


@pytest.mark.parametrize("first_row", [0, 3, 8])
def test_review_applies_no_version_1_decision_to_another_search(old_table, first_row):
    hits = load_calls(old_table)[first_row:]
    save_calls([replace(hit, label="owl") for hit in hits], old_table)
    calls = review_again(old_table, [len(hits) - 1])
    assert format_statuses(calls) == "p" * (len(hits) - 1) + "r"
    assert {call.label for call in calls} == {"owl"}


@pytest.fixture
def birdnet_table(recording, tmp_path):
    (table := tmp_path / "birds.csv").write_text(
        "Start (s),End (s),Scientific name,Common name,Species Code,Confidence,File\n"
        "0,1,Strix aluco,Tawny Owl,tawowl1,0.9,night/a.wav\n"
        "1,2,Erithacus rubecula,European Robin,eurrob1,0.8,night/a.wav\n"
    )
    return table


@pytest.mark.parametrize("page", ["review", "viewer"])
@pytest.mark.parametrize(
    ("label", "expected"),
    [("European Robin", ("Erithacus rubecula", "eurrob1")), ("Wren", ("", ""))],
)
def test_relabel_updates_or_clears_the_species_columns(birdnet_table, page, label, expected):
    if page == "review":
        with open_review(birdnet_table) as review:
            review.relabel([0], label)
        path = review.output
    else:
        viewer_table = CallTable(RootDirectory(birdnet_table.parent), birdnet_table, {})
        viewer_table.relabel(0, label)
        path = viewer_table.save("birds.edited.csv")
    call = load_calls(path)[0]
    assert (call.label, call.extra["Scientific name"], call.extra["Species Code"]) == (
        label,
        *expected,
    )
    assert vocalrs.calibrate(path).curves["Tawny Owl"][-2:] == (1, 0)


def test_relabel_keeps_a_species_that_several_call_types_share(recording, tmp_path):
    hits = make_hits(recording, "song", [0]) + make_hits(recording, "alarm", [1])
    extra = {"Scientific name": "Parus major"}
    save_calls([replace(hit, extra=extra) for hit in hits], table := tmp_path / "hits.csv")
    with open_review(table) as review:
        review.relabel([0], "contact")
    assert review.calls[0].extra["Scientific name"] == "Parus major"
