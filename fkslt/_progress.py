"""A progress bar for long runs that leaves nothing behind."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

_DELAY = 2.0  # seconds; quicker runs show nothing


class _NotebookLine:
    """A stream that rewrites one display in place. Written blank, it holds no data."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self.handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import DisplayHandle

        bundle = {"text/plain": text.strip()} if text.strip() else {}
        if self.handle is not None:
            self.handle.update(bundle, raw=True)
        elif bundle:
            self.handle = DisplayHandle()
            self.handle.display(bundle, raw=True)

    def flush(self) -> None:
        pass


def kernel() -> Any:
    """The running Jupyter kernel, or None."""
    ipython = sys.modules.get("IPython")
    return getattr(ipython.get_ipython(), "kernel", None) if ipython else None


def _someone_is_watching() -> bool:
    if os.environ.get("FKSLT_PROGRESS") == "0":
        return False
    if kernel() is not None:
        # Front ends accept input; nbval, nbclient and other batch runners do not.
        return bool(kernel().get_parent().get("content", {}).get("allow_stdin"))
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar of ``total`` replications."""
    if not _someone_is_watching():
        yield lambda done: None
        return
    stream = sys.stderr if kernel() is None else _NotebookLine()
    with tqdm(total=total, file=stream, delay=_DELAY, leave=False, unit="rep") as bar:
        yield bar.update
