"""The commands' options and help. This needs none of the extras."""

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from skquant import __version__

_WORKFLOW = """\
examples:
  skquant demo
  skquant sample posts.csv -n 1000 --by platform -o to_label.csv
  (fill in the sheet's label column)
  skquant estimate posts.csv --calibration to_label.csv --by platform --report report.html

exit codes: 0 done, 1 a problem with a file or its contents, 2 a mistake in the options"""

_SAMPLE_EXAMPLES = """\
examples:
  skquant sample posts.csv -n 1000 -o to_label.csv
  skquant sample 'exports/*.csv.gz' -n 1500 --score toxicity --by platform \\
      --date posted --period week --raters 3 -o to_label.xlsx"""

_ESTIMATE_EXAMPLES = """\
examples:
  weekly shares on each platform, from a sheet that 'skquant sample' drew from the same file:
    skquant estimate posts.csv --calibration to_label.csv --by platform \\
        --date posted --period week -o weekly.csv --report report.html
  the share of views in later data:
    skquant estimate june.parquet --calibration to_label.csv --base may.parquet --weight views
  labels of your own, from several raters:
    skquant estimate new.csv --calibration gold.csv --base old.csv --label 'rater*'"""


def _whole_number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high:,}")
        return int(text)

    return parse


def make_parser() -> ArgumentParser:
    style: dict[str, Any] = {"formatter_class": RawDescriptionHelpFormatter}
    parser = ArgumentParser(
        "skquant",
        description="Each class's true share, from a classifier's scores and a few labels.",
        epilog=_WORKFLOW,
        **style,
    )
    parser.add_argument("--version", action="version", version=f"skquant {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, summary: str, examples: str) -> ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=f"{summary.capitalize()}.", epilog=examples, **style
        )

    demo = command("demo", "run everything on simulated data", "example:\n  skquant demo -o try")
    demo.add_argument(
        *("-o", "--output"),
        type=Path,
        default=Path("skquant-demo"),
        metavar="FOLDER",
        help="where to put the files (default: skquant-demo)",
    )
    sample = command("sample", "choose the items to label", _SAMPLE_EXAMPLES)
    _add_sample_options(sample.add_argument)
    estimate = command("estimate", "estimate shares, with intervals", _ESTIMATE_EXAMPLES)
    _add_estimate_options(estimate.add_argument)
    for each in (sample, estimate):
        _add_column_options(each.add_argument_group("columns").add_argument)
    for each in (demo, sample, estimate):
        each.add_argument(
            "--seed",
            type=_whole_number(0, 2**63 - 1),
            default=0,
            metavar="N",
            help="the same seed gives the same files (default: 0)",
        )
    return parser


def _add_sample_options(add: Callable[..., Any]) -> None:
    add("base", nargs="+", metavar="BASE", help="files or patterns of scored items")
    add("-n", type=_whole_number(2, 1_000_000), required=True, help="how many items to choose")
    add(
        *("-o", "--output"),
        type=Path,
        required=True,
        metavar="SHEET",
        help="the sheet to write: .csv, .tsv or .xlsx",
    )
    add(
        "--raters",
        type=_whole_number(1, 100),
        default=1,
        metavar="N",
        help="how many label columns to add (default: 1)",
    )


def _add_estimate_options(add: Callable[..., Any]) -> None:
    add("target", nargs="+", metavar="TARGET", help="files or patterns of scored items")
    add("--calibration", required=True, metavar="LABELED", help="the file with the labels")
    add(
        "--base",
        action="append",
        default=[],
        help="the file or pattern that the labeled items were chosen from; may be repeated",
    )
    add(
        "--label",
        action="append",
        default=[],
        metavar="COL",
        help="the label column (default: label); repeat it for the majority of several raters",
    )
    add("--positive", metavar="CLASS", help="of two named classes, the one that scores high")
    add(
        "--assume",
        choices=("curve", "densities", "learned"),
        help="what stays the same between groups: what a score means (curve), the scores that "
        "each class gets (densities), or whatever the labels show (learned). Default: learned "
        "if the labels span enough groups, and otherwise both of the others",
    )
    add(
        *("-o", "--output"),
        type=Path,
        metavar="FILE",
        help="write the results: .csv, .tsv, .xlsx, .json, .jsonl or .parquet",
    )
    add("--report", type=Path, metavar="FILE", help="write a self-contained .html report")


def _add_column_options(add: Callable[..., Any]) -> None:
    several: dict[str, Any] = {"action": "append", "default": [], "metavar": "COL"}
    add(
        "--score",
        help="the score column (default: score, or else score_*); with more than two classes, "
        "one for each class, or a pattern such as 'p_*'",
        **several,
    )
    add("--by", help="a column of groups, such as platforms; may be repeated", **several)
    add("--date", metavar="COL", help="a column of dates, to group into periods")
    add(
        "--period",
        choices=("day", "week", "month"),
        help="the length of a period (default: week, from Monday)",
    )
    add("--date-format", metavar="FORMAT", help="how dates are written, such as %%d/%%m/%%Y")
    add("--weight", metavar="COL", help="each item's exposure, such as views")
    add(
        "--skip-unreadable",
        action="store_true",
        help="count and leave out rows with an unreadable score, date or weight",
    )
