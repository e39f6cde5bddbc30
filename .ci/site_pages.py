"""Gathers the site's pages: the manual, the project's top pages, and the docstrings."""

import inspect
import re
import shutil
from collections.abc import Iterator
from html import escape
from pathlib import Path
from textwrap import dedent

import vocalrs

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "target" / "pages"
PAGES = {
    "README.md": "index.md",
    "CHANGELOG.md": "changelog.md",
    "CONTRIBUTING.md": "contributing.md",
}
HEADINGS = {"Args": "Argument", "Options": "Option", "Attributes": "Attribute", "Raises": "Error"}


def main() -> None:
    shutil.rmtree(SOURCE, ignore_errors=True)
    shutil.copytree(ROOT / "docs", SOURCE)
    pages = {
        name: rewrite_links((ROOT / source).read_text("utf-8")) for source, name in PAGES.items()
    }
    for name, text in (pages | {"api.md": "\n\n".join(generate_reference())}).items():
        (SOURCE / name).write_text(text, "utf-8")


def rewrite_links(text: str) -> str:
    def rewrite_link(match: re.Match) -> str:
        words, target = match.groups()
        page = PAGES.get(target) or (target.startswith("docs/") and target.removeprefix("docs/"))
        return f"[{words}]({page or target})" if page or "://" in target else words

    return re.sub(r"\[([^\]]*)\]\(([^)]+)\)", rewrite_link, text)


def generate_reference() -> Iterator[str]:
    """Options join a docstring on import, so it is read from the function and not the source."""
    yield "# Python reference\n\nTimes are real seconds, and frequencies real Hz."
    public = {name: getattr(vocalrs, name) for name in vocalrs.__all__}
    for is_kind in (inspect.isfunction, inspect.isclass):
        for name, value in public.items():
            if is_kind(value):
                yield from generate_entry("##", name, value)
                for part, member in vars(value).items() if inspect.isclass(value) else ():
                    member = getattr(member, "func", getattr(member, "__func__", member))
                    is_code = inspect.isfunction(member) or isinstance(member, property)
                    if is_code and member.__doc__ and not part.startswith("_"):
                        yield from generate_entry("###", f"{name}.{part}", getattr(value, part))


def generate_entry(level: str, name: str, value: object) -> Iterator[str]:
    yield f"{level} `{name}`"
    if inspect.isroutine(value) and callable(value):
        parameters = inspect.signature(value).parameters.values()
        plain = [x.replace(annotation=x.empty) for x in parameters if x.name != "self"]
        yield f"```python\n{name}{inspect.Signature(plain).format(max_width=88)}\n```"
    for paragraph in (inspect.getdoc(value) or "").split("\n\n"):
        heading, _, body = paragraph.partition(":\n")
        if paragraph.startswith(">>>"):
            yield f"```pycon\n{paragraph}\n```"
        elif heading in HEADINGS:
            items = (
                " ".join(x.split()).split(": ", 1) for x in re.split(r"\n(?=\S)", dedent(body))
            )
            rows = (f"| **{term}** | {escape(meaning, False)} |" for term, meaning in items)
            yield "\n".join([f"| {HEADINGS[heading]} | Meaning |", "|---|---|", *rows])
        else:
            yield f"Returns: {' '.join(body.split())}" if heading == "Returns" else paragraph


if __name__ == "__main__":
    main()
