"""The commands behind the Makefile: ``python -m tools --help``."""

import argparse
import os

from tools import course, pdf, site
from tools.notebooks import CHAPTERS, chapters, execute_all, save_headline


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools")
    commands = parser.add_subparsers(dest="command", required=True)
    book = commands.add_parser("book", help="re-execute the chapters, build the site")
    book.add_argument("--stored", action="store_true", help="use the stored outputs")
    commands.add_parser("course", help="derive course notebooks and slides")
    commands.add_parser("pdf", help="typeset the book from the stored outputs")
    refresh = commands.add_parser("notebooks", help="refresh the stored outputs")
    verify = commands.add_parser("verify", help="rerun the checks, storing nothing")
    verify.add_argument("--seed", help="another seed for every experiment")
    verify.add_argument("--scale", help="a multiple of every number of replications")
    for command in (refresh, verify):
        command.add_argument("only", nargs="*", help="parts of chapters' file names")
    options = parser.parse_args()

    if options.command == "book":
        print(f"The site is in {site.build(execute=not options.stored)}")
    elif options.command == "course":
        print(f"The course is in {course.build()}")
    elif options.command == "pdf":
        print(f"The book is in {pdf.build()}")
    else:
        parts = options.only or [""]
        paths = [p for p in chapters() if any(part in p.name for part in parts)]
        if not paths:
            parser.error(f"no chapter's file name contains any of {options.only}")
        for switch in ("seed", "scale"):
            variable = f"FKSLT_{switch.upper()}"
            if options.command == "notebooks":
                os.environ.pop(variable, None)  # stored outputs are the default run's
            elif getattr(options, switch) is not None:
                os.environ[variable] = getattr(options, switch)
        if options.command == "notebooks":
            execute_all(paths, CHAPTERS)
            save_headline()
        else:
            execute_all(paths, None)


if __name__ == "__main__":
    main()
