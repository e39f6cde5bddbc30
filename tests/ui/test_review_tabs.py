"""Two tabs of one review, and random sequences of everything that a reviewer does."""

import random
from collections import Counter

import pytest

import vocalrs
from support import browsing
from support.reviews import format_statuses, kill_review, make_hits, open_review, write_recording
from vocalrs.ui.review.review import Tab

FIRST_TAB, STALE_TAB = Tab("first", 0), Tab("stale", 0)


@pytest.fixture
def table(tmp_path):
    hits = make_hits(write_recording(tmp_path / "a.wav"), indices=range(8))
    vocalrs.save_calls(hits, tmp_path / "hits.csv")
    return tmp_path / "hits.csv"


@pytest.fixture
def review(table):
    with open_review(table) as review:
        review.judge([0, 1], "rejected", FIRST_TAB)
        review.judge([2], "confirmed", FIRST_TAB)
        yield review


@pytest.mark.parametrize(
    ("action", "arguments", "expected"),
    [
        ("accept_unchecked", (range(8),), "rrcccccc"),
        ("judge", (range(8), "confirmed"), "rrcccccc"),
        ("relabel", (range(8), "wren"), "rrcmmmmm"),
        ("reject_type", ("warbler",), "rrcrrrrr"),
        ("rename", ("warbler", "wren", True), "rrcccccc"),
    ],
)
def test_action_in_a_stale_tab_keeps_the_other_tabs_decisions(review, action, arguments, expected):
    getattr(review, action)(*arguments, STALE_TAB)
    assert format_statuses(review.calls) == expected


def test_judge_changes_a_decision_that_the_tab_has_shown(review):
    assert review.judge([0], "confirmed", Tab("second", review.revision)) == 0
    assert format_statuses(review.calls) == "crcppppp"


def test_accept_unchecked_skips_calls_whose_label_changed_in_another_tab(review):
    review.rename("warbler", "wren", False, FIRST_TAB)
    assert review.accept_unchecked([3, 4], STALE_TAB) == 2
    assert format_statuses(review.calls) == "rrcppppp"


def test_undo_reverts_only_the_same_tabs_actions(review):
    review.judge([0, 7], "confirmed", Tab("second", review.revision))
    assert [review.undo(FIRST_TAB), review.undo(FIRST_TAB)] == [[2], [1]]
    assert format_statuses(review.calls) == "cppppppc"
    with pytest.raises(vocalrs.OptionError, match="nothing to undo"):
        review.undo(FIRST_TAB)


def test_enter_in_a_second_browser_tab_keeps_rejections(browser, table):
    with browsing.run_server(table, page="review") as address:
        first_tab, second_tab = browsing.Tab(browser, address), browsing.Tab(browser, address)
        assert first_tab.page.locator("#order").input_value() == "sample"
        first_tab.press_keys(*"rrrrr")
        first_tab.wait_for_text("5 of 8 calls checked")
        second_tab.press_keys("Enter")
        second_tab.wait_for_text("Kept 5 that another tab")
        assert second_tab.page.locator("figure.rejected").count() == 5
        first_tab.page.reload()
        first_tab.wait_for_text("8 of 8 calls checked")
        first_tab.press_keys("u")
        first_tab.wait_for_text("Undone")
        assert first_tab.problems == second_tab.problems == []
        first_tab.page.close()
        second_tab.page.close()
    statuses = format_statuses(vocalrs.load_calls(table.with_name("hits.reviewed.csv")))
    assert Counter(statuses) == {"r": 4, "c": 3, "p": 1}


