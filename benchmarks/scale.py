"""Time and memory of the jobs that no peer has: large inputs, other interfaces, and workers.

python -m benchmarks.scale [--only sizes jobs workers cluster]
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from threadpoolctl import threadpool_limits

import skquant as sq
from benchmarks.common import best_time, job_data, print_table, scores_and_labels
from skquant.model_selection import BagScorer

TECHNIQUES = (sq.ProbabilisticAdjustedCount, sq.MixtureModel, sq.MaximumLikelihood)


def milliseconds(run):
    return f"{1e3 * best_time(run):,.1f}"


def time_and_memory(run):
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{milliseconds(run)} ms, {peak / 1e6:.0f} MB"


def sizes():
    """Memory maps of 8 bytes a score, in the page cache."""
    sample, block = job_data(10**6)
    counts = (10**6, 10**7, 10**8)
    jobs = {"NumPy's sum": np.sum, "fit, as the base": partial(sq.MaximumLikelihood().fit, *sample)}
    jobs |= {make.__name__: make().fit(*sample).predict_prevalence for make in TECHNIQUES}
    jobs["MaximumLikelihood, interval"] = sq.MaximumLikelihood().fit(*sample).predict_interval
    with tempfile.TemporaryDirectory() as folder:
        mapped = np.memmap(Path(folder) / "scores", float, "w+", shape=counts[-1])
        mapped.reshape(-1, len(block))[:] = block
        mapped.flush()
        rows = [
            [name, *(time_and_memory(partial(run, mapped[:n])) for n in counts)]
            for name, run in jobs.items()
        ]
        sample, block = job_data(10**5, 10)
        mapped.reshape(-1, *block.shape)[:] = block
        run = sq.MaximumLikelihood().fit(*sample).predict_prevalence
        cells = (time_and_memory(partial(run, mapped[:n].reshape(-1, 10))) for n in counts)
        rows.append(["MaximumLikelihood, rows of 10", *cells])
    print_table(["scores", "1e6 (8 MB)", "1e7", "1e8 (800 MB)"], rows)


def each_job():
    sample, target = job_data(10**6)
    q, rng = sq.MaximumLikelihood().fit(*sample), np.random.default_rng(0)
    pipeline = make_pipeline(FunctionTransformer(), sq.MaximumLikelihood()).fit(*sample)
    yield "estimate, 1e6 scores", partial(q.predict_prevalence, target)
    yield "the same through a pipeline", partial(sq.predict_prevalence, pipeline, target)
    yield "predict_proba, 1e6", partial(q.predict_proba, target)
    yield "select 1,000 of 1e6", partial(sq.select_calibration_sample, target, 1000)
    yield (
        "fit, 1e6 labels",
        partial(sq.MaximumLikelihood().fit, *scores_and_labels(10**6, 2, False)),
    )
    keys = rng.integers(1000, size=len(target))
    by_group = partial(sq.estimate_by_group, q, target)
    yield "1,000 shuffled groups in 1e6", partial(by_group, keys, n_resamples=0)
    yield (
        "the same with text keys",
        partial(by_group, keys.astype(str).astype(object), n_resamples=0),
    )
    yield "1,000 groups with intervals", partial(by_group, keys)
    count = sq.CalibratedCount().fit(*sample)
    yield "the same for CalibratedCount", partial(sq.estimate_by_group, count, target, keys)
    for n_classes in (10, 28, 100):
        rows, bag = job_data(20_000, n_classes)
        many = sq.MaximumLikelihood().fit(*rows)
        yield f"interval, 20,000 x {n_classes} classes", partial(many.predict_interval, bag)
    rows, bag = job_data(250_000, 10)
    many, keys = sq.MaximumLikelihood().fit(*rows), keys[: len(bag)]
    yield "1,000 groups of 250 x 10", partial(sq.estimate_by_group, many, bag, keys, n_resamples=0)
    grid = {"density": ["calibrated", "histogram", "beta"], "calibration": ["auto", "platt"]}
    search = GridSearchCV(sq.MaximumLikelihood(), grid, scoring=BagScorer("label"), cv=5)
    yield "grid search, 30 fits x 200 bags", partial(search.fit, *sample, base_scores=target)
    for module in ("sklearn.base", "skquant"):
        command = [sys.executable, "-c", f"import {module}"]
        yield f"start Python and import {module}", partial(subprocess.run, command, check=True)


def jobs():
    print_table(["job", "ms"], ([name, milliseconds(run)] for name, run in each_job()))


def workers():
    sample, target = job_data(20_000)
    rows, bag = job_data(20_000, 50)
    q, many = sq.MaximumLikelihood().fit(*sample), sq.MaximumLikelihood().fit(*rows)
    runs = {
        "two classes": partial(q.predict_interval, target),
        "two classes, 1e6 resamples": partial(q.predict_interval, target, n_resamples=10**6),
        "two classes, percentile": partial(q.predict_interval, target, method="percentile"),
        "50 classes, 10,000 resamples": partial(many.predict_interval, bag, n_resamples=10_000),
        "4,000 groups": partial(sq.estimate_by_group, q, target, np.arange(20_000) % 4000),
    }
    table = []
    for name, run in runs.items():
        one, two = (best_time(partial(run, n_jobs=n_jobs)) for n_jobs in (1, 2))
        table.append([name, f"{1e3 * one:,.1f}", f"{1e3 * two:,.1f}", f"{one / two:.2f}"])
    print_table(["interval", "one worker (ms)", "two (ms)", "gain"], table)


def cluster():
    """A billion scores, which the workers generate as they go."""
    q = sq.MaximumLikelihood().fit(*job_data(1)[0])
    target = da.random.default_rng(0).random(10**9, chunks=5 * 10**6)
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    rows = []
    with LocalCluster(n_workers=2, memory_limit="1GB", **options) as pool, Client(pool) as client:
        client.run(lambda: sq.__version__)  # imports the library
        for stop in (False, True):
            start = time.perf_counter()
            if stop:
                victim = next(iter(pool.workers.values()))
                threading.Timer(rows[0][1] / 2, pool.sync, [victim.close]).start()
            result = q.predict_interval(target, random_state=0)
            seconds = round(time.perf_counter() - start, 1)
            shares = (f"{each[1]:.9f}" for each in (result.prevalence, result.low, result.high))
            rows.append([len(client.nthreads()), seconds, f"{result.n_items:,}", *shares])
    print_table(["workers at the end", "seconds", "scores", "estimate", "low", "high"], rows)


def main():
    parts = {part.__name__: part for part in (sizes, jobs, workers, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    with threadpool_limits(1):
        for name in parser.parse_args().only:
            parts[name]()


if __name__ == "__main__":
    main()
