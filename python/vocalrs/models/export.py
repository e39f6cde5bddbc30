"""Exporting a diagonal-covariance HMM as files that HVite can decode."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .. import htk
from .._base.files import atomic_directory, write_text
from .._base.options.configs import BatchConfig
from .._base.paths import format_relative_path
from .._base.spreadsheet import format_csv_line
from ..batch.tasks import collect_results
from ..calls import Call
from ..errors import FileError, OptionError
from ..htk.grammar import format_word_network
from ..htk.names import assign_safe_names
from ..htk.parameters import NOMINAL_PERIOD
from .classifier.classifier import Classifier
from .classifier.scorers import FrameScorer

HVITE_COMMAND = "HVite -H hmmdefs -S test.scp -l '*' -i rec.mlf -w wdnet dict hmmlist"


def export_htk_model(
    output_directory: Path,
    classifier: Classifier,
    labels: Sequence[str],
    calls: Sequence[Call],
    config: BatchConfig,
) -> None:
    """Write the models, a grammar, and the features and reference labels of `calls`.

    `output_directory` must be absent or empty.
    """
    scorer, *other_scorers = classifier.scorers.values()
    if (
        other_scorers
        or not isinstance(scorer, FrameScorer)
        or scorer.models.covariance != "diagonal"
    ):
        raise OptionError(
            "HTK takes only a plain model; train one with covariance='diagonal' (--covariance)"
        )
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise FileError(f"{output_directory} exists; name a new directory")
    with suppress(OSError):
        output_directory.rmdir()
    htk_names = assign_safe_names(labels)
    model_names = [htk_names[label] for label in labels]
    stems = [f"c{i:06}" for i in range(1, len(calls) + 1)]

    with atomic_directory(output_directory, Path.replace) as temporary_directory:

        def write_features(i: int, thread_count: int) -> None:
            (features,) = classifier.features.extract_from_calls([calls[i]], thread_count)
            frames = features.values[scorer.feature][0]
            htk.write_parameters(
                temporary_directory / "feat" / f"{stems[i]}.usr",
                htk.Parameters(frames, NOMINAL_PERIOD),
            )

        collect_results(write_features, range(len(calls)), config.jobs, config.progress)
        htk.write_models(temporary_directory / "hmmdefs", scorer.models.to_htk(model_names))
        pairs = list(zip(stems, calls, strict=True))
        reference_labels = {
            f"*/{stem}.lab": [[htk.Label(htk_names[call.label])]]
            for stem, call in pairs
            if call.label in htk_names and call.is_truth
        }
        htk.write_labels(temporary_directory / "ref.mlf", reference_labels)
        call_rows = [
            (
                stem,
                format_relative_path(call.file, temporary_directory),
                call.onset,
                call.offset,
                call.label,
            )
            for stem, call in pairs
        ]
        text_files = {
            "hmmlist": [f"{name}\n" for name in model_names],
            "dict": [f"{name} {name}\n" for name in sorted(model_names)],
            "wdnet": [format_word_network(model_names, False)],
            "test.scp": [f"feat/{stem}.usr\n" for stem in stems],
            "names.csv": list(
                map(
                    format_csv_line, [("htk_name", "label"), *zip(model_names, labels, strict=True)]
                )
            ),
            "calls.csv": list(
                map(
                    format_csv_line,
                    [("htk_file", "file", "onset_s", "offset_s", "label"), *call_rows],
                )
            ),
            "README.txt": [f"In this folder, run:\n\n    {HVITE_COMMAND}\n"],
        }
        for name, lines in text_files.items():
            write_text(temporary_directory / name, "".join(lines))
