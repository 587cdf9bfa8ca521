"""The package as a reader installs it: in a clean environment, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import nbformat
import pytest

from tools import plain
from tools.notebooks import ROOT, chapters, read

pytestmark = pytest.mark.release

RUN_NOTEBOOK = """
import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], as_version=4)
nbclient.execute(notebook)
outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
print(sum("✓" in output.get("data", {}).get("text/plain", "") for output in outputs))
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment(folder, *requirements):
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    python = folder / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"
    pins = ["--constraint", ROOT / "requirements.txt"]
    run(python, "-m", "pip", "install", "--quiet", *pins, *requirements, cwd=folder)
    return python


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT / "fkslt", folder / "fkslt")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    run(sys.executable, "-m", "build", "--no-isolation", "--wheel", cwd=folder)
    return next((folder / "dist").glob("*.whl"))


@pytest.fixture(scope="module")
def reader(wheel, tmp_path_factory):
    """A Python with the wheel, its extra for the chapters, and a kernel."""
    folder = tmp_path_factory.mktemp("reader")
    return environment(folder, f"{wheel}[chapters]", "nbclient", "ipykernel")


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_readme_example_prints_what_it_says(origin, wheel, tmp_path):
    python = environment(
        tmp_path, wheel if origin == "wheel" else f"git+{ROOT.as_uri()}"
    )
    readme = (ROOT / "README.md").read_text("utf-8")
    example = re.search(r"```python\n(.*?)```", readme, re.S)[1]
    printed = run(python, "-X", "utf8", "-c", example, cwd=tmp_path)
    assert printed.splitlines() == re.findall(r"^print\(.*  # (.*)", example, re.M)


@pytest.mark.parametrize("path", chapters(), ids=lambda path: path.stem)
def test_a_download_runs_alone_in_an_empty_folder(path, reader, tmp_path):
    # The set-up cell must find the package and leave this address alone.
    download = plain.notebook(read(path), url=(tmp_path / "absent").as_uri())
    nbformat.write(download, tmp_path / path.name)
    passed = run(reader, "-X", "utf8", "-c", RUN_NOTEBOOK, path.name, cwd=tmp_path)
    stored = [output for cell in download.cells for output in cell.get("outputs", [])]
    assert int(passed) == sum("fkslt_check" in o.get("metadata", {}) for o in stored)
