"""Results as pandas tables. pandas is an extra, so it is imported on first use."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..calls import Call
from ..errors import OptionError, VocalrsError

if TYPE_CHECKING:
    from pandas import DataFrame

_COLUMN_NAMES = {"onset": "onset_s", "offset": "offset_s"}
_TEXT_FIELDS = ("file", "label", "group", "status")


def build_data_frame(columns: Any) -> "DataFrame":
    try:
        import pandas
    except ImportError as error:
        raise VocalrsError("this needs pandas; install it with: pip install pandas") from error
    return pandas.DataFrame(columns)


def to_pandas(items: Any) -> "DataFrame":
    """Calls, a Contour, or a table of results, as a DataFrame in seconds and Hz.

    Calls get a row each, with the columns of `save_calls`' CSV and then their `extra` ones.

    Args:
        items: Calls, a Contour, or a table such as `measure`'s.

    >>> import vocalrs
    >>> frame = vocalrs.to_pandas([vocalrs.Call("song.wav", 0.1, 0.2, "a")])
    >>> frame[["onset_s", "label"]].values.tolist()
    [[0.1, 'a']]
    """
    if hasattr(items, "to_pandas"):
        frame: DataFrame = items.to_pandas()
        return frame
    rows = list(items) if isinstance(items, Iterable) else [items]
    if rows and all(isinstance(row, Mapping) for row in rows):
        return build_data_frame(rows)
    if not all(isinstance(row, Call) for row in rows):
        raise OptionError("to_pandas takes a sequence of Calls, a Contour, or a table of results")
    names = [field.name for field in fields(Call) if field.name != "extra"]
    columns: dict[str, Any] = {name: list(map(attrgetter(name), rows)) for name in names}
    columns |= {"file": [str(x.file) for x in rows], "group": [x.own_group for x in rows]}
    columns = {
        _COLUMN_NAMES.get(name, name): values if name in _TEXT_FIELDS else np.array(values, float)
        for name, values in columns.items()
    }
    for name in dict.fromkeys(name for call in rows for name in call.extra):
        columns[f"{name} (extra)" if name in columns else name] = [x.extra.get(name) for x in rows]
    return build_data_frame(columns).astype({"channel": "Int64"})
