"""The grammar and word network by which HVite decodes."""

from collections.abc import Sequence

from .manifest import BACKGROUND

# Frames overlap, so the likelihood overstates the evidence for each further call.
INSERTION_PENALTY = -40


def format_grammar(names: Sequence[str], continuous: bool) -> str:
    choice = " | ".join(names)
    return (
        f"$call = {choice} ;\n( < $call | {BACKGROUND} > )\n" if continuous else f"( {choice} )\n"
    )


def format_word_network(names: Sequence[str], continuous: bool) -> str:
    """The network that HParse builds from the grammar: parallel words, looped if `continuous`."""
    words = [*names, BACKGROUND] if continuous else names
    nodes = ["!NULL"] * 4 + list(words)
    start, loop_start, loop_end, end = range(4)
    links = [(start, loop_start), (loop_end, end), *[(loop_end, loop_start)] * continuous]
    links += [
        link for word in range(4, len(nodes)) for link in ((loop_start, word), (word, loop_end))
    ]
    lines = ["VERSION=1.0", f"N={len(nodes)} L={len(links)}"]
    lines += [f"I={i} W={word}" for i, word in enumerate(nodes)]
    return "\n".join(
        [*lines, *(f"J={j} S={source} E={target}" for j, (source, target) in enumerate(links)), ""]
    )
