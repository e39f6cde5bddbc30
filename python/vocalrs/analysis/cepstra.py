"""`features`: feature vectors for use in the user's own recogniser."""

from typing import Annotated, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from .._base import checks
from .._base.options.common import (
    Boolean,
    Fraction,
    JobsOption,
    get_thread_count,
    make_integer_type,
)
from .._base.options.declaring import (
    Option,
    OptionType,
    document_options,
    resolve_options,
    select_options,
)
from ..audio import Source, load_source, normalise_source
from ..audio.frontend import FrontEnd, Warp
from ..settings import SettingsOption
from .settings.estimator import estimate_source
from .settings.options import EstimateRequest
from .settings.training_settings import get_fixed_settings


class FilterbankOptions(TypedDict, total=False):
    warp: Annotated[
        Warp | None,
        Option(
            "The filters' spacing: the mel curve fitted to the band, HTK's own, or even", "band"
        ),
    ]
    channels: Annotated[
        int | None,
        make_integer_type(2, 1000),
        Option("Filters", unset="up to 26, so that each holds a bin"),
    ]
    cepstra: Annotated[
        int | None,
        make_integer_type(0, 999),
        Option("Cepstra, or 0 for the filters' logs", unset="up to 12"),
    ]
    c0: Annotated[Boolean, Option("Whether to add c0", True)]
    energy: Annotated[Boolean, Option("Whether to add the normalised log energy", False)]
    deltas: Annotated[int | None, make_integer_type(0, 3), Option("Orders of deltas", 2)]
    subtract_mean: Annotated[Boolean, Option("Whether to take each cepstrum's mean off it", False)]
    preemphasis: Annotated[Fraction, Option("HTK's PREEMCOEF", 0.0)]
    remove_offset: Annotated[Boolean, Option("HTK's ZMEANSOURCE", True)]
    power: Annotated[Boolean, Option("HTK's USEPOWER", False)]
    lifter: Annotated[
        float | None, OptionType(checks.check_non_negative), Option("HTK's CEPLIFTER", 22.0)
    ]


class FeatureOptions(FilterbankOptions, SettingsOption, JobsOption): ...


@document_options
def features(
    source: Source, sample_rate: float | None = None, **options: Unpack[FeatureOptions]
) -> NDArray[np.float32]:
    """Cepstra or filterbank energies, a row for each whole frame, as HTK computes them.

    A row is c1 to cN, c0, the energy, and then each order of deltas of all those. The frame, hop
    and band are those of `settings`, or else the estimate for this source.

    Args:
        source: A path, a Call, an Audio, or an array of samples.
        sample_rate: An array's, in Hz.

    >>> import vocalrs
    >>> speech = vocalrs.Settings(frame_length=0.025, hop=0.010, n_states=3)
    >>> vocalrs.features(vocalrs.examples.bird_trill(), settings=speech).shape
    (43, 39)
    """
    validated = resolve_options(FeatureOptions, options)
    request, thread_count = EstimateRequest.from_options(validated), get_thread_count(validated)
    audio, _ = load_source(normalise_source(source, request), sample_rate)
    settings = (
        get_fixed_settings(request)
        or estimate_source(request, source, thread_count, sample_rate).settings
    )
    front_end = FrontEnd.from_settings(
        settings, audio.sample_rate, **select_options(FilterbankOptions, validated)
    )
    return front_end.compute_features(audio.samples, thread_count)
