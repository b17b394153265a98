"""The command line's accuracy on a real table, and its memory and time on a large file.

python -m benchmarks.command_line accuracy FOLDER [--repeats 20]
python -m benchmarks.command_line scale [--rows 50000000]
python -m benchmarks.command_line picture docs/images/demo.png
"""

import argparse
import contextlib
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.dates import DateFormatter, MonthLocator
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.common import print_table
from skquant.cli import main as skquant
from skquant.cli._simulation import CHANGE_DAY

GROUPS = ("--by", "platform", "--date", "date", "--period", "week")
GENERATE = """
import duckdb, sys
duckdb.sql(f'''COPY (
    SELECT i AS id, DATE '2024-01-01' + CAST(i * 364 // {sys.argv[2]} AS INTEGER) AS date,
        ['chat', 'forum', 'video'][1 + CAST(hash(i) % 3 AS INTEGER)] AS platform,
        round((hash(hash(i)) / 2 ** 64) ** 3, 6) AS score
    FROM range({sys.argv[2]}) AS t(i)
) TO '{sys.argv[1]}' ''')
"""
SCAN = "import duckdb, sys; duckdb.execute('SELECT max(COLUMNS(*)) FROM read_csv(?)', sys.argv[1:])"


def run(*words: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if skquant([str(word) for word in words]):
            raise SystemExit(1)


def accuracy(folder: str, repeats: int, scratch: Path) -> None:
    """Sample 1,000, fill in the recorded outcomes, and estimate each month."""
    table = Path(folder) / "bank_marketing.csv.gz"
    truth = pd.read_csv(table).groupby("group")["label"].mean()
    rows = []
    for name, by in (("by month", ("--by", "group")), ("by score alone", ())):
        results = []
        for seed in range(repeats):
            sheet, out = scratch / f"{len(rows)}-{seed}.csv", scratch / "out.csv"
            run("sample", table, "-n", 1000, *by, "--seed", seed, "-o", sheet)
            filled = pd.read_csv(sheet, dtype=str)
            filled.assign(label=filled["original_label"]).to_csv(sheet, index=False)
            for assume in ((), ("--assume", "curve"), ("--assume", "densities")):
                run("estimate", table, "--calibration", sheet, "--by", "group", *assume, "-o", out)
                results.append(pd.read_csv(out).query("`class` == 1"))
        for assumption, found in pd.concat(results).groupby("assumption"):
            true = truth[found["group"]].to_numpy()
            # The results are rounded to six digits.
            covered = (found["low"] - 1e-6 <= true) & (true <= found["high"] + 1e-6)
            error, width = (found["prevalence"] - true).abs(), found["high"] - found["low"]
            figures = (f"{100 * each.mean():.1f}" for each in (error, covered, width))
            rows.append([name, assumption, *figures])
    print_table(["sample", "assumption", "error, points", "coverage, %", "width, points"], rows)


def measure(*words: object) -> tuple[float, float, float]:
    """Seconds on the clock, processor seconds and peak megabytes of a new Python process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{words} failed")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def scale(n_rows: int, scratch: Path) -> None:
    """Estimate by week and platform, beside DuckDB's own scan of the same file."""
    posts, sheet = scratch / "posts.csv", scratch / "sheet.csv"
    measure("-c", GENERATE, posts, n_rows)
    found = {"sample": measure("-m", "skquant", "sample", posts, "-n", 1000, *GROUPS, "-o", sheet)}
    filled = pd.read_csv(sheet)
    labels = np.random.default_rng(0).random(len(filled)) < filled["score"] ** 2
    filled.assign(label=labels).to_csv(sheet, index=False)
    estimate = ("-m", "skquant", "estimate", posts, "--calibration", sheet, *GROUPS)
    found["estimate"] = measure(*estimate, "-o", scratch / "weekly.csv")
    found["estimate with --report"] = measure(*estimate, "--report", scratch / "report.html")
    found["DuckDB's scan"] = scan = measure("-c", SCAN, posts)
    print(f"{n_rows:,} rows, {posts.stat().st_size / 1e6:,.0f} MB, {os.cpu_count()} cores\n")
    print_table(
        ["job", "seconds", "CPU seconds", "peak MB"],
        (
            [job, *(f"{own[k]:.1f} ({own[k] / scan[k]:.1f}x)" for k in (0, 1)), f"{own[2]:.0f}"]
            for job, own in found.items()
        ),
    )


def picture(path: str, scratch: Path) -> None:
    """Draw the README's picture from the files that the demo writes."""
    run("demo", "-o", scratch)
    weekly, truth = (pd.read_csv(scratch / f"{name}.csv") for name in ("weekly", "truth"))
    found = weekly[weekly["class"] == "toxic"].merge(truth.rename(columns={"prevalence": "truth"}))
    figure = Figure((10, 3.4), layout="constrained")
    axes = figure.subplots(1, 3, sharey=True)
    for ax, (platform, weeks) in zip(axes, found.groupby("platform"), strict=True):
        days = pd.to_datetime(weeks["date"])
        ax.plot(days, weeks["prevalence"], color="#0072b2", label="Estimate")
        ax.fill_between(days, weeks["low"], weeks["high"], color="#c4dfee", label="95% interval")
        ax.plot(days, weeks["truth"], ".", color="black", markersize=4, label="Truth")
        ax.axvline(CHANGE_DAY, color="#d55e00", linestyle=":", label="Classifier replaced")
        ax.set(title=platform, ylim=(0, 1.03 * found["high"].max()))
        ax.xaxis.set(major_locator=MonthLocator((1, 4, 7, 10)), major_formatter=DateFormatter("%b"))
        ax.margins(x=0)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].yaxis.set(major_formatter=PercentFormatter(1, 0), label_text="Toxic posts")
    figure.suptitle("Weekly toxicity on three simulated platforms, from 2,000 labels")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.legends[0].set_frame_on(False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = parser.add_subparsers(dest="part", required=True)
    real = parts.add_parser("accuracy")
    real.add_argument("folder", help="the folder with bank_marketing.csv.gz")
    real.add_argument("--repeats", type=int, default=20)
    parts.add_parser("scale").add_argument("--rows", type=int, default=50_000_000)
    parts.add_parser("picture").add_argument("path")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.part == "accuracy":
            accuracy(options.folder, options.repeats, Path(scratch))
        elif options.part == "scale":
            scale(options.rows, Path(scratch))
        else:
            picture(options.path, Path(scratch))


if __name__ == "__main__":
    main()
