"""HCopy's limits, and reading and writing its config file."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._base import checks
from .._base.files import PathLike
from .._base.units import format_band, format_time
from ..audio.frontend import MAX_WINDOW_SAMPLES, FrontEnd
from ..errors import FileError, OptionError
from ..settings import Settings
from .common import read_bytes
from .parameters import MAX_PERIOD

TICKS_PER_SECOND = 10_000_000
MAX_HOPS_PER_WINDOW = 100
MIN_WINDOW = 24
KIND = "MFCC_0_D_A"
# Keys that change the features, and that `FrontEnd` supports only at these defaults of HTK's.
_FIXED_DEFAULTS = {
    "USEHAMMING": True, "RAWENERGY": True, "ENORMALISE": True, "SIMPLEDIFFS": False,
    "DOUBLEFFT": False, "ESCALE": 0.1, "SILFLOOR": 50, "DELTAWINDOW": 2, "ACCWINDOW": 2,
    "THIRDWINDOW": 2, "WARPFREQ": 1, "CEPSCALE": 1, "V1COMPAT": False, "HIGHDIFF": False,
    "ADDDITHER": 0, "USESILDET": False,
}  # fmt: skip
_UNSUPPORTED = ("VARSCALEFN", "VARSCALEDIR", "CMEANDIR", "MATTRANFN", "SIDEXFORMMASK", "FORCEPKIND")
_MAX_INCLUDE_DEPTH = 15
_WORD = r"""("[^"\n]*"|'[^'\n]*'|\S+)"""
_STATEMENT = re.compile(
    rf"#[ \t]*include[ \t]+{_WORD}.*|#.*|(?:(\w+)\s*:\s*)?(\w+)\s*=\s*{_WORD}|(\S+)"
)


def convert_samples_to_ticks(sample_count: int, rate: float) -> int:
    """`sample_count` in ticks of 100 ns, rounded up if inexact, since HTK truncates to samples."""
    rate = round(rate)
    return sample_count * TICKS_PER_SECOND // rate + (
        TICKS_PER_SECOND % rate != 0 or sample_count == 1
    )


def find_limitation(front_end: FrontEnd) -> str | None:
    """The reason that HCopy cannot compute the features of `front_end`, or `None` if it can."""
    if front_end.warp != "mel":
        return "HCopy has only the mel warp"
    if not _is_supported_rate(front_end.rate) or front_end.rate != round(front_end.rate):
        return f"HCopy cannot take a sample rate of {front_end.rate:g} Hz"
    framing = front_end.window, front_end.hop
    if _clamp_framing(*framing, round(front_end.rate)) != framing:
        return "HCopy takes only hops up to 100 ms, and from 1% to 100% of the frame"
    return None


def find_nearest_front_end(settings: Settings, sample_rate: float) -> tuple[FrontEnd, list[str]]:
    """The closest front end to `settings` that HCopy supports, and a message for each change."""
    requested_window, requested_hop = settings.in_samples(sample_rate)
    if not _is_supported_rate(rate := round(sample_rate)):
        raise OptionError(f"HTK cannot take a sample rate of {sample_rate:g} Hz; resample")
    window, hop = _clamp_framing(requested_window, requested_hop, rate)
    low, high = settings.band or (0.0, rate / 2)
    if low >= rate / 2:
        raise OptionError(
            f"audio at {rate} Hz cannot hold {format_band((low, high))}; raise the rate"
        )
    supported_settings = replace(
        settings, frame_length=window / rate, hop=hop / rate, band=(low, min(high, rate / 2))
    )
    front_end = FrontEnd.from_settings(supported_settings, rate, warp="mel")

    changes = []
    if hop != requested_hop:
        changes.append(
            f"HCopy cannot take a hop of {format_time(settings.hop)} (its limits are 100 ms, and 1%"
            f" to 100% of the frame), so the config uses {format_time(hop / rate)}"
            f" ({hop:,} samples, not {requested_hop:,})"
        )
    if window != requested_window:
        changes.append(
            f"HCopy cannot take a frame of {requested_window:,} samples, so it is {window:,}"
        )
    if front_end.band and (front_end.band[0] < low or front_end.band[1] > high):
        changes.append(
            f"the band has too few bins for a filterbank, so it is {format_band(front_end.band)}"
        )
    return front_end, changes


def format_config(front_end: FrontEnd, comments: list[str]) -> str:
    """The text of HCopy's config. `front_end` must have default options, and suit HCopy."""
    rate = round(front_end.rate)
    low, high = front_end.band or (0.0, rate / 2)
    values = {
        "SOURCEFORMAT": "WAV",
        "TARGETKIND": KIND,
        "TARGETRATE": convert_samples_to_ticks(front_end.hop, rate),
        "WINDOWSIZE": convert_samples_to_ticks(front_end.window, rate),
        "ZMEANSOURCE": "T",
        "USEHAMMING": "T",
        "PREEMCOEF": 0,
        "NUMCHANS": front_end.channels,
        "NUMCEPS": front_end.cepstra,
        "LOFREQ": f"{low:.4f}",
        # HCopy's rounding can put half the rate itself out of range.
        "HIFREQ": f"{min(high, 0.499_999 * rate):.4f}",
        "SAVEWITHCRC": "F",
    }
    lines = [
        f"# {line}"
        for line in (f"For HCopy only, on 16-bit mono WAV files at {rate} Hz", *comments)
    ]
    return "\n".join([*lines, *(f"{key} = {value}" for key, value in values.items()), ""])


