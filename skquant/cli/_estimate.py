"""``skquant estimate``: shares with intervals, on screen, in a file and in a report."""

import warnings
from argparse import Namespace
from pathlib import Path

import skquant as sq
from skquant.cli._checks import Check, run_checks
from skquant.cli._console import UserError, progress, say
from skquant.cli._database import Database
from skquant.cli._files import find_paths
from skquant.cli._layout import Layout
from skquant.cli._output import (
    RESULT_FORMATS,
    check_destination,
    encode_table,
    protect_labels,
    write_files,
)
from skquant.cli._results import Truth, print_results, result_header, result_rows
from skquant.cli._study import Paths, Study


def run(database: Database, options: Namespace, layout: Layout) -> None:
    study, checks, files = prepare(database, options, layout)
    write_files(files)
    print_results(study, None, [c.text for c in checks if not c.passed], whole=not files)
    say(*(f"Wrote {path}." for path in files))


def prepare(
    database: Database, options: Namespace, layout: Layout, truth: Truth | None = None
) -> tuple[Study, list[Check], dict[Path, bytes]]:
    """Estimate, and make the contents of the output files."""
    labeled = find_paths([options.calibration])
    if len(labeled) > 1:
        raise UserError(f"--calibration {options.calibration} names several files. Name one.")
    paths = Paths(find_paths(options.target), labeled[0], find_paths(options.base))
    inputs = [*paths.target, paths.labeled, *paths.base]
    if len(paths.target) > 1 and any(map(paths.labeled.samefile, paths.target)):
        raise UserError(
            f"{paths.labeled} is among the target files, so its items could count twice. Move it, "
            "or narrow the pattern."
        )
    if options.report:
        check_destination(options.report, "--report", (".html", ".htm"), inputs)
    if options.output:
        check_destination(options.output, "-o", RESULT_FORMATS, inputs)
        protect_labels(database, options.output, layout, result_header(layout.keys), options.label)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", sq.PrevalenceWarning)
        study = Study(database, paths, layout, options)
        checks = run_checks(study)
    checks += [Check("Estimate", False, t) for t in dict.fromkeys(str(w.message) for w in caught)]
    files = {}
    if options.output:
        header = result_header(study.layout.keys)
        files[options.output] = encode_table(database, options.output, header, result_rows(study))
    if options.report:
        from skquant.cli._report import render

        with progress("Drawing the report"):
            files[options.report] = render(study, checks, truth).encode()
    return study, checks, files
