"""Checks the import graphs against the layer tables of CONTRIBUTING.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import vocalrs

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "python" / "vocalrs"
CRATE = ROOT / "rust" / "src"
MAX_PACKAGE_COUNT = 14


def find_python_imports(path):
    """Includes the imports inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("vocalrs")):
            start = path.parents[node.level - 1] if node.level else PACKAGE.parent
            base = start.joinpath(*(node.module or "").split("."))
            for alias in node.names:
                stems = (base / alias.name, base)
                files = [f for x in stems for f in (x.with_suffix(".py"), x / "__init__.py")]
                yield next((file for file in files if file.is_file()), None)


def expand_use_tree(tree):
    """Expands `a::{b, c::{d, e}}` to `a::b`, `a::c::d` and `a::c::e`."""
    innermost = re.compile(r"([\w:]*)\{([^{}]*)\}")
    tree = re.sub(r"\s+as\s+\w+|\s", "", tree)
    while match := innermost.search(tree):
        paths = ",".join(match[1] + item for item in match[2].split(",") if item)
        tree = tree[: match.start()] + paths + tree[match.end() :]
    return tree.split(",")


def resolve_rust_path(module, path):
    """Returns the deepest file that `path` names from `module`, or None for another crate."""
    segments = path.split("::")
    if segments[0] not in ("crate", "super", "self") and not find_rust_file([*module, segments[0]]):
        return None
    target = list(module)
    for segment in segments:
        if segment == "crate":
            target = []
        elif segment == "super":
            target = target[:-1]
        elif segment != "self":
            if not find_rust_file([*target, segment]):
                break
            target.append(segment)
    return find_rust_file(target)


def find_rust_file(module):
    stem = CRATE.joinpath(*module)
    files = (stem / "mod.rs", stem.with_suffix(".rs")) if module else (CRATE / "lib.rs",)
    return next((file for file in files if file.is_file()), None)


def find_rust_imports(path):
    """Includes `use` declarations and inline `crate::` or `super::` paths, but not unit tests."""
    module = [x for x in path.relative_to(CRATE).with_suffix("").parts if x not in ("mod", "lib")]
    source = re.sub(r"//.*", "", path.read_text())
    source = re.sub(r"(?s)#\[cfg\(test\)\]\nmod \w+ \{.*?\n\}", "", source)
    # In an inline module, the first `super` is the enclosing file.
    source = re.sub(r"(?sm)^mod \w+ \{.*?\n\}", lambda x: x[0].replace("super::", "self::"), source)
    paths = [x for tree in re.findall(r"\buse ([^;]+);", source) for x in expand_use_tree(tree)]
    paths += re.findall(r"\b(?:crate|super)(?:::\w+)+", re.sub(r"\buse [^;]+;", "", source))
    return {resolve_rust_path(module, x) for x in paths} - {None, path}


def build_python_graph():
    return {path: set(find_python_imports(path)) - {None} for path in PACKAGE.rglob("*.py")}


def build_rust_graph():
    return {x: find_rust_imports(x) for x in CRATE.rglob("*.rs") if x.name != "tests.rs"}


LANGUAGES = {"Python": (PACKAGE, build_python_graph), "Rust": (CRATE, build_rust_graph)}


def read_layer_order(language):
    """Returns the entries of the language's layer table, from the highest layer to the lowest."""
    page = (ROOT / "CONTRIBUTING.md").read_text()
    table = page.split(f"| {language} |")[1].split("\n\n")[0]
    first_column = " ".join(re.findall(r"(?m)^\|([^|]*)\|", table))
    return re.findall(r"`(\w+)", first_column)


def test_expand_use_tree_flattens_nested_groups():
    assert expand_use_tree("a::{b as x, c::{self, d},\n}") == ["a::b", "a::c::self", "a::c::d"]


@pytest.mark.slow
def test_import_graphs_contain_known_edges():
    assert PACKAGE / "errors.py" in build_python_graph()[PACKAGE / "calls.py"]
    assert CRATE / "hmm/mod.rs" not in build_rust_graph()[CRATE / "error.rs"]
    assert CRATE / "error.rs" in build_rust_graph()[CRATE / "runtime/workers.rs"]


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
def test_files_have_no_import_cycle(language):
    graph = LANGUAGES[language][1]()
    assert set(TopologicalSorter(graph).static_order()) == graph.keys()


@pytest.mark.slow
@pytest.mark.parametrize("language", LANGUAGES)
def test_entries_import_only_from_lower_layers(language):
    root, build_graph = LANGUAGES[language]
    graph = build_graph()
    entries = {path: Path(path.relative_to(root).parts[0]).stem for path in graph}
    ranks = {entry: index for index, entry in enumerate(read_layer_order(language))}
    assert set(entries.values()) - {"__init__", "__main__", "lib"} == ranks.keys()
    upward_imports = [
        (path, target)
        for path, targets in graph.items()
        for target in targets
        if ranks.get(entries[target], len(ranks)) < ranks.get(entries[path], 0)
    ]
    assert upward_imports == []


def test_packages_are_few_and_shadow_no_public_name():
    packages = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert len(packages) <= MAX_PACKAGE_COUNT
    assert not [x for x in packages & set(vocalrs.__all__) if callable(getattr(vocalrs, x))]


def test_tests_import_neither_benchmarks_nor_other_tests():
    test_files = list((ROOT / "tests").rglob("*.py"))
    forbidden = {"benches", "conftest"} | {x.stem for x in (ROOT / "benches").glob("*.py")}
    forbidden |= {x.stem for x in test_files if x.stem.startswith("test_")}
    pattern = re.compile(r"(?m)^\s*(?:from|import) (\w+)")
    imports = {(x.name, name) for x in test_files for name in pattern.findall(x.read_text())}
    assert [x for x in imports if x[1] in forbidden] == []
