"""`SearchConfig`: the band and time scales of a search, estimated from its examples."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...audio import get_sample_rate
from ...batch.sampling import subsample_by_label, subsample_evenly
from ...calls import Call
from ...detection.search import USABLE_RATE_FRACTION, compute_band_centre
from ...errors import VocalrsError
from ...extraction.embedding.embedders import Embedder, SpectralEmbedder
from ...extraction.embedding.locations import NetworkSource
from ...extraction.embedding.pretrained import PretrainedEmbedder
from ...settings import Settings
from ..weak_labels import MIN_TIGHT_OVERLAP, is_full_recording
from .matching import match_annotations
from .proposals import THRESHOLD_DB, ProposalGenerator

_MAX_MATCHED_CALLS = 40
# A proposal is embedded with this fraction of its duration on each side.
_MARGIN_FRACTION = 0.3
# The searched band extends beyond the calls' by this ratio each way, to include their context.
_BAND_RATIO = 3
# Recorders and codecs differ above this frequency, so there the band extends by the next ratio.
_MAX_RELIABLE_HZ = 15e3
_MIN_BAND_RATIO = 1.5
# frame length = _FRAME_RATIO * sqrt(duration / bandwidth). At 1, a call has as many frames as bins.
_FRAME_RATIO = 3.5
# context_decay_s = _REFERENCE_DECAY_S * sqrt(median duration / _REFERENCE_DURATION_S)
_REFERENCE_DECAY_S = 3
_REFERENCE_DURATION_S = 0.1
# Windows are proposed if over this fraction of the examples are phrases or are not detected.
_MIN_PHRASE_FRACTION = 0.45
# Empty windows are proposed if over this fraction of the examples are not detected.
_MIN_UNDETECTED_FRACTION = 0.15
# The duration of a window, relative to the median example's.
_WINDOW_RATIO = 1.25
# Empty windows for shorter examples would be too numerous.
_MIN_EMPTY_WINDOW_S = 0.5


class SearchConfig(NamedTuple):
    """What a search is trained with. `median_duration_s` is that of the examples."""

    generator: ProposalGenerator
    embedders: dict[str, Embedder]
    median_duration_s: float
    min_sample_rate_hz: float
    is_trained_on_clips: bool

    @classmethod
    def from_examples(
        cls,
        calls: Sequence[Call],
        unlabelled: Sequence[Call],
        settings: Settings,
        thread_count: int,
        network: NetworkSource | None = None,
        network_rate_hz: int | None = None,
    ) -> SearchConfig:
        durations_s = [call.end - call.onset for call in calls]
        median_s = float(np.median(durations_s))
        subset = subsample_by_label(calls, _MAX_MATCHED_CALLS, 8)
        decay_s = _REFERENCE_DECAY_S * math.sqrt(median_s / _REFERENCE_DURATION_S)
        matches = match_annotations(subset, decay_s / 2, THRESHOLD_DB, thread_count)
        bands_by_label = defaultdict(list)
        for call, (annotation, _, _) in matches:
            if math.isfinite(annotation.high_hz[0]):
                bands_by_label[call.label].append((annotation.low_hz[0], annotation.high_hz[0]))
        class_bands = np.array(
            [np.median(x, axis=0) for x in bands_by_label.values()] or [np.array(settings.band)]
        )
        high_hz = float(class_bands[:, 1].max())
        low_hz = max(float(class_bands[:, 0].min()), high_hz / 1000)
        example_rates_hz = [get_sample_rate(call) for call in subset]
        band = _choose_band(low_hz, high_hz, example_rates_hz, unlabelled)

        is_undetected = [match.detected is None for _, match in matches]
        needs_window = np.logical_or(is_undetected, [match.box_count > 1 for _, match in matches])
        keeps_empty_windows = median_s >= _MIN_EMPTY_WINDOW_S and bool(
            np.mean(is_undetected) > _MIN_UNDETECTED_FRACTION
        )
        has_windows = keeps_empty_windows or needs_window.mean() > _MIN_PHRASE_FRACTION
        # A clip's duration includes its margins, so the detected durations may be shorter.
        detected_s = [x.detected.duration_s[0] for _, x in matches if x.detected is not None]
        generator = ProposalGenerator(
            band=band,
            calls_band=(low_hz / 1.2, high_hz * 1.2),
            threshold_db=THRESHOLD_DB,
            context_decay_s=decay_s,
            min_duration_s=float(min(durations_s + detected_s)),
            max_duration_s=max(durations_s),
            window_s=_WINDOW_RATIO * median_s if has_windows else None,
            keeps_empty_windows=keeps_empty_windows,
        )

        bandwidth_hz = float(np.median(1.2 * class_bands[:, 1] - class_bands[:, 0]))
        frame_length_s = _FRAME_RATIO * math.sqrt(median_s / bandwidth_hz)
        # Tightly cut examples have no margins, so proposals must be embedded without them too.
        is_tight = [
            is_full_recording(call) and not 0 < match.iou < MIN_TIGHT_OVERLAP
            for call, match in matches
        ]
        margin = _MARGIN_FRACTION * bool(np.mean(is_tight) < 0.5 or keeps_empty_windows)
        embedders: dict[str, Embedder] = {
            "spectral": SpectralEmbedder(band, frame_length_s, margin)
        }
        if network is not None:
            pitch_hz = compute_band_centre((low_hz, high_hz))
            embedders["pretrained"] = PretrainedEmbedder.from_source(
                network, network_rate_hz, pitch_hz
            )
        min_rate_hz = min(
            2 * min(map(compute_band_centre, class_bands.tolist())), *example_rates_hz
        )
        is_trained_on_clips = not unlabelled and all(map(is_full_recording, subset))
        return cls(generator, embedders, median_s, min_rate_hz, is_trained_on_clips)


def _choose_band(
    low_hz: float, high_hz: float, example_rates_hz: Sequence[float], unlabelled: Sequence[Call]
) -> tuple[float, float]:
    """The band to search for calls that lie between `low_hz` and `high_hz`."""
    top_hz = min(
        _BAND_RATIO * high_hz,
        max(_MIN_BAND_RATIO * high_hz, _MAX_RELIABLE_HZ),
        USABLE_RATE_FRACTION * max(example_rates_hz),
    )
    rates_hz = list(example_rates_hz)
    for recording in subsample_evenly(unlabelled, _MAX_MATCHED_CALLS):
        with suppress(VocalrsError):
            rates_hz.append(get_sample_rate(recording))
    # Above the lowest Nyquist frequency, one recording would be silent where another has noise.
    top_hz = min([top_hz, *(USABLE_RATE_FRACTION * x for x in rates_hz if x > 2.4 * high_hz)])
    return min(low_hz / _BAND_RATIO, top_hz / 2), top_hz