def read_config(path: PathLike) -> dict[str, str]:
    """The values that HTK's front end uses. Those for HWAVE and HPARM override the global ones."""
    statements = dict(_parse_statements(Path(path), 0))
    modules = (None, "HWAVE", "HPARM")
    return {
        key: value
        for module in modules
        for (key_module, key), value in statements.items()
        if key_module == module
    }


def _parse_statements(path: Path, depth: int) -> Iterator[tuple[tuple[str | None, str], str]]:
    """Each ((module, key), value) of a config and its includes. `depth` counts nested includes."""
    if depth > _MAX_INCLUDE_DEPTH:
        raise FileError(f"{path} includes itself, or is under too many #include lines")
    for match in _STATEMENT.finditer(read_bytes(path).decode("latin-1")):
        included, module, key, value, invalid_token = (x and x.strip("\"'") for x in match.groups())
        if invalid_token:
            raise FileError(
                f"{path} is not an HTK config: expected KEY = VALUE at {invalid_token[:40]!r}"
            )
        if included:
            # As in HTK, only a bare name is looked for beside the config.
            yield from _parse_statements(
                Path(included) if "/" in included else path.parent / included, depth + 1
            )
        elif key:
            yield (module and module.upper(), key.upper()), value


def parse_settings(config: Mapping[str, str], n_states: int) -> Settings:
    frame, hop = (
        _parse_number(config, *key) / TICKS_PER_SECOND
        for key in (("WINDOWSIZE", 256_000), ("TARGETRATE", 0))
    )
    low, high = (_parse_number(config, key, -1) for key in ("LOFREQ", "HIFREQ"))
    return Settings(frame, hop, n_states, (max(low, 0), high) if high >= 0 else None)


def build_front_end(config: Mapping[str, str], rate: float) -> FrontEnd:
    """The front end that HCopy uses with `format_config`. Missing keys take HTK's defaults."""

    def is_set(key: str, default: str) -> bool:
        return config.get(key, default).upper().startswith("T")

    base, *flags = config.get("TARGETKIND", "").upper().split("_")
    if (
        base not in ("MFCC", "FBANK")
        or not set(flags) <= set("0EDATZCK")
        or (base, "0" in flags) == ("FBANK", True)
    ):
        raise OptionError(
            f"only MFCC and FBANK features can be made, not {config.get('TARGETKIND')}"
        )
    for key, default_value in _FIXED_DEFAULTS.items():
        if (
            key in config
            and (is_set(key, "") if type(default_value) is bool else _parse_number(config, key, 0))
            != default_value
        ):
            raise OptionError(f"{key} = {config[key]} is not supported")
    if unsupported := config.keys() & _UNSUPPORTED:
        raise OptionError(f"{min(unsupported)} is not supported")
    settings = parse_settings(config, 1)
    window, hop = (math.floor(x * rate + 1e-7) for x in (settings.frame_length, settings.hop))
    check_count = checks.make_integer_check(2, 1000)
    return FrontEnd(
        rate,
        checks.make_integer_check(MIN_WINDOW // 3, MAX_WINDOW_SAMPLES)(
            "WINDOWSIZE, in samples,", window
        ),
        max(hop, 1),
        settings.band,
        "mel",
        check_count("NUMCHANS", _parse_number(config, "NUMCHANS", 20)),
        check_count("NUMCEPS", _parse_number(config, "NUMCEPS", 12)) * (base == "MFCC"),
        c0="0" in flags,
        energy="E" in flags,
        deltas=sum(flag in flags for flag in "DAT"),
        subtract_mean="Z" in flags,
        preemphasis=checks.check_fraction("PREEMCOEF", _parse_number(config, "PREEMCOEF", 0.97)),
        remove_offset=is_set("ZMEANSOURCE", "F"),
        power=is_set("USEPOWER", "F"),
        lifter=_parse_number(config, "CEPLIFTER", 22),
    )


def _parse_number(config: Mapping[str, str], key: str, default: float) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(config.get(key, default))):
            return value
    raise OptionError(f"{key} must be a number, not {config[key]!r}")


def _is_supported_rate(rate: float) -> bool:
    return 20 <= rate <= TICKS_PER_SECOND // 2


def _clamp_framing(window: int, hop: int, rate: int) -> tuple[int, int]:
    """The closest window and hop, in samples, within HCopy's limits."""
    # HCopy takes a longer hop, but writes files that no other tool can read.
    max_hop = MAX_PERIOD * rate // TICKS_PER_SECOND
    max_hop -= convert_samples_to_ticks(max_hop, rate) > MAX_PERIOD
    window = min(max(window, MIN_WINDOW), MAX_HOPS_PER_WINDOW * max_hop)
    return window, min(max(hop, math.ceil(window / MAX_HOPS_PER_WINDOW)), window, max_hop)
