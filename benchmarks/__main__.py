"""Run the suites on generated data, and print a Markdown table. Exits 1 if a target is missed."""

import argparse
import contextlib
import os
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.harness import SIZES, Bench

SUITES = [path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "\ndef run(" in path.read_text()]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
chosen = parser.parse_args()
warnings.simplefilter("ignore")
missed = 0
with tempfile.TemporaryDirectory(prefix="segdata-bench-") as caches:
    os.environ.update(HF_HOME=caches, HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")
    print("| task | items | seconds | peak MB | peer | peer's seconds | times as fast | target |")
    print("|---|--:|--:|--:|---|--:|--:|---|")
    for suite in chosen.suites:
        run = import_module(f"benchmarks.{suite}").run
        for size in chosen.sizes:
            with tempfile.TemporaryDirectory(dir=caches) as scratch:
                os.environ["SEGDATA_HOME"] = f"{scratch}/home"
                bench = Bench(size, Path(scratch, "work"))
                bench.folder.mkdir()
                with contextlib.chdir(bench.folder):
                    run(bench)
                missed += bench.missed
sys.exit(bool(missed))
