"""Run every benchmark, and print the tables that the docs hold.

python -m benchmarks TABLES --peers FILE
"""

import argparse
import subprocess
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("tables", help="a folder of tables of scores")
parser.add_argument("--peers", required=True, help="a file of adapters to the peers")
args = parser.parse_args()
peers = ["--peers", args.peers]

for name, *options in (
    ["speed", *peers],
    ["scale"],
    ["papers", args.tables],
    ["accuracy", args.tables, *peers],
    ["coverage", args.tables, *peers],
    ["hard_cases", args.tables],
    ["label_efficiency", args.tables],
    ["model_selection", args.tables],
    ["drift", args.tables],
    ["diagnostics", args.tables],
    ["command_line", "accuracy", args.tables],
    ["command_line", "scale"],
):
    print(f"# {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *options], check=True)
