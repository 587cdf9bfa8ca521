"""The book's own Sphinx extension."""

from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

from tools import results

RESULTS = "% The index is generated here."


def fill_results_index(app: Sphinx, docname: str, source: list[str]) -> None:
    if RESULTS in source[0]:
        index = results.index(Path(app.srcdir) / "chapters")
        source[0] = source[0].replace(RESULTS, index)


def mend_page(
    app: Sphinx, page: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    """Work round two faults of the extensions that Jupyter Book loads."""
    # Thebe's unused script is included twice, which throws an error on every page.
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes}"
    ]
    if "body" in context:  # the bibliography is marked as a list that has no items
        context["body"] = context["body"].replace('"doc-biblioentry"', '"listitem"')


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("html-page-context", mend_page)
    app.connect("source-read", fill_results_index)
    return {"parallel_read_safe": True}
