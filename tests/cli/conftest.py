import io
import shlex
import shutil
from contextlib import chdir, redirect_stderr, redirect_stdout
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from skquant.cli import main


class Commands:
    """The commands as a user types them, in the current folder."""

    def __call__(self, words, code=0):
        """What the command prints. An exception, which would be a traceback, fails the test."""
        with redirect_stdout(io.StringIO()) as text, redirect_stderr(text):
            assert main(shlex.split(words)) == code, text.getvalue()
        return text.getvalue()

    def refuses(self, words, *pieces):
        message = self(words, code=1).splitlines()[-1]
        assert message.startswith("skquant: error: ")
        for piece in pieces:
            assert piece in message

    def estimate(self, words):
        self.said = self(f"estimate {words} -o result.csv")
        return pd.read_csv("result.csv", keep_default_na=False)

    def label(self, words, truth, path="sheet.csv"):
        """Draw a sheet and fill it in from ``truth``, which is indexed by the column id."""
        self(f"sample {words} -o {path}")
        sheet = pd.read_csv(path, keep_default_na=False)
        sheet["label"] = np.asarray(truth)[sheet["id"]]
        sheet.to_csv(path, index=False)
        return sheet


def _simulate(n_items, seed, shares=(0.1, 0.25, 0.45)):
    """Posts of nine weeks and their true classes. Those of class 1 get more views."""
    rng = np.random.RandomState(seed)
    platform = rng.choice(3, n_items, p=[0.7, 0.2, 0.1])
    truth = (rng.rand(n_items) < np.array(shares)[platform]).astype(int)
    columns = {
        "id": np.arange(n_items),
        "date": (np.datetime64("2024-01-01") + rng.randint(63, size=n_items)).astype(str),
        "platform": np.array(["chat", "forum", "vidéo"])[platform],
        "text": rng.choice(["Hello, world", 'a "naïve" quote', "two\nlines"], n_items),
        "score": expit(rng.normal(2 * truth - 1.2)).round(4),
        "views": np.ceil(rng.lognormal(4 + truth, 1.2)).astype(int),
    }
    return pd.DataFrame(columns), truth


@pytest.fixture(scope="session")
def simulate():
    return _simulate


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Commands()


@pytest.fixture(scope="session")
def _study(tmp_path_factory):
    folder, cli = tmp_path_factory.mktemp("study"), Commands()
    posts, truth = _simulate(6000, 0)
    columns = "--by platform --date date --period month --weight views"
    options = f"{columns} --assume curve"
    with chdir(folder):
        posts.to_csv("posts.csv", index=False)
        sheet = cli.label(f"posts.csv -n 600 {columns}", truth)
        clean = cli.estimate(f"posts.csv --calibration sheet.csv {options}")
    rest = {"truth": truth, "columns": columns, "options": options, "clean": clean}
    return folder, posts, sheet, rest


@pytest.fixture
def study(_study, cli):
    """posts.csv, its labeled sheet.csv, and the result that ``options`` give for them."""
    folder, posts, sheet, rest = _study
    for name in ("posts.csv", "sheet.csv"):
        shutil.copy(folder / name, name)
    return SimpleNamespace(posts=posts.copy(), sheet=sheet.copy(), **rest)
