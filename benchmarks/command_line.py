"""The command line's accuracy on a real table, and its memory and time on a large file.

python -m benchmarks.command_line accuracy FOLDER [--repeats 20]
python -m benchmarks.command_line selection FOLDER [--repeats 200]
python -m benchmarks.command_line scale [--rows 50000000]
python -m benchmarks.command_line picture docs/images/demo.png
"""

import argparse
import contextlib
import io
import os
import re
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
from scipy.special import expit
from scipy.stats import chi2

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


def selection_tables(folder: str) -> dict[str, pd.DataFrame]:
    """Tables whose groups or views say something of the label that the scores do not."""
    tables = {
        name: pd.read_csv(Path(folder) / f"{name}.csv.gz")[["score", "group", "label"]]
        for name in ("bank_marketing", "vader_sentiment")
    }
    rng, n_items = np.random.default_rng(0), 30_000
    signal, day = rng.normal(size=n_items), rng.integers(365, size=n_items)
    views = np.ceil(rng.lognormal(3, 1, n_items))
    site = rng.integers(200, size=n_items)
    for name, column, values, effect in (
        ("2 simulated groups", "group", day % 2, 2.0 * (day % 2) - 1),
        ("365 simulated days", "group", np.datetime64("2023-01-01") + day, 3 * (day / 365 - 0.5)),
        ("200 simulated sites", "group", site, rng.normal(size=200)[site]),
        ("simulated views", "views", views, np.log(views) - 3),
    ):
        labels = (rng.random(n_items) < expit(signal + effect - 1)).astype(int)
        scores = expit(signal - 1).round(5)
        tables[name] = pd.DataFrame({"score": scores, column: values, "label": labels})
    return tables


def leaning(table: pd.DataFrame, trait: str, n_labels: float) -> np.ndarray:
    """Relative chances that favor class 1 by ``trait``, as far as a test at 0.001 half misses."""
    levels, residual = pd.qcut(table["score"], 10, duplicates="drop"), table["label"]
    if trait != "score":
        levels = table[trait] if trait == "group" else np.floor(np.log2(table[trait]))
        bands = pd.qcut(table["score"], 20, duplicates="drop")
        residual = residual - residual.groupby(bands).transform("mean")
    lean = residual.groupby(levels).transform("mean").to_numpy()
    freedom = levels.nunique() - 1
    size = np.sqrt((chi2.isf(0.001, freedom) - freedom + 1) / n_labels)
    return (1 + size * (lean - lean.mean()) / lean.std()).clip(0.05)


def overall_interval(*words: object) -> tuple[float, float] | None:
    """The interval for class 1 that ``estimate`` prints last; None if it refuses."""
    with contextlib.redirect_stdout(io.StringIO()) as said, contextlib.redirect_stderr(said):
        if skquant(["estimate", *map(str, words)]):
            return None
    low, high = re.findall(r"% +\[([\d.]+), ([\d.]+)\]", said.getvalue())[-1]
    return float(low), float(high)


def selection_trial(
    table: pd.DataFrame, kind: str, chance: np.ndarray, seed: int, scratch: Path
) -> tuple[float, float] | None:
    base, labels, rng = scratch / "base.csv", scratch / "labels.csv", np.random.default_rng(seed)
    columns = ("--weight", "views") if "views" in table else ("--by", "group")
    if kind == "half of a sheet":
        labels = scratch / f"sheet-{seed % 10}.csv"
        if seed < 10:
            labels.unlink(missing_ok=True)
            run("sample", base, "-n", 2000, "--seed", seed, "-o", labels)
        sheet = pd.read_csv(labels)
        is_done = rng.random(len(sheet)) < chance[sheet["id"]] / 2
        sheet["label"] = table["label"].to_numpy()[sheet["id"]]
        sheet.assign(label=sheet["label"].where(is_done)).to_csv(labels, index=False)
    else:
        table[rng.random(len(table)) < 1000 * chance / chance.sum()].to_csv(labels, index=False)
    if kind == "no --base":
        return overall_interval(base, "--calibration", labels, "--assume", "densities")
    options = ("--calibration", labels, "--base", base, "--assume", "curve", *columns)
    return overall_interval(base, *options)


def selection(folder: str, repeats: int, scratch: Path) -> None:
    """The overall share, from about 1,000 labels that lean a little, or not at all."""
    tables, rows = selection_tables(folder), []
    jobs = [(name, "no --base", "score") for name in list(tables)[:2]]
    jobs += [(name, "--base", "views" if "views" in name else "group") for name in tables]
    jobs += [("bank_marketing", "half of a sheet", "group")]
    for name, kind, trait in jobs:
        table, row = tables[name], [name, kind, trait]
        table.drop(columns="label").to_csv(scratch / "base.csv", index_label="id")
        truth = 100 * np.average(table["label"], weights=table.get("views"))
        for chance in (leaning(table, trait, 1000), np.ones(len(table))):
            trials = [selection_trial(table, kind, chance, k, scratch) for k in range(repeats)]
            low, high = np.reshape([each for each in trials if each], (-1, 2)).T
            covered = (low <= truth) & (truth <= high)
            own = (
                (f"{100 * covered.mean():.0f}", f"{np.mean(high - low):.2f}") if len(low) else "--"
            )
            row += [*own, f"{1 - len(low) / repeats:.0%}"]
        rows.append(row)
    figures = ["coverage, %", "width", "refused", "no leaning: coverage", "width", "refused"]
    print_table(["table", "labels", "lean by", *figures], rows)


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
    leaned = parts.add_parser("selection")
    leaned.add_argument("folder", help="the folder of real tables")
    leaned.add_argument("--repeats", type=int, default=200)
    parts.add_parser("scale").add_argument("--rows", type=int, default=50_000_000)
    parts.add_parser("picture").add_argument("path")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.part == "accuracy":
            accuracy(options.folder, options.repeats, Path(scratch))
        elif options.part == "selection":
            selection(options.folder, options.repeats, Path(scratch))
        elif options.part == "scale":
            scale(options.rows, Path(scratch))
        else:
            picture(options.path, Path(scratch))


if __name__ == "__main__":
    main()
