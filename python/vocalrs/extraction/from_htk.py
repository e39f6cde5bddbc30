"""Feature extractors for models that HTK trained."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._base import checks
from .._base.store import part
from ..audio import Audio
from ..audio.frontend import FrontEnd, check_warp
from ..hmm import Frames
from ..htk import hcopy
from ..settings import Settings
from .spectral import Clip, Extractor, check_sample_rate


class HtkExtractor(Extractor):
    @abstractmethod
    def build_settings(self, n_states: int) -> Settings: ...

    @abstractmethod
    def build_front_end(self, rate: float) -> tuple[FrontEnd, float]:
        """The front end for audio at `rate` Hz, and the gain to apply to its samples."""

    @property
    def column_count(self) -> int:
        settings = self.build_settings(1)
        return self.build_front_end(
            max(256 / settings.frame_length, 2 * max(settings.band or [0]))
        )[0].vector_size

    def get_framing(self, rate: float) -> tuple[int, int]:
        front_end, _ = self.build_front_end(rate)
        return front_end.window, front_end.hop

    def extract_calls(
        self, clips: Sequence[Clip], min_frame_count: int, add_reverberation: bool, jobs: int
    ) -> list[list[Frames]]:
        return [[self._extract_clip(clip, min_frame_count, jobs)] for clip in clips]

    def _extract_clip(self, clip: Clip, min_frame_count: int, jobs: int) -> Frames:
        window, hop = self.get_framing(clip.audio.sample_rate)
        padding = max(window + (min_frame_count - 1) * hop - len(clip.samples), 0)
        return self._extract_padded(replace(clip.audio, samples=clip.samples), padding, jobs)

    def extract_segment(
        self, audio: Audio, add_noise: bool, jobs: int
    ) -> tuple[list[Frames], None]:
        return [self._extract_padded(audio, self.get_framing(audio.sample_rate)[0] - 1, jobs)], None

    def _extract_padded(self, audio: Audio, padding: int, jobs: int) -> Frames:
        if band := self.build_settings(1).band:
            check_sample_rate(audio, band)
        front_end, gain = self.build_front_end(audio.sample_rate)
        samples = np.pad(audio.samples, ((padding + 1) // 2, padding // 2), "symmetric")
        return front_end.compute_features(gain * samples, jobs)


@part("hcopy", config=checks.make_mapping_check(checks.check_string))
@dataclass(frozen=True, eq=False)
class HcopyExtractor(HtkExtractor):
    """The features that HCopy computes with `config`."""

    config: dict[str, str]

    def build_settings(self, n_states: int) -> Settings:
        return hcopy.parse_settings(self.config, n_states)

    def build_front_end(self, rate: float) -> tuple[FrontEnd, float]:
        return hcopy.build_front_end(self.config, rate), 1.0


@part("htk_project", coding=checks.make_instance_check(dict))
@dataclass(frozen=True, eq=False)
class ProjectExtractor(HtkExtractor):
    """The features of a project from `write_htk`. `coding` is `Manifest.coding`."""

    coding: dict[str, Any]

    def build_settings(self, n_states: int) -> Settings:
        coding = self.coding
        rate = checks.check_positive("rate", coding["rate"])
        return Settings(
            coding["window"] / rate, coding["hop"] / rate, n_states, coding["band"] or (0, rate / 2)
        )

    def build_front_end(self, rate: float) -> tuple[FrontEnd, float]:
        coding = self.coding
        options = {
            "warp": check_warp("warp", coding["warp"]),
            "channels": checks.make_integer_check(2, 1000)("channels", coding["channels"]),
        }
        training_front_end, front_end = (
            FrontEnd.from_settings(self.build_settings(1), sample_rate, **options)
            for sample_rate in (coding["rate"], rate)
        )
        return front_end, checks.check_positive(
            "gain", coding["gain"]
        ) * front_end.compute_matching_gain(training_front_end)
