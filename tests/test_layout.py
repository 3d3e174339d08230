"""A package imports only from those below it, and the heavy libraries each have one home."""

import ast
import re
import subprocess
import sys
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import metabostat as ms

PACKAGE = Path(ms.__file__).parent
LAYERS = [
    *("cli", "report", "workflows", "datasets", "biology", "resampling", "arms", "models", "featurewise", "preprocess"),
    *("io", "r", "design", "kernels", "core"),
]


def modules_of(folder):
    """The parsed files of a package, by their dotted names."""
    found = {}
    for path in folder.rglob("*.py"):
        name = ".".join(path.relative_to(folder.parent).with_suffix("").parts)
        found[name] = ast.parse(path.read_text("utf-8"))
    return found


def imported_by(module, tree):
    """The dotted names that a module imports anywhere: also in a function, or under TYPE_CHECKING."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{source}.{alias.name}" for alias in node.names)


def import_cycle(modules):
    """Some modules that import each other, or None."""
    known = {name.removesuffix(".__init__") for name in modules}
    graph = {}
    for module, tree in modules.items():
        sources = {name if name in known else name.rpartition(".")[0] for name in imported_by(module, tree)}
        graph[module.removesuffix(".__init__")] = sources & known
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


IMPORTS = {module: set(imported_by(module, tree)) for module, tree in modules_of(PACKAGE).items()}


def imports(package):
    return {name for module, names in IMPORTS.items() if module.split(".")[1] == package for name in names}


def test_every_package_has_its_layer():
    assert {module.split(".")[1] for module in IMPORTS} == {*LAYERS, "__init__", "__main__", "from_r"}


@pytest.mark.parametrize("package", LAYERS)
def test_data_flows_one_way(package):
    used = {name.split(".")[1] for name in imports(package) if name.startswith("metabostat.")}
    assert not used & set(LAYERS[: LAYERS.index(package)])


@pytest.mark.parametrize(("library", "home"), [("rpy2", "r"), ("joblib", "resampling"), ("matplotlib", "report")])
def test_a_library_has_one_user(library, home):
    assert [package for package in LAYERS if any(name.split(".")[0] == library for name in imports(package))] == [home]


def test_kernels_know_nothing_of_pandas():
    assert not any(name.startswith("pandas") for name in imports("kernels"))


@pytest.mark.parametrize("name", ms.__all__)
def test_every_public_name_loads_and_is_documented(name):
    assert getattr(ms, name).__doc__


def test_no_modules_import_each_other():
    assert import_cycle(modules_of(PACKAGE)) is None


@pytest.mark.parametrize(
    ("back", "is_cycle"),
    [
        ("import os", False),
        ("import own.part.a", True),
        ("from . import a", True),
        ("from own.part import name", True),
        ("if TYPE_CHECKING:\n    from own.part.a import name", True),
        ("def late():\n    from .a import name", True),
    ],
)
def test_a_hidden_cycle_is_found(tmp_path, back, is_cycle):
    part = tmp_path / "own" / "part"
    part.mkdir(parents=True)
    for name, code in {
        "__init__": "from own.part.a import name",
        "a": "from own.part.b import name",
        "b": back,
    }.items():
        (part / f"{name}.py").write_text(code)
    assert (import_cycle(modules_of(part.parent)) is not None) == is_cycle


def test_a_type_checker_sees_the_api(tmp_path):
    program = "import metabostat as ms\nms.compare_metods()\nms.compare_methods(ms.read('x'), grup=2)"
    (tmp_path / "program.py").write_text(program)
    command = [sys.executable, "-m", "mypy", str(tmp_path / "program.py")]
    found = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True, check=False).stdout
    assert 'Module has no attribute "compare_metods"' in found
    assert 'Unexpected keyword argument "grup"' in found


def test_no_two_classes_share_a_name():
    trees = modules_of(PACKAGE).values()
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_architecture_page_names_files_that_exist():
    page = (PACKAGE.parent / "docs" / "architecture.md").read_text("utf-8")
    paths = re.findall(r"`(\w+/[\w/]*\.py)`", page)
    assert len(paths) > 40
    assert [path for path in paths if not (PACKAGE / path).exists() and not (PACKAGE.parent / path).exists()] == []
