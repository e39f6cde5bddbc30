"""The options of one estimate, before and after the defaults of its method are applied."""

from dataclasses import dataclass
from typing import Any

from ..._base import checks
from ..._base.options.configs import AudioConfig
from ..._base.options.declaring import ValidatedOptions, get_declared_options
from ..._base.options.estimating import SPACING_OPTIONS, EstimateOptions, Follow, Method
from ...errors import OptionError

_DECLARED_OPTIONS = get_declared_options(EstimateOptions)
# For each option whose default depends on the method: the methods that take it, with the defaults.
_METHOD_DEFAULTS = {
    name: option.default
    for name, option in _DECLARED_OPTIONS.items()
    if isinstance(option.default, dict)
}


@dataclass(frozen=True, kw_only=True)
class EstimateRequest(AudioConfig):
    """`EstimateOptions` as the user passed them, with `None` for each that is unset.

    Some defaults depend on the source, so `apply_defaults` runs once that is known. The core reads
    these fields by name.
    """

    band: tuple[float, float] | None = None
    method: Method = "robust"
    follow: Follow = "strongest"
    f0_range: tuple[float, float] | None = None
    step: float | None = None
    windows: tuple[int, ...] | None = None
    split: bool | None = None
    frame_length: float | None = None
    hop: float | None = None
    frame_overlap: float | None = None
    overlap_fraction: float | None = None
    n_states: int | None = None
    frame_threshold: float | None = None
    overlap_threshold: float | None = None
    state_threshold: float | None = None
    smoothing: float | None = None
    min_frame_length: float | None = None
    min_frames_per_state: int | None = None
    differences: bool | None = None

    def apply_defaults(self, **overrides: object) -> EstimateConfig:
        """Apply `overrides`, then the method's defaults. Raises `OptionError` on a conflict."""
        values = vars(self) | overrides
        for name, defaults in _METHOD_DEFAULTS.items():
            if values[name] is None:
                values[name] = defaults.get(values["method"])
        if values["split"] is None and values["method"] == "robust":
            values["split"] = True
        config = checks.construct_unchecked(EstimateConfig, **values)
        config.check_conflicts()
        return config


class EstimateConfig(EstimateRequest):
    """An `EstimateRequest` with its method's defaults applied."""

    @classmethod
    def from_options(cls, validated: ValidatedOptions) -> EstimateConfig:
        return EstimateRequest.from_options(validated).apply_defaults()

    def replace_fields(self, **values: object) -> EstimateConfig:
        """As `dataclasses.replace`, but fast enough to run for every call."""
        return checks.construct_unchecked(EstimateConfig, **vars(self) | values)

    def to_dict(self) -> dict[str, Any]:
        """The options that have a value, as JSON values under their documented names."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name in _DECLARED_OPTIONS
            if (value := getattr(self, name)) is not None
        }

    def check_conflicts(self) -> None:
        spacings = [name for name in SPACING_OPTIONS if getattr(self, name) is not None]
        if len(spacings) > 1:
            raise OptionError(f"{' and '.join(spacings)} set the same thing; give only one")
        if self.frame_length and (self.hop or 0) > self.frame_length:
            raise OptionError("hop is longer than frame_length, which would skip audio; shorten it")
        if self.frame_length and (self.frame_overlap or 0) >= self.frame_length:
            raise OptionError("frame_overlap must be shorter than frame_length; both are seconds")
        if self.method == "thesis" and self.follow == "fundamental":
            raise OptionError(
                "the thesis method cannot follow the fundamental; use method='robust'"
            )
        if self.f0_range and self.follow != "fundamental":
            raise OptionError("f0_range limits the fundamental, so it needs follow='fundamental'")
        if self.method == "thesis" and self.split:
            raise OptionError("the thesis method takes its input as one call; leave split out")
        for name, defaults in _METHOD_DEFAULTS.items():
            if self.method not in defaults and getattr(self, name) is not None:
                raise OptionError(f"{name} is for method='thesis'; choose that, or leave it out")
