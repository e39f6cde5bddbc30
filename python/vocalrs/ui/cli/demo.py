"""`vocalrs demo`."""

from pathlib import Path
from textwrap import indent

import click

import vocalrs
from vocalrs.examples import bat_sweep, bird_trill, elephant_rumble, finch_song
from vocalrs.ui.tutorial_data import write_tutorial_data

from . import flags

_SONG_COUNT = 6
_EXAMPLE_COUNT = 5


@click.command("demo")
@flags.add_output_flag("The folder.", default="vocalrs-demo")
@click.option("--tutorials", is_flag=True, help="Write the tutorials' recordings instead.")
def run_demo(output: Path, tutorials: bool) -> None:
    """Try estimate, search and discover on synthetic calls, and draw the results."""
    if tutorials:
        write_tutorial_data(output)
        click.echo(f"The tutorials' recordings are in {output.resolve()}")
        return
    click.echo("1. estimate reads the settings off one call\n")
    for synthesise in (bird_trill, elephant_rumble, bat_sweep):
        recording = output / f"{synthesise.__name__}.wav"
        synthesise().save(recording)
        estimate = vocalrs.estimate(recording)
        estimate.plot(recording.with_suffix(".png"))
        click.echo(f"{recording}\n{indent(str(estimate), '  ')}")
        click.echo(f"  picture       {recording.with_suffix('.png')}\n")
    songs, trills = _write_songs(output / "songs")
    _demonstrate_search(output, songs, trills)
    click.echo("3. discover sorts calls into types, with no labels\n")
    types = vocalrs.discover(songs, output=output / "types.csv", progress=False)
    types.plot(output / "types.png")
    click.echo(f"{indent(str(types), '  ')}\n  picture: {output / 'types.png'}\n")
    click.echo(f"The calls, tables and pictures are in {output.resolve()}")


def _write_songs(directory: Path) -> tuple[list[Path], list[vocalrs.Call]]:
    """Return the paths of the songs, and their trills."""
    songs, trills = [directory / f"song{i + 1}.wav" for i in range(_SONG_COUNT)], []
    for seed, path in enumerate(songs):
        audio, syllables = finch_song(seed)
        audio.save(path)
        trills += [
            vocalrs.Call(path, *syllable) for syllable in syllables if syllable[2] == "trill"
        ]
    return songs, trills


def _demonstrate_search(output: Path, songs: list[Path], trills: list[vocalrs.Call]) -> None:
    click.echo("2. search finds more calls like five examples\n")
    vocalrs.save_calls(trills[:_EXAMPLE_COUNT], examples := output / "examples.csv")
    hits = vocalrs.search(examples, songs, output=output / "hits.csv", progress=False)
    scores = vocalrs.compare(trills, hits)
    click.echo(
        f"  Given the trills in {examples}, it found {len(scores.pairs)} of the {len(trills)}"
        f" in {len(songs)} songs,\n  and {len(scores.extra)} other sounds. The hits are in"
        f" {output / 'hits.csv'}\n"
    )
