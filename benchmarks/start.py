"""The waits before any work begins."""

import os
import subprocess
import sys
import tempfile

import msgaze as mg
from benchmarks import inputs
from benchmarks.harness import Row, timed, workload

FIRST_SCORE = (
    "import msgaze as mg; ds = mg.simulate.study(2, (40, 50)); mg.score(mg.center_bias(ds), ds).compute()"
)


def limit(name, seconds, must):
    return Row(name, seconds, unit="run", note=f"must {must:g} s, goal {must / 2:g} s", holds=seconds <= must)


def python(*args, **env):
    return lambda: subprocess.run(
        [sys.executable, *args], check=True, capture_output=True, env=os.environ | env
    )


@workload
def start(options):
    yield limit("start, `--help`", timed(python("-m", "msgaze", "--help"), 5)[0], 0.3)
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (timed(python("-c", FIRST_SCORE, NUMBA_CACHE_DIR=cache), 1)[0] for _ in range(2))
    yield limit("start, first-run compilation", cold - warm, 20)
    store = inputs.simulated(options, 20_000, (600, 800), observers=15, fixations=10)
    yield limit("start, opening 20,000 scenes", timed(lambda: mg.open_dataset(store))[0], 1)
