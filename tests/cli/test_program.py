"""The demo, help, exit codes and imports."""

import ast
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest

import skquant.cli
from skquant.cli import _console, _sample, main
from skquant.cli._arguments import make_parser


def test_the_demo_reports_its_true_error_and_keeps_a_users_edits(cli):
    said = cli("demo")
    assert said.startswith("This data is simulated")
    assert "changed at 2024-07-29" in said
    weekly, truth = (pd.read_csv(f"skquant-demo/{name}.csv") for name in ("weekly", "truth"))
    both = weekly.query("`class` == 'toxic'").merge(truth.rename(columns={"prevalence": "truth"}))
    error = (both["prevalence"] - both["truth"]).abs().mean()
    n_covered = both["truth"].between(both["low"], both["high"]).sum()
    assert error < 0.025
    assert n_covered >= 0.9 * 156
    claim = f"off by {100 * error:.1f} points on average, and {n_covered} of 156 intervals"
    assert claim in said
    assert claim in Path("skquant-demo/report.html").read_text(encoding="utf-8")

    Path("skquant-demo/to_label.csv").write_text("my labels")
    cli.refuses("demo", "to_label.csv is not as a demo left it")
    assert Path("skquant-demo/to_label.csv").read_text() == "my labels"


@pytest.mark.parametrize("command", ["", "demo", "sample", "estimate"])
def test_help_has_examples_that_parse(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    examples = re.findall(r"^ +skquant (.*)", capsys.readouterr().out.replace("\\\n", ""), re.M)
    commands = {make_parser().parse_args(shlex.split(each)).command for each in examples}
    assert commands == ({command} if command else {"demo", "sample", "estimate"})


@pytest.mark.parametrize(
    "words", ["", "sample a.csv -n many -o b.csv", "estimate a.csv --calibration b --period day"]
)
def test_a_mistake_in_the_options_exits_with_2(words):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())


def test_a_missing_extra_is_named_without_a_traceback(tmp_path):
    hide = "import sys, runpy; sys.modules.update(dict.fromkeys(['duckdb', 'matplotlib']))"
    program = [sys.executable, "-c", f"{hide}; runpy.run_module('skquant', run_name='__main__')"]
    done = subprocess.run([*program, "demo", "-o", tmp_path], capture_output=True, text=True)
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    assert "duckdb, matplotlib" in message
    assert message.endswith('pip install ".[cli]"')


def test_an_interruption_exits_with_130_and_writes_nothing(cli, study, monkeypatch):
    def interrupt(base, *_):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        base.database.run("SELECT max(hash(range)) FROM range(10_000_000_000)")

    monkeypatch.setattr(_sample, "_read_rows", interrupt)
    # A background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert "Interrupted" in cli("sample posts.csv -n 9 -o new.csv", code=130)
    finally:
        signal.signal(signal.SIGINT, before)
    assert not Path("new.csv").exists()


def test_only_a_long_task_shows_progress(capsys, monkeypatch):
    with _console.progress("Quick"):
        pass
    monkeypatch.setattr(_console, "_SECONDS_BEFORE_PROGRESS", 0)
    shown = ""
    with _console.progress("Slow"):
        for _ in range(1000):
            if (shown := shown + capsys.readouterr().err).endswith("\n"):
                break
            time.sleep(0.01)
    assert shown == "Slow...\n"


def test_the_commands_import_only_the_public_library():
    imported = [
        f"{node.module}.{name.name}"
        for path in Path(skquant.cli.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom)
        for name in node.names
    ]
    assert "skquant.diagnostics" in imported
    assert not [name for name in imported if re.match(r"skquant(?!\.cli)[\w.]*\._[a-z]", name)]