class Project:
    """Random operations on real files, beside a plain dictionary of the expected decisions.

    A call's key is its first label, recording name and index. Its value is its label and status.
    """

    def __init__(self, directory, seed):
        self.rng, self.directory, self.expected = random.Random(seed), directory, {}
        self.audio_directory = directory / "audio"
        for index, name in enumerate(("a.wav", "b.wav")):
            write_recording(self.audio_directory / name, index)
        self.search()

    def search(self):
        """Write a search's hits for one of two labels, whose boxes coincide."""
        label, indices = self.rng.choice(["warbler", "owl"]), range(self.rng.choice([7, 10]))
        recordings = sorted(self.audio_directory.iterdir())
        hits = [hit for path in recordings for hit in make_hits(path, label, indices)]
        self.rng.shuffle(hits)
        self.table_keys = set(map(self.get_key, hits))
        for name in ("hits.csv", "hits.selections.txt"):
            vocalrs.save_calls(hits, self.directory / name)

    def move(self):
        new_directory = self.directory / f"audio-{self.rng.getrandbits(32)}"
        self.audio_directory = self.audio_directory.rename(new_directory)

    def review(self):
        table = self.directory / self.rng.choice(["hits.csv", "hits.selections.txt"])
        with open_review(table) as review:
            self.check_calls(review.calls)
            keys = list(map(self.get_key, review.calls))
            tabs = [Tab(name, 0) for name in "ab"]
            # Neither tab reloads, so neither may change a row that the other one has changed.
            last_authors = {}
            for _ in range(self.rng.randint(1, 6)):
                self.act(review, self.rng.choice(tabs), keys, last_authors)
                self.check_calls(review.calls)
            if is_killed := self.rng.random() < 0.4:
                kill_review(review)
        if not is_killed and self.table_keys & self.expected.keys():
            self.check_calls(vocalrs.load_calls(review.output))
            self.calibrate(review.output)

    def act(self, review, tab, keys, last_authors):
        rows = self.rng.sample(range(len(keys)), 4)
        action = self.rng.choice(["accept_unchecked", "reject", "relabel", "reject and undo"])
        if action == "reject and undo":
            if keys[rows[0]] not in self.expected and last_authors.setdefault(rows[0], tab) == tab:
                review.judge(rows[:1], "rejected", tab)
                review.undo(tab)
            return
        if action == "accept_unchecked":
            review.accept_unchecked(rows, tab)
            rows = [row for row in rows if keys[row] not in self.expected]
        elif action == "reject":
            review.judge(rows, "rejected", tab)
        else:
            review.relabel(rows, "wren", tab)
        for row in rows:
            state = self.expected.get(keys[row], (keys[row][0], "predicted"))
            new_state = {
                "accept_unchecked": (state[0], "confirmed"),
                "reject": (state[0], "rejected"),
                "relabel": ("wren", "marked"),
            }[action]
            if row in last_authors if new_state == state else last_authors.get(row, tab) == tab:
                self.expected[keys[row]], last_authors[row] = new_state, tab

    def calibrate(self, path):
        statuses = [self.expected[key][1] for key in self.table_keys & self.expected.keys()]
        ((label, curve),) = vocalrs.calibrate(path).curves.items()
        assert {label} == {key[0] for key in self.table_keys}
        assert (curve.checked, curve.right) == (len(statuses), statuses.count("confirmed"))

    def check_calls(self, calls):
        states = {self.get_key(call): (call.label, call.status) for call in calls}
        assert len(states) == len(calls)
        assert self.table_keys <= states.keys() <= self.table_keys | self.expected.keys()
        assert len({key[0] for key in states}) == 1
        assert states == {key: self.expected.get(key, (key[0], "predicted")) for key in states}

    @staticmethod
    def get_key(call):
        return call.extra.get("first_label") or call.label, call.file.name, round(call.onset * 7)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::vocalrs.VocalrsWarning")
@pytest.mark.parametrize("seed", range(20))
def test_review_loses_doubles_and_misapplies_no_decision_in_random_sequences(tmp_path, seed):
    project = Project(tmp_path, seed)
    for _ in range(20):
        project.rng.choice([project.review, project.review, project.search, project.move])()
    project.review()
