import argparse
import os
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ[variable] = "1"

from benchmarks import (  # noqa: E402, F401 - registers the workloads
    bits,
    groups,
    images,
    interfaces,
    network,
    padding,
    reading,
    scale,
    scanpaths,
    scoring,
    start,
    unlike,
)
from benchmarks.harness import WORKLOADS, Row  # noqa: E402


def main():
    root = Path(__file__).parents[1]
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time msgaze beside its peers.")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"default: {', '.join(WORKLOADS)}")
    parser.add_argument("--osie", type=Path, default=root.parent / "shared/data/osie", help="OSIE's folder")
    parser.add_argument("--work", type=Path, default=root / "benchmarks/work", help="where inputs are kept")
    parser.add_argument("--full", action="store_true", help="run slow peers on every scene, not on a sample")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"unknown workload {unknown.pop()}")
    print(Row.HEADER)
    passed = True
    for name in options.workloads or WORKLOADS:
        for row in WORKLOADS[name](options):
            print(row, flush=True)
            passed &= row.passed
    raise SystemExit(0 if passed else 1)


if __name__ == "__main__":
    main()
