"""Syntax, against examples worked by hand."""

import json
import random
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

import vocalrs
from vocalrs import Call, TableError, syntax


def make_song(text, file="song.wav"):
    """A space is a pause of two seconds, and a question mark a call with no label."""
    calls, time = [], 0
    for letter in text:
        if letter != " ":
            calls.append(Call(file, time, time + 0.08, None if letter == "?" else letter))
        time += 2 if letter == " " else 0.1
    return calls


def test_syntax_matches_a_worked_example():
    result = syntax(make_song("iiiabab iabc"))
    assert result.labels == ("a", "b", "c", "i")
    assert result.bouts["sequence"] == ["i i i a b a b", "i a b c"]
    assert result.bouts["bout_offset_s"] == pytest.approx([0.68, 3.08])
    assert result.counts.tolist() == [[0, 3, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0], [2, 0, 0, 2]]
    assert result.probabilities[3].tolist() == [0.5, 0, 0, 0.5]
    assert result.repeats == {"a": {1: 3}, "b": {1: 3}, "c": {1: 1}, "i": {1: 1, 3: 1}}
    assert result.entropies == {"a": 0, "b": 1, "c": 0, "i": 1}
    assert result.entropy == pytest.approx(6 / 9)
    assert result.label_entropy == pytest.approx(entropy([3, 3, 1, 4], base=2))
    assert len(syntax(make_song("iiiabab iabc"), gap=3).bouts) == 1


def test_syntax_counts_no_transition_across_recordings_or_unlabelled_calls():
    rejected = Call("song.wav", 0.085, 0.09, "x", status="rejected")
    result = syntax([*make_song("ab?a"), *make_song("ba", "other.wav"), rejected])
    assert [(x["from"], x["to"], x["count"]) for x in result.transitions] == [
        ("a", "b", 1),
        ("b", "a", 1),
    ]
    assert result.sequences == [("a", "b", None, "a"), ("b", "a")]
    assert "1 call with no label" in str(result)
    with pytest.raises(TableError, match="no call has a label"):
        syntax(make_song("??"))


def test_syntax_scales_the_default_gap_with_call_duration():
    rumbles = [Call("herd.wav", onset, onset + 4, "rumble") for onset in (0, 10, 30, 200)]
    assert syntax(rumbles).bouts["n_calls"] == [3, 1]


@pytest.mark.slow
@given(st.lists(st.text("abc", min_size=1, max_size=9), min_size=1, max_size=5))
def test_syntax_ignores_the_order_of_its_input(bouts):
    random.Random(0).shuffle(calls := make_song(" ".join(bouts)))
    result = syntax(calls)
    assert list(map("".join, result.sequences)) == bouts
    pairs = Counter(pair for bout in bouts for pair in pairwise(bout))
    assert {(x["from"], x["to"]): x["count"] for x in result.transitions} == pairs
    assert result.n_calls == Counter("".join(bouts))


@pytest.mark.slow
def test_syntax_command_and_report_show_the_bouts(cli, songs, tmp_path):
    directory = songs[0].file.parent
    result = json.loads(cli("syntax", directory, "--json", "--plot", "syntax.png").stdout)
    assert (len(result["bouts"]), sum(map(sum, result["counts"]))) == (5, 55)
    assert (tmp_path / "syntax.png").stat().st_size > 10_000
    vocalrs.write_report(page := tmp_path / "r.html", directory)
    assert all(f"<h2>{name}</h2>" in page.read_text() for name in ("Measures", "Syntax"))
