"""A package imports only from those below it, and the heavy libraries each have one home."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import metabostat as ms

PACKAGE = Path(ms.__file__).parent
LAYERS = [
    *("cli", "report", "workflows", "datasets", "biology", "resampling", "arms", "models", "featurewise", "preprocess"),
    *("io", "r", "design", "kernels", "core"),
]


def imports(package):
    """The dotted names that a package imports, anywhere in its files."""
    found = set()
    for path in (PACKAGE / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                found |= {f"{node.module}.{alias.name}" for alias in node.names}
    return found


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
    modules = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
    graph = {}
    for module, path in modules.items():
        at_run_time = [part for part in ast.parse(path.read_text()).body if not isinstance(part, ast.If)]
        sources = [node for part in at_run_time for node in ast.walk(part) if isinstance(node, ast.ImportFrom)]
        named = {
            name for node in sources for alias in node.names for name in (node.module, f"{node.module}.{alias.name}")
        }
        graph[module] = named & modules.keys()
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules)


def test_a_type_checker_sees_the_api(tmp_path):
    program = "import metabostat as ms\nms.compare_metods()\nms.compare_methods(ms.read('x'), grup=2)"
    (tmp_path / "program.py").write_text(program)
    command = [sys.executable, "-m", "mypy", str(tmp_path / "program.py")]
    found = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True, check=False).stdout
    assert 'Module has no attribute "compare_metods"' in found
    assert 'Unexpected keyword argument "grup"' in found
