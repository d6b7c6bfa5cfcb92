"""marginlab reproduce PAPER"""

import argparse

from marginlab.commands.run_options import add_run_options, deliver, run_options
from marginlab.experiments.papers import PAPERS
from marginlab.experiments.reproduction import BUDGETS, reproduce


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paper", choices=PAPERS, metavar="PAPER", help=", ".join(PAPERS))
    parser.add_argument(
        "--budget",
        choices=BUDGETS,
        default="quick",
        help="quick (the default) takes minutes; full searches whole grids and can take days",
    )
    for option, what in [("--only", "experiment"), ("--dataset", "data set")]:
        parser.add_argument(
            option, action="append", default=[], metavar="NAME", help=f"this {what} (repeatable)"
        )
    parser.add_argument("--data-dir", metavar="FOLDER", help="where to look for the data sets")
    parser.add_argument(
        "--no-download", dest="download", action="store_false", help="never ask OpenML for a set"
    )
    add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    result = reproduce(
        args.paper,
        budget=args.budget,
        only=args.only,
        datasets=args.dataset,
        data_dir=args.data_dir,
        download=args.download,
        **run_options(args),
    )
    return deliver(result, args)
