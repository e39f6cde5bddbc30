"""The input resolver, through which every public function reads its paths and calls."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Unpack

from ..._base.files import PathLike, check_output_is_not_input
from ..._base.options.common import Boolean
from ..._base.options.configs import SourceConfig
from ..._base.options.declaring import Option, document_options, resolve_options
from ...audio import to_call
from ...calls import Call
from ...errors import OptionError, TableError
from .. import LoadOptions, is_table, read_calls_and_tables, require_recordings
from ..loading import has_subdirectory_clips, read_clips

Sources = PathLike | Call | Iterable[PathLike | Call]


class FindOptions(LoadOptions, total=False):
    labelled: Annotated[
        Boolean, Option("Whether a directory of tables or of classes gives its calls", False)
    ]


@document_options
def find_sources(inputs: Sources, **options: Unpack[FindOptions]) -> list[Path | Call]:
    """The recordings and calls that paths stand for, as every function reads them.

    Args:
        inputs: Paths. A table gives its calls, and a directory the recordings under it.

    >>> import vocalrs
    >>> vocalrs.examples.bat_pass().save("example-night/pass.wav")
    >>> [path.name for path in vocalrs.find_sources(["example-night"])]
    ['pass.wav']
    """
    validated = resolve_options(FindOptions, options)
    return resolve_sources(inputs, SourceConfig.from_options(validated), validated["labelled"])


def resolve_sources(
    sources: Sources,
    config: SourceConfig,
    labelled: bool,
    directory_predictions: list[Call] | None = None,
    *,
    are_clips: bool = False,
) -> list[Path | Call]:
    """Expand `sources` to recordings, as paths, and calls. Raises if an output is also an input.

    Args:
        labelled: Whether a directory of tables or of classes expands to its calls.
        directory_predictions: If given, it receives the predictions in a directory's tables, which
            are then left out of the result.
        are_clips: The caller treats each recording as one call, so even a directory's only
            subdirectory labels its recordings.
    """
    inputs, resolved, problems = list_sources(sources), list[Path | Call](), []
    tables: list[Path] = []
    has_no_overrides = config.channel is None and config.time_expansion is None
    for source in inputs:
        if isinstance(source, Call):
            resolved.append(source if has_no_overrides else to_call(source, config))
            continue
        try:
            items = _expand_path(source, config, labelled, are_clips, tables)
        except TableError as error:
            problems.append(str(error))
            continue
        prediction_list = (
            directory_predictions
            if directory_predictions is not None and source.is_dir()
            else resolved
        )
        for item in items:
            if isinstance(item, Path):
                resolved.append(item.absolute())
            else:
                (prediction_list if item.status == "predicted" else resolved).append(
                    to_call(item, config)
                )
    if problems:
        raise TableError("\n".join(problems))
    check_outputs_are_not_inputs(config, [*inputs, *tables, *resolved])
    return resolved


def check_outputs_are_not_inputs(config: SourceConfig, inputs: Sequence[Path | Call]) -> None:
    for output in config.output_paths:
        check_output_is_not_input(output, _iter_input_files(inputs, config))


def resolve_calls(sources: Sources, config: SourceConfig, labelled: bool = True) -> list[Call]:
    """Like `resolve_sources`, but each recording becomes one Call."""
    items = resolve_sources(sources, config, labelled, are_clips=True)
    return [x if isinstance(x, Call) else to_call(x, config) for x in items]


def resolve_recordings(sources: Sources, config: SourceConfig) -> list[Call]:
    """Return each distinct recording or Call as a Call. Raises `OptionError` for a table."""
    for source in (inputs := list_sources(sources)):
        if isinstance(source, Path) and is_table(source):
            raise OptionError(f"{source} is a table of calls; pass recordings or their directory")
    return list(dict.fromkeys(resolve_calls(inputs, config, labelled=False)))


def list_sources(sources: Sources) -> list[Path | Call]:
    is_iterable = isinstance(sources, Iterable) and not isinstance(sources, str)
    items: Any = sources if is_iterable else [sources]
    try:
        return [x if isinstance(x, Call) else Path(x) for x in items]
    except TypeError as error:
        raise OptionError(
            f"expected a sequence of Calls or paths ({error}); save an array as a WAV file first"
        ) from None


def _expand_path(
    path: Path, config: SourceConfig, labelled: bool, are_clips: bool, tables: list[Path]
) -> Iterable[Path | Call]:
    """Return the recordings or calls of one path, and append the tables it reads to `tables`."""
    if not is_table(path) and not (labelled and path.is_dir()):
        return require_recordings(path) if path.is_dir() else [path]
    calls, label_tables = read_calls_and_tables(path, config)
    tables += (table.path for table in label_tables)
    if calls is None and are_clips and has_subdirectory_clips(path):
        return read_clips(path, config)
    return require_recordings(path) if calls is None else calls


def _iter_input_files(sources: Iterable[Path | Call], config: SourceConfig) -> Iterator[PathLike]:
    yield from config.input_paths
    yield from dict.fromkeys(x.file if isinstance(x, Call) else x for x in sources)
