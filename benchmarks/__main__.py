"""Time segdata beside its peers, and print a Markdown table. Exits 1 if a target is missed."""

import argparse
import contextlib
import dataclasses
import json
import os
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.harness import HEADER, SIZES, Bench, Row

# A suite is a module with `run(bench)`.
SUITES = [path.stem for path in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "\ndef run(" in path.read_text()]


def run_suite(suite: str, size: str, caches: str) -> list[Row]:
    with tempfile.TemporaryDirectory(dir=caches) as scratch:
        os.environ["SEGDATA_HOME"] = f"{scratch}/home"
        bench = Bench(size, Path(scratch, "work"))
        bench.folder.mkdir()
        run = import_module(f"benchmarks.{suite}").run
        with contextlib.chdir(bench.folder):
            run(bench)
    return bench.rows


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["real"])
    parser.add_argument("--save", type=Path, help="add the rows to this file, for `python -m benchmarks.page`")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore")
    has_missed = False
    with tempfile.TemporaryDirectory(prefix="segdata-bench-") as caches:
        os.environ.update(HF_HOME=caches, HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")
        print(HEADER)
        for suite in chosen.suites:
            for size in chosen.sizes:
                rows = run_suite(suite, size, caches)
                has_missed |= not all(met for row in rows for met in row.targets.values())
                if chosen.save:
                    with chosen.save.open("a") as file:
                        file.writelines(json.dumps(dataclasses.asdict(row)) + "\n" for row in rows)
    return int(has_missed)


if __name__ == "__main__":
    sys.exit(main())
