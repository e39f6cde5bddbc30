"""Small tables of hits, and reviews of them."""

from contextlib import closing

import numpy as np

import vocalrs
from vocalrs.ui.review.review import Review
from vocalrs.ui.viewer.root_directory import RootDirectory


def write_recording(path, seed=0):
    vocalrs.Audio(np.random.default_rng(seed).normal(0, 0.1, 8000 * 4), 8000).save(path)
    return path


def make_hits(recording, label="warbler", indices=range(12), score_scale=1.0):
    """The hit with a given index has the same box for every label. Times have many digits."""
    return [
        vocalrs.Call(
            recording,
            onset := (index + 1) / 7,
            onset + 0.1,
            label,
            low_hz=1000.0,
            high_hz=3000.0,
            label_score=score_scale * (0.98 - index / 30),
            status="predicted",
        )
        for index in indices
    ]


def open_review(table):
    return closing(Review(RootDirectory(table if table.is_dir() else table.parent), table, {}))


def kill_review(review):
    """Leave the files as a killed process would: unlocked, with no final save."""
    review._cancel_timer()
    # Waits for a save that has already started.
    with review._store._save_lock:
        review._store._is_saved = True
        review._output_lock.close()


def format_statuses(calls):
    return "".join(call.status[0] for call in calls)
