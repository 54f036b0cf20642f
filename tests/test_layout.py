"""Data flows one way, so no module imports itself by way of others, even inside a function."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import duckipw

PACKAGE = Path(duckipw.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_by(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            for name in node.names:
                yield inner if (inner := f"{node.module}.{name.name}") in MODULES else node.module
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def test_there_are_no_import_circles():
    graph = {module: set(imported_by(module)) & MODULES.keys() for module in MODULES}
    order = list(TopologicalSorter(graph).static_order())  # raises CycleError, which lists the circle
    assert order.index("duckipw.solver.newton") < order.index("duckipw.fitting.stages")
