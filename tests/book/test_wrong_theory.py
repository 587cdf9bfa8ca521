"""The checks can fail: wrong theory and a wrong stored digit are both caught."""

import re
import subprocess
import sys

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError

from tools.notebooks import CHAPTERS, ROOT, execute, read

pytestmark = pytest.mark.release

INFLATE = """
import dataclasses, fractions
from fkslt import {module}

def inflated(*args, exact={module}.{function}, **options):
    answer, factor = exact(*args, **options), fractions.Fraction(5, 4)
    if {field!r}:
        wrong = getattr(answer, {field!r})
        wrong = wrong * (factor if isinstance(wrong, fractions.Fraction) else 1.25)
        return dataclasses.replace(answer, **{{{field!r}: wrong}})
    return answer * 1.25

{module}.{function} = inflated
"""


@pytest.mark.parametrize(
    "module, function, field, chapter",
    [
        ("fisher", "risk_coefficient", "", "07-unlabeled-data"),
        ("fisher", "risk_lower_bound", "", "07-unlabeled-data"),
        ("singular", "learning_coefficient", "value", "12-limit-theorem"),
        ("singular", "singular_fluctuation", "", "12-limit-theorem"),
    ],
)
def test_theory_that_is_a_quarter_too_large_fails(module, function, field, chapter):
    notebook = read(CHAPTERS / f"{chapter}.ipynb")
    patch = INFLATE.format(module=module, function=function, field=field)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(patch))
    with pytest.raises(CellExecutionError) as failure:
        execute(notebook)
    assert failure.value.ename == "AssertionError"


def test_a_changed_digit_fails(tmp_path):
    source = (
        "from fkslt.claims import check_close\ncheck_close('a third', 1 / 3, 1 / 3)"
    )
    kernel = read(CHAPTERS / "07-unlabeled-data.ipynb").metadata
    cells = [nbformat.v4.new_code_cell(source)]
    text = nbformat.writes(
        execute(nbformat.v4.new_notebook(cells=cells, metadata=kernel))
    )

    def nbval(stored):
        (tmp_path / "stored.ipynb").write_text(stored, "utf-8")
        command = [sys.executable, "-m", "pytest", "--nbval", "-c", "pyproject.toml"]
        return subprocess.run(
            [*command, tmp_path / "stored.ipynb"], cwd=ROOT
        ).returncode

    assert nbval(text) == 0
    assert nbval(re.sub(r"0\.3333", "0.3334", text, count=1)) == 1
