"""One self-contained slide deck for each lecture of the teaching guide.

A deck is the lecture's objectives followed by the statements, figures, checks,
questions and summaries of its readings, in the order of the book.
"""

import html
import re
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode

from fkslt.claims import RECORD
from tools import markup, plain
from tools.notebooks import CHAPTERS, chapters, read, records

TEMPLATE = Path(__file__).with_name("slides.html")
MATHJAX = "sphinx-mathjax-offline/static/mathjax/tex-svg-full.js"
LECTURE = re.compile(r"^### ((?:Short l|L)ecture \w+): (.*)\n((?s:.*?))(?=^#|\Z)", re.M)
CHECKS_PER_SLIDE = 4


def _maths(tex: str, options: dict[str, bool]) -> str:
    form = r"\[{}\]" if options["display_mode"] else r"\({}\)"
    return form.format(html.escape(tex))


_MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin, renderer=_maths)


def _html(text: str) -> str:
    return _MARKDOWN.render(plain.markdown(text))


def _slide(title: str, body: str, kind: str = "") -> str:
    heading = _MARKDOWN.renderInline(plain.markdown(title))
    return f'<section class="{kind}"><h2>{heading}</h2><div>{body}</div></section>'


def _chapter(notebook: NotebookNode) -> Iterator[str]:
    section, checked = "", {""}
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            if heading := re.search(r"^(#+) (.*)\n*((?s:.*))", cell.source, re.M):
                section = heading[2]
                if section == "Exercises":
                    return
                if heading[1] == "#":
                    yield _slide(section, _html(heading[3].split("\n\n")[0]), "title")
                elif section == "Summary":
                    yield _slide(section, _html(heading[3]))
            for d in markup.directives(cell.source):
                if d.kind.startswith("prf:"):
                    yield _slide(plain.heading(d), _html(d.body))
                elif "dropdown" in d.options.get("class", ""):
                    body = f"<details><summary>Show</summary>{_html(d.body)}</details>"
                    yield _slide(plain.heading(d), body)
        elif about := markup.figure(cell):
            data = cell.outputs[0].data
            picture = data.get("text/html") or (
                f'<img src="data:image/png;base64,{data["image/png"]}" '
                f'alt="{html.escape(about["alt"])}">'
            )
            yield _slide(section, picture + _html(plain.caption(about)), "figure")
        else:
            results = {record["result"] for record in records(cell)}
            if results - checked:  # the first evidence for each result is enough
                checked |= results
                outputs = [o for o in cell.outputs if RECORD in o.get("metadata", {})]
                cards = [output.data["text/html"] for output in outputs]
                yield _slide(section, "".join(cards[:CHECKS_PER_SLIDE]))


def _field(lecture: str, name: str) -> str:
    match = re.search(rf"^{name}\n: ((?s:.*?))(?=\n\n\S|\Z)", lecture, re.M)
    if match is None:
        raise ValueError(f"A lecture in the teaching guide has no {name!r}:\n{lecture}")
    return match[1].replace("\n  ", "\n")


def decks() -> dict[str, str]:
    """The HTML of each deck, by file name."""
    notebooks = {}
    for path in chapters():
        notebook = read(path)
        label = next(markup.TARGET.finditer(notebook.cells[0].source))["label"]
        notebooks[label] = notebook
    mathjax = Path(str(distribution("sphinx-mathjax-offline").locate_file(MATHJAX)))
    page = TEMPLATE.read_text("utf-8").replace(
        "/*MATHJAX*/", mathjax.read_text("utf-8")
    )
    found = {}
    guide = (CHAPTERS / "teaching.md").read_text("utf-8")
    for name, topic, lecture in LECTURE.findall(guide):
        title = f"{name}: {topic}"
        slides = [_slide(title, _html(_field(lecture, "Objectives")), "title")]
        for label in re.findall(r"ch-[\w-]+", _field(lecture, "Reading")):
            slides += _chapter(notebooks[label])
        slides += [_slide("Misconceptions", _html(_field(lecture, "Misconceptions")))]
        deck = page.replace("<!--TITLE-->", html.escape(title))
        deck = deck.replace("<!--SLIDES-->", "\n".join(slides))
        found[name.lower().replace(" ", "-")] = deck
    return found
