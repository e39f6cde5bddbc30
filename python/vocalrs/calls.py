"""The `Call` record: a segment of a recording, with its label and frequency limits."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, get_args

from ._base import checks
from .errors import OptionError

Status = Literal["marked", "predicted", "confirmed", "rejected"]
STATUSES = get_args(Status)
TRUTH_STATUSES = ("marked", "confirmed")

# (field, check, limit). A float in (0, limit] is known to be valid, and skips the check.
_OPTIONAL_CHECKS: tuple[tuple[str, checks.Check, float], ...] = (
    ("offset", checks.check_positive, 1e300),
    ("low_hz", checks.check_non_negative, 1e300),
    ("high_hz", checks.check_positive, 1e300),
    ("peak_hz", checks.check_non_negative, 1e300),
    ("label_score", checks.check_probability, 1),
    ("detection_score", checks.check_probability, 1),
    ("channel", checks.make_integer_check(0, 65_535), 0),
    ("time_expansion", checks.check_positive, 1e300),
)


@dataclass(frozen=True, slots=True)
class Call:
    """A segment of a recording, with all that is needed to read its audio again.

    Times are real seconds and frequencies real Hz. An `offset` of `None` is the end of the file.

    Attributes:
        group: Calls that are not independent share one. The default is the recording.
        low_hz, high_hz, peak_hz: Its frequency limits, and its frequency where it is loudest.
        score: From a detector, dB over the background. From a recogniser, as `label_score`.
        label_score: A model's probability that this is a call with this label.
        detection_score: From `detect`, the probability that this is a call of any animal.
        status: "marked" by a person, or "predicted" by a program. A person may then have
            "confirmed" or "rejected" the prediction. Changing the label does not change it.
        channel: From 0. `None` is the strongest.
        time_expansion: For a time-expanded file whose metadata does not say so.
        extra: A table's other columns, which are written back unchanged.

    >>> Call("song.wav", 1.25, 1.35, "a").duration
    0.1
    """

    file: Path
    onset: float = 0.0
    offset: float | None = None
    label: str | None = None
    _: KW_ONLY
    group: str | None = None
    low_hz: float | None = None
    high_hz: float | None = None
    score: float | None = None
    label_score: float | None = None
    detection_score: float | None = None
    peak_hz: float | None = None
    status: Status = "marked"
    channel: int | None = None
    time_expansion: float | None = None
    extra: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.file, Path) and self.file.is_absolute()):
            object.__setattr__(self, "file", Path(self.file).absolute())
        if self.group is None:
            object.__setattr__(self, "group", str(self.file))
        object.__setattr__(self, "onset", checks.check_non_negative("onset", self.onset))
        for name, check, limit in _OPTIONAL_CHECKS:
            value = getattr(self, name)
            if value is not None and not (type(value) is float and 0 < value <= limit):
                object.__setattr__(self, name, check(name, value))
        if self.status not in STATUSES:
            checks.make_choice_check(*STATUSES)("status", self.status)
        if self.offset is not None and self.offset <= self.onset:
            raise OptionError(
                f"a call must end after it starts, not run {self.onset:g}-{self.offset:g} s"
            )
        if self.high_hz is not None and self.high_hz <= (self.low_hz or 0):
            raise OptionError(
                f"a band must run from low to high, not {self.low_hz or 0:g}-{self.high_hz:g} Hz"
            )

    @property
    def duration(self) -> float | None:
        return None if self.offset is None else round(self.offset - self.onset, 12)

    @property
    def end(self) -> float:
        """The offset, or infinity for a call that runs to the end of its recording."""
        return self.offset or math.inf

    @property
    def band(self) -> tuple[float, float]:
        """Its frequency limits, with 0 and infinity for those that it lacks."""
        return self.low_hz or 0.0, self.high_hz or math.inf

    @property
    def is_truth(self) -> bool:
        """Whether a person marked or confirmed it."""
        return self.status in TRUTH_STATUSES

    @property
    def own_group(self) -> str | None:
        """The group, unless it is just the recording."""
        return None if self.group == str(self.file) else self.group

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        values = {call_field.name: getattr(self, call_field.name) for call_field in fields(self)}
        return values | {"file": str(self.file), "group": self.own_group, "extra": dict(self.extra)}


def do_bands_overlap(a: tuple[float, float], b: tuple[float, float]) -> bool:
    return max(a[0], b[0]) < min(a[1], b[1])


def group_by_file(calls: Iterable[Call]) -> dict[Path, list[Call]]:
    """Groups calls by recording. A recording with no calls gives an empty list."""
    calls_by_file = defaultdict(list)
    for call in calls:
        calls_by_file[call.file].append(call)
    return calls_by_file
