"""The role that a column's name states, from its words and its unit.

A name is compared in lower case, without spaces or punctuation. The standard names in `ROLES` and
`LABEL_TIERS` rank first. Any other name has a role if it consists of that role's keywords, neutral
qualifiers and a unit, as "Syllable start time (sec)" does. Such a role is called inferred.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from .dialects import KILOHERTZ_NAMES, LABEL_TIERS, ROLES, UNITS

# Columns that our own tables keep in `Call.extra`, and that other modules look up by name.
FIRST_LABEL = "first_label"
FIRST_LABEL_SCORE = "first_label_score"
PASS_LABEL = "pass_label"
RESERVED_EXTRAS = ("pass", PASS_LABEL, "buzz", FIRST_LABEL, FIRST_LABEL_SCORE)
SCORE_ROLES = ("score", "label_score")

# Ranks from this one on are inferred.
INFERRED_RANK = 100
# Ranks from this one on are of names that have a keyword beside unknown words.
PARTIAL_RANK = 200
# Longer names are not matched, which bounds the backtracking of the patterns.
_MAX_NAME_LENGTH = 60

_EVENT = (
    "(?:call|syllable|song|note|pulse|click|whistle|usv|vocali[sz]ation|sound|signal|event"
    "|detection|det|segment|seg|window|win|clip|chunk|selection|interval|box|bbox|roi|annotation"
    "|label|relative|rel)"
)
_TIME = f"(?:{_EVENT}|time|timestamp|t|position|pos|offset|in|infile|of)"
_FREQUENCY = "(?:frequency|freq|frq|f)"
_BAND = f"(?:{_EVENT}|{_FREQUENCY}|band|limit|bound|in)"
_MODEL = "(?:predicted|prediction|pred|auto|automatic|detected|model|top1?|best|ai|ml)"
_PERSON = "(?:manual|true|verified|validated|corrected|human|expert)"
_CLASS = "(?:species|spp?|taxon|taxa|class|classification|label|category|identification)"
_CLASS_SUFFIX = "(?:name|label|code|id)?"
_PROBABILITY = "(?:confidence|conf|probability|proba?|likelihood|certainty)s?"
_SCORE = "(?:score|logit|similarity|correlation)s?"
_SCORE_SUFFIX = "(?:score|value|level|percent|pct)?"
_SCORE_SOURCE = f"(?:{_EVENT}|{_MODEL}|{_CLASS}|classifier|detector|match|max|mean|avg|id)"
# A name with one of these words holds a setting or a rating, and not a model's score.
_NOT_A_SCORE = "(?!min|.*(?:thresh|cutoff|quality|interval|observer|annotator|manual))"
_ANY_SCORE = f"(?:{_PROBABILITY}|{_SCORE})"

# Each role's patterns, with their rank after `INFERRED_RANK`. The first that matches applies.
_ROLE_PATTERNS = (
    ("onset", 0, f"{_TIME}*(?:start|begin|beginning|onset){_TIME}*|timemin|mintime"),
    ("offset", 0, f"{_TIME}*(?:end|stop|finish){_TIME}*|{_EVENT}+offset(?:time)?|timemax|maxtime"),
    ("duration", 0, f"{_EVENT}*(?:duration|dur|length|len)(?:in)?"),
    ("low_hz", 0, f"{_BAND}*(?:low|lower|lowest|lo|min|minimum|bottom){_BAND}*"),
    ("high_hz", 0, f"{_BAND}*(?:high|higher|highest|hi|upper|max|maximum|top){_BAND}*"),
    ("file", 0, "(?:audio|sound|wav|source|input|original|recording)*(?:file(?:name|path)?|path)"),
    ("file", 1, "(?:audio|recording)name"),
    ("label_score", 0, f"{_PROBABILITY}{_SCORE_SUFFIX}"),
    ("score", 0, f"{_SCORE}{_SCORE_SUFFIX}"),
    ("score", 1, f"(?:detection|detector|det){_ANY_SCORE}"),
    ("label_score", 1, f"{_SCORE_SOURCE}*{_PROBABILITY}{_SCORE_SUFFIX}{_SCORE_SOURCE}*"),
    ("score", 2, f"{_SCORE_SOURCE}*{_SCORE}{_SCORE_SOURCE}*"),
    ("label_score", PARTIAL_RANK, f"{_NOT_A_SCORE}(?:.+{_ANY_SCORE}|{_ANY_SCORE}.+|p)"),
    (
        "prediction",
        0,
        f"{_MODEL}+(?:{_CLASS}{_CLASS_SUFFIX}|id)|{_CLASS}{_MODEL}|prediction|predicted",
    ),
)
_MANUAL_LABEL = f"{_CLASS}?{_PERSON}(?:{_CLASS}{_CLASS_SUFFIX}|id)|{_CLASS}{_PERSON}"
_COMMON_NAME = "(?:common|com|english|vernacular)name"
# For each tier of labels, best first: its pattern, and whether it is inferred.
_LABEL_PATTERNS = (
    (LABEL_TIERS[0].replace(" ", "|"), False),
    (_MANUAL_LABEL, True),
    (LABEL_TIERS[1].replace(" ", "|"), False),
    (f"{_CLASS}?{_COMMON_NAME}", True),
    (f"{_EVENT}*{_CLASS}{_CLASS_SUFFIX}|{_EVENT}+(?:type|name)", True),
    (LABEL_TIERS[2].replace(" ", "|"), False),
    (f"{_CLASS}?(?:scientific|sci|latin)name", True),
    (f".*(?:species|taxon|class|label|{_COMMON_NAME}){_CLASS_SUFFIX}", True),
    ("(?:species|taxon)(?!.*(?:count|number|total|list|group|richness)).+", True),
)


class ColumnRole(NamedTuple):
    """A lower `rank` is a better name for the role. `unit` is a key of `UNITS[role]`."""

    role: str
    rank: int
    unit: str


_STANDARD_MEANINGS = {
    name + unit: ColumnRole(role, rank, unit or "khz" * (name in KILOHERTZ_NAMES))
    for role, names in ROLES.items()
    for rank, name in enumerate(names.split())
    for unit in UNITS.get(role, [""])
}


@lru_cache(maxsize=4096)
def normalise_name(name: str) -> str:
    """Return `name` in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", name.casefold())


