"""The ``skquant`` command. It uses only the library's public API."""

import gc
import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from skquant.cli._arguments import make_parser

__all__ = ["main"]

_EXTRAS = ("duckdb", "matplotlib", "openpyxl", "tqdm")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code.

    Parameters
    ----------
    argv : sequence of str, optional
        The words after ``skquant``. The default is the process's own.

    Returns
    -------
    int
        0 if done, 1 for a problem with a file, and 130 if interrupted. A mistake in the options
        exits with 2.
    """
    parser = make_parser()
    options = parser.parse_args(argv)
    if options.command != "demo" and not options.date and (options.period or options.date_format):
        parser.error("--period and --date-format need --date, the column of dates")
    if argv is None:
        gc.freeze()  # The imported modules live as long as the process: do not search them.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if missing := [module for module in _EXTRAS if find_spec(module) is None]:
        return _fail(
            f"The commands need {', '.join(missing)}, from skquant's 'cli' extra. "
            'In the skquant source folder, run: pip install ".[cli]"'
        )
    return _run(options)


def _run(options: Namespace) -> int:
    import duckdb

    from skquant.cli._console import UserError, printable
    from skquant.cli._database import open_database
    from skquant.cli._layout import Layout

    command = import_module(f"skquant.cli._{options.command}")
    try:
        with open_database() as database:
            command.run(database, options, Layout.of(options))
        sys.stdout.flush()
    except BrokenPipeError:  # as after "| head"
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        return _fail(printable(error))
    except ValueError as error:  # the library's own refusals
        return _fail(printable(error).replace("pos_label=", "--positive"))
    except (MemoryError, duckdb.OutOfMemoryException):
        return _fail("There is not enough memory. Use fewer groups, or fewer files at a time.")
    except (KeyboardInterrupt, RuntimeError) as error:
        # DuckDB has an error of its own for Ctrl-C during a query.
        if isinstance(error, RuntimeError) and str(error) != "Query interrupted":
            raise
        _fail("Interrupted.")
        return 130
    return 0


def _fail(message: object) -> int:
    print(f"skquant: error: {message}", file=sys.stderr)
    return 1
