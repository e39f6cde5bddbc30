"""A project's feature extraction: by HCopy where it supports the settings, otherwise by vocalrs."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...audio import Audio, get_sample_rate
from ...audio.frontend import FrontEnd, Warp
from ...htk import Parameters, hcopy, write_parameters
from ...htk.manifest import Origin
from ...htk.parameters import MAX_PERIOD, NOMINAL_PERIOD
from ...settings import Settings
from .segments import Segment, read_segment


@dataclass(frozen=True)
class Coding:
    """A front end for each sample rate. `hcopy_limitation` is the reason if HCopy is not used."""

    front_ends: dict[float, FrontEnd]
    hcopy_limitation: str | None

    @classmethod
    def from_settings(cls, settings: Settings, rates: Collection[float], warp: Warp) -> Coding:
        if len(rates) == 1:
            front_end = FrontEnd.from_settings(settings, min(rates), warp=warp)
            return cls({front_end.rate: front_end}, hcopy.find_limitation(front_end))
        # Every rate must use the same filters, or the features would encode the sample rate.
        lowest_rate_front_end = FrontEnd.from_settings(
            replace(settings, band=settings.band or (0, min(rates) / 2)), min(rates), warp=warp
        )
        shared_settings = replace(settings, band=lowest_rate_front_end.band)
        channels = min(
            FrontEnd.from_settings(shared_settings, rate, warp=warp).channels for rate in rates
        )
        front_ends = {
            rate: FrontEnd.from_settings(shared_settings, rate, warp=warp, channels=channels)
            for rate in sorted(rates)
        }
        return cls(front_ends, "the recordings differ in sample rate")

    @property
    def reference_front_end(self) -> FrontEnd:
        return next(iter(self.front_ends.values()))

    @property
    def kind(self) -> str:
        return "USER" if self.hcopy_limitation else hcopy.KIND

    @property
    def period_ticks(self) -> int:
        period = hcopy.convert_samples_to_ticks(
            self.reference_front_end.hop, self.reference_front_end.rate
        )
        return period if len(self.front_ends) == 1 and 0 < period <= MAX_PERIOD else NOMINAL_PERIOD

    def to_dict(self, gain: float) -> dict[str, Any]:
        """The stored parameters with which to compute the same features from other audio."""
        front_end = self.reference_front_end
        return {
            "rate": front_end.rate,
            "window": front_end.window,
            "hop": front_end.hop,
            "band": front_end.band,
            "warp": front_end.warp,
            "channels": front_end.channels,
            "gain": gain,
        }

    def get_feature_path(self, segment: Segment) -> str:
        return f"feat/{segment.name}.{'usr' if self.hcopy_limitation else 'mfc'}"

    def compute_peak(self, segment: Segment, thread_count: int) -> float:
        samples, _ = read_segment(segment, self.front_ends[get_sample_rate(segment.span)])
        return float(max(samples.max(), -samples.min()))

    def write_segment(
        self, directory: Path, gain: float, segment: Segment, thread_count: int
    ) -> tuple[Origin, int]:
        """Write the files of `segment`, and return its origin and its frame count."""
        front_end = self.front_ends[get_sample_rate(segment.span)]
        samples, origin = read_segment(segment, front_end)
        Audio(gain * samples, front_end.rate).save(directory / "wav" / f"{segment.name}.wav")
        if self.hcopy_limitation:
            rate_gain = front_end.compute_matching_gain(self.reference_front_end)
            vectors = front_end.compute_features(
                np.float32(gain * rate_gain) * samples, thread_count
            )
            write_parameters(
                directory / self.get_feature_path(segment), Parameters(vectors, self.period_ticks)
            )
        return origin, front_end.count_frames(len(samples))


def compute_common_gain(peak: float) -> float:
    """The largest power of two that keeps `peak` within full scale, so 16-bit audio stays exact."""
    return 2.0 ** math.floor(-math.log2(peak)) if peak else 1.0
