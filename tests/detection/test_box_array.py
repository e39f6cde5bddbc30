import numpy as np
import pytest

from vocalrs import Call
from vocalrs.detection import BoxArray, Detection


def build_boxes(*rows):
    """From rows of onset_s, offset_s, low_hz and high_hz."""
    onset_s, offset_s, low_hz, high_hz = np.transpose(rows)
    return BoxArray.from_columns(onset_s, offset_s=offset_s, low_hz=low_hz, high_hz=high_hz)


def test_compute_overlaps_is_negative_for_a_gap():
    others = build_boxes((1, 3, 10, 20), (5, 6, 10, 20))
    assert build_boxes((0, 2, 10, 20)).compute_overlaps(others).tolist() == [[1, -3]]


def test_suppress_non_maxima_keeps_the_best_box_in_each_band():
    boxes = build_boxes((0, 1, 10, 20), (0.1, 1.1, 15, 25), (0, 1, 40, 50), (2, 3, 10, 20))
    is_kept = boxes.suppress_non_maxima(np.array([0.5, 0.9, 0.1, 0.2]))
    assert is_kept.tolist() == [False, True, True, True]


def test_to_calls_maps_channels_and_omits_unknown_measurements():
    boxes = BoxArray.from_columns([1], offset_s=2, snr_db=30, channel_index=1)
    (call,) = boxes.to_calls(Call("a.wav"), channels=[2, 5])
    assert (call.onset, call.offset, call.score, call.channel) == (1, 2, 30, 5)
    assert (call.peak_hz, call.status) == (None, "predicted")


def test_from_detections_does_not_take_a_probability_for_an_snr():
    detections = [
        Detection(0, 1, score=30, label_score=0.9),
        Detection(1, 2, score=0.9, label_score=0.9),
    ]
    np.testing.assert_array_equal(BoxArray.from_detections(detections).snr_db, [30, np.nan])


def test_from_columns_rejects_an_unknown_column():
    with pytest.raises(TypeError, match="no column named level"):
        BoxArray.from_columns([0], level=[1])