def _is_inferable(name: str) -> bool:
    return len(name) <= _MAX_NAME_LENGTH and name not in map(normalise_name, RESERVED_EXTRAS)


@lru_cache(maxsize=4096)
def parse_name(column_name: str) -> ColumnRole | None:
    """The role that `column_name` states, other than that of the label."""
    if (name := normalise_name(column_name)) in _STANDARD_MEANINGS:
        return _STANDARD_MEANINGS[name]
    for role, rank, pattern in _ROLE_PATTERNS if _is_inferable(name) else ():
        units = "|".join(UNITS.get(role, [""]))
        if match := re.fullmatch(f"(?:{pattern})({units})", name):
            return ColumnRole(role, INFERRED_RANK + rank, match[1])
    return None


@lru_cache(maxsize=4096)
def find_label_tier(column_name: str, allow_inferred: bool = True) -> int | None:
    """Return the tier of `column_name` as a label column, where 0 is the best, or `None`."""
    allow_inferred &= _is_inferable(name := normalise_name(column_name))
    for tier, (pattern, is_inferred) in enumerate(_LABEL_PATTERNS):
        if (allow_inferred or not is_inferred) and re.fullmatch(pattern, name):
            return tier
    return None


def is_standard_label_name(column_name: str) -> bool:
    """Whether it is one of the standard names of a label."""
    return find_label_tier(column_name, False) is not None


def is_manual_label(column_name: str) -> bool:
    """Whether it says that a person gave the labels."""
    return bool(re.fullmatch(_MANUAL_LABEL, normalise_name(column_name)))


def has_inferred_role(column_name: str) -> bool:
    if meaning := parse_name(column_name):
        return meaning.rank >= INFERRED_RANK
    return find_label_tier(column_name) is not None and not is_standard_label_name(column_name)


def get_last_word(column_name: str) -> str:
    """In lower case. It is where a name states its unit, as in "x1 (ms)" and "x1Ms"."""
    words = re.findall(r"(?i:khz)|[A-Z]?[a-z]+|[A-Z]+", column_name)
    return str(words[-1]).lower() if words else ""
