"""Imports point one way, so that agreement of theory and simulation is evidence."""

import ast
import importlib.util
from pathlib import Path

import pytest

import fkslt

ROOT = Path(fkslt.__file__).parent.parent
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path
    for path in (ROOT / "fkslt").rglob("*.py")
}


def imports(module):
    """The package's modules that one of them names; a package stands for its whole."""
    for node in ast.walk(ast.parse(SOURCES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(relative, module.rpartition(".")[0])
            inner = (f"{base}.{alias.name}" for alias in node.names)
            names = [n if {n, f"{n}.__init__"} & set(SOURCES) else base for n in inner]
        else:
            continue
        yield from SOURCES.keys() & {*names, *(f"{name}.__init__" for name in names)}


def reach(*modules):
    seen, waiting = set(), set(modules)
    while waiting:
        seen.add(module := waiting.pop())
        waiting |= set(imports(module)) - seen
    return seen


def inside(package):
    return {name for name in SOURCES if name.startswith(f"fkslt.{package}.")}


@pytest.mark.parametrize(
    "package, engine, theory",
    [
        ("fisher", "_newton", ["_risk", "_information", "_realizability"]),
        ("singular", "_quadrature", ["_charts", "_coefficient", "_fluctuation"]),
    ],
)
def test_theory_and_simulation_do_not_import_each_other(package, engine, theory):
    simulation = f"fkslt.{package}._simulation"
    theory = {f"fkslt.{package}.{name}" for name in theory}
    assert f"fkslt.{package}.{engine}" in reach(simulation)
    assert not reach(simulation) & (theory | {"fkslt.mestimation"})
    assert simulation not in reach(*theory)


def test_the_two_parts_meet_only_in_the_shared_modules():
    fisher, singular = inside("fisher"), inside("singular")
    assert not reach(*fisher) & singular
    assert not reach(*singular) & fisher
    assert not reach(*SOURCES.keys() - fisher - singular) & (fisher | singular)
