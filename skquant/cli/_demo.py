"""``skquant demo``: the other two commands, on simulated data whose truth is known."""

import csv
import hashlib
import json
import shlex
from argparse import Namespace
from contextlib import chdir
from pathlib import Path

import numpy as np

from skquant.cli import _estimate, _sample
from skquant.cli._arguments import make_parser
from skquant.cli._console import UserError, say
from skquant.cli._database import Database
from skquant.cli._layout import Layout
from skquant.cli._output import encode_table, write_files
from skquant.cli._results import Truth, accuracy, print_results
from skquant.cli._simulation import CHANGE_DAY, Posts, simulate_posts

_COLUMNS = "--by platform --date date --period week"
_SAMPLE = f"sample posts.csv -n 2000 {_COLUMNS} -o to_label.csv"
_ESTIMATE = f"estimate posts.csv --calibration labeled.csv {_COLUMNS} -o weekly.csv"
_FILES = ("posts.csv", "to_label.csv", "labeled.csv", "truth.csv", "weekly.csv", "report.html")
# Checksums of the files, by which a later demo knows what it may replace.
_RECORD = ".skquant-demo.json"


def run(database: Database, options: Namespace, _: Layout) -> None:
    folder, posts = options.output, simulate_posts(options.seed)
    _check_folder(folder)
    truth = _true_shares(posts)
    say(
        f"This data is simulated: {len(posts.score):,} posts on three platforms over a year, with "
        f"toxicity scores from a classifier that is replaced on {CHANGE_DAY}."
    )
    with chdir(database.scratch):
        columns = (posts.day.astype(str), posts.platform, posts.score.round(4))
        rows = zip(range(len(posts.score)), *(each.tolist() for each in columns), strict=True)
        _write(database, "posts.csv", ["id", "date", "platform", "score"], list(rows))
        shares = [[*keys, round(share, 6)] for keys, share in truth.items()]
        _write(database, "truth.csv", ["platform", "date", "prevalence"], shares)

        _sample.write_sheet(database, *_announce(f"{_SAMPLE} --seed {options.seed}"))
        header, *sheet = csv.reader(Path("to_label.csv").read_text().splitlines())
        for row in sheet:
            row[header.index("label")] = "toxic" if posts.is_toxic[int(row[0])] else "civil"
        _write(database, "labeled.csv", header, sheet)
        say("The sheet is given simulated labels, and saved as labeled.csv.")

        estimate = _announce(f"{_ESTIMATE} --report report.html --seed {options.seed}")
        study, checks, results = _estimate.prepare(database, *estimate, truth)
        write_files(results)
        files = {name: Path(name).read_bytes() for name in _FILES}
    record = {"format": 1, "sha256": {name: _digest(data) for name, data in files.items()}}
    files[_RECORD] = json.dumps(record, indent=1).encode()
    folder.mkdir(parents=True, exist_ok=True)
    write_files({folder / name: data for name, data in files.items()})
    print()
    print_results(study, truth, [check.text for check in checks if not check.passed], whole=False)
    print()
    say(accuracy(study, truth), f"Open {folder / 'report.html'} in a browser.")


def _announce(command: str) -> tuple[Namespace, Layout]:
    print(f"\n$ skquant {command}", flush=True)
    options = make_parser().parse_args(shlex.split(command))
    return options, Layout.of(options)


def _write(database: Database, name: str, header: list[str], rows: list) -> None:
    Path(name).write_bytes(encode_table(database, Path(name), header, rows))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Give -o the name of a folder.")
    record = (folder / _RECORD).read_text(errors="replace") if (folder / _RECORD).exists() else ""
    for path in (folder / name for name in _FILES):
        if path.exists() and _digest(path.read_bytes()) not in record:
            raise UserError(
                f"{path} is not as a demo left it, and would be lost. Give -o another folder."
            )


def _true_shares(posts: Posts) -> Truth:
    return {
        (str(platform), str(week)): float(posts.is_toxic[own & (posts.week == week)].mean())
        for platform in np.unique(posts.platform)
        for own in [posts.platform == platform]
        for week in np.unique(posts.week)
    }
