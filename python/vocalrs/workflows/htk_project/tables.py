"""A project's labels, lists and prototypes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from ..._base.files import write_text
from ...errors import OptionError
from ...htk import Label, Model, ModelSet, hcopy, write_labels, write_models
from ...htk.grammar import format_grammar, format_word_network
from ...htk.manifest import BACKGROUND, Origin
from . import recipe
from .coding import Coding
from .segments import EXTRA_FRAME_COUNT, Segment, align_to_frames, extend_range

# The background model trains on at most about this many frames, in chunks short enough for HRest.
_MAX_BACKGROUND_FRAMES = 30_000
_BACKGROUND_CHUNK_FRAMES = 200

# A segment, its origin, and its frame count.
WrittenSegment = tuple[Segment, Origin, int]


def write_tables(
    directory: Path,
    written: Sequence[WrittenSegment],
    htk_names: dict[str, str],
    state_counts: dict[str, int],
    coding: Coding,
    continuous: bool,
) -> None:
    """Write all but the audio and features. `htk_names` and `state_counts` are keyed by label."""
    model_state_counts = {htk_names[label]: state_counts[label] for label in htk_names} | (
        {BACKGROUND: 1} if continuous else {}
    )
    labels, tokens = _build_labels_and_tokens(
        written, htk_names, model_state_counts, coding, continuous
    )
    write_labels(directory / "ref.mlf", labels)

    vector_size = coding.reference_front_end.vector_size
    write_models(directory / "options", ModelSet({}, vector_size, coding.kind))
    prototype_state_counts = {f"protos/{name}": count for name, count in model_state_counts.items()}
    for path, count in ({"proto": 1} | prototype_state_counts).items():
        write_models(
            directory / path,
            ModelSet(
                {Path(path).name: Model.prototype(count, vector_size)}, vector_size, coding.kind
            ),
        )

    component_counts = {
        name: recipe.select_component_count(
            name, sum(n for _, n in tokens[name]), model_state_counts[name]
        )
        for name in model_state_counts
    }
    lists = {
        "hmmlist": list(model_state_counts),
        "dict": [f"{name} {name}" for name in sorted(model_state_counts)],
        "train.scp": [
            coding.get_feature_path(segment) for segment, *_ in written if not segment.is_test
        ],
        "test.scp": [
            coding.get_feature_path(segment) for segment, *_ in written if segment.is_test
        ],
        "empty.hed": [],
        **{
            f"tokens/{name}.scp": [token for token, _ in model_tokens]
            for name, model_tokens in tokens.items()
        },
    }
    texts = recipe.format_mixture_files(component_counts) | {
        "gram": format_grammar(list(htk_names.values()), continuous),
        "wdnet": format_word_network(list(htk_names.values()), continuous),
        "run.sh": recipe.format_script(
            component_counts, median(len(tokens[name]) for name in htk_names.values()), continuous
        ),
    }
    if not coding.hcopy_limitation:
        lists["code.scp"] = [
            f"wav/{segment.name}.wav {coding.get_feature_path(segment)}" for segment, *_ in written
        ]
        texts["hcopy.cfg"] = hcopy.format_config(coding.reference_front_end, [])
    texts |= {path: "".join(f"{line}\n" for line in lines) for path, lines in lists.items()}
    for path, text in texts.items():
        write_text(directory / path, text)


def _build_labels_and_tokens(
    written: Sequence[WrittenSegment],
    htk_names: dict[str, str],
    model_state_counts: dict[str, int],
    coding: Coding,
    continuous: bool,
) -> tuple[dict[str, list[list[Label]]], dict[str, list[tuple[str, int]]]]:
    """The labels of each file, and each model's tokens: (script file line, frame count)."""
    labels: dict[str, list[list[Label]]] = {}
    tokens = defaultdict(list)
    for segment, origin, frame_count in written:
        file, file_labels = coding.get_feature_path(segment), list[Label]()
        labels[f"*/{segment.name}.lab"] = [file_labels]
        for call, span in (
            align_to_frames(segment, origin, frame_count)
            if continuous
            else [(segment.calls[0], range(frame_count))]
        ):
            name = htk_names[str(call.label)] if call else BACKGROUND
            # HTK includes the frame that a label ends on, so it must end just before the next.
            file_labels.append(
                Label(name, span.start * coding.period_ticks, span.stop * coding.period_ticks - 1)
            )
        if segment.is_test:
            continue
        if not continuous:
            tokens[file_labels[0].name].append((file, frame_count))
            continue
        examples = [
            (BACKGROUND, frame_range)
            for frame_range in _find_background_chunks(segment, origin, frame_count)
        ]
        for call in segment.calls:
            name = htk_names[str(call.label)]
            span = range(
                origin.get_frame_index(call.onset),
                min(origin.get_frame_index(call.end), frame_count),
            )
            min_frame_count = model_state_counts[name] + EXTRA_FRAME_COUNT
            examples.append((name, extend_range(span, min_frame_count, frame_count)))
        for name, frame_range in examples:
            alias = f"{segment.name}_{frame_range.start}{Path(file).suffix}"
            tokens[name].append(
                (f"{alias}={file}[{frame_range.start},{frame_range.stop - 1}]", len(frame_range))
            )
    if continuous:
        if not (background_frame_count := sum(length for _, length in tokens[BACKGROUND])):
            raise OptionError(
                "continuous needs background, but these calls fill their files; leave it out"
            )
        stride = math.ceil(background_frame_count / _MAX_BACKGROUND_FRAMES)
        tokens[BACKGROUND] = tokens[BACKGROUND][::stride]
    return labels, tokens


def _find_background_chunks(segment: Segment, origin: Origin, frame_count: int) -> Iterator[range]:
    """Chunks of the frames that overlap no call, whether training, test or unlabelled."""
    spans = (
        (origin.get_frame_index(call.onset), origin.get_frame_index(call.offset or origin.offset_s))
        for call in segment.recording_calls
    )
    next_frame = 0
    for start, end in [*spans, (frame_count, frame_count)]:
        gap = range(next_frame, min(start, frame_count))
        chunks = (
            gap[i : i + _BACKGROUND_CHUNK_FRAMES]
            for i in range(0, len(gap), _BACKGROUND_CHUNK_FRAMES)
        )
        yield from (chunk for chunk in chunks if len(chunk) > EXTRA_FRAME_COUNT)
        next_frame = max(next_frame, end)
