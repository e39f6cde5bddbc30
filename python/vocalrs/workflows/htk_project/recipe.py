"""The files that tell HTK what to do: the script and the README."""

from importlib.resources import files

from ...htk.grammar import INSERTION_PENALTY
from ...htk.manifest import BACKGROUND

# The number of mixture components doubles only while each keeps this many frames of its state.
_MIN_FRAMES_PER_COMPONENT = 60
_MAX_COMPONENTS = 4
_MAX_BACKGROUND_COMPONENTS = 16
# Variance estimates from fewer examples than this are unreliable, so they get the higher floor.
_MIN_RELIABLE_EXAMPLE_COUNT = 20
_HIGH_VARIANCE_FLOOR = 0.3
_LOW_VARIANCE_FLOOR = 0.1


def select_component_count(name: str, frame_count: int, state_count: int) -> int:
    """The number of mixture components per state for the model `name`: a power of two from 2."""
    max_count = _MAX_BACKGROUND_COMPONENTS if name == BACKGROUND else _MAX_COMPONENTS
    count = 2
    while count < max_count and frame_count >= 2 * count * _MIN_FRAMES_PER_COMPONENT * state_count:
        count *= 2
    return count


def _list_mixture_sizes(component_counts: dict[str, int]) -> list[int]:
    return [2**i for i in range(1, max(component_counts.values()).bit_length())]


def format_mixture_files(component_counts: dict[str, int]) -> dict[str, str]:
    """For each doubling of the components, its HHEd script and its list of models, by path."""
    texts = {}
    for size in _list_mixture_sizes(component_counts):
        texts[f"mix/{size}.hed"] = f"MU {size} {{*.state[2-1999].mix}}\n"
        texts[f"mix/{size}.list"] = "".join(
            f"{name}\n" for name, n in component_counts.items() if n >= size
        )
    return texts


def format_script(
    component_counts: dict[str, int], median_example_count: float, continuous: bool
) -> str:
    values = {
        "@SIZES@": " ".join(map(str, _list_mixture_sizes(component_counts))),
        "@FLOOR@": str(
            _LOW_VARIANCE_FLOOR
            if median_example_count >= _MIN_RELIABLE_EXAMPLE_COUNT
            else _HIGH_VARIANCE_FLOOR
        ),
        "@PENALTY@": str(INSERTION_PENALTY if continuous else 0),
    }
    text = files(__package__).joinpath("run.sh").read_text()
    for marker, value in values.items():
        text = text.replace(marker, value)
    return text


def format_readme(summary: str) -> str:
    text = files(__package__).joinpath("README.txt").read_text()
    return text.replace("@SUMMARY@", summary)
