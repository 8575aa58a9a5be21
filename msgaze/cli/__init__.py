"""The `msgaze` command. It parses options and prints; the work is the package's."""

import atexit
import gc
import logging
import sys
from itertools import chain
from typing import Any

import typer
from typer.core import TyperGroup

from msgaze.cli import comparing, evaluating, images, learning, retrieval, scores, studies, sweeps, viewing
from msgaze.core.errors import InputError

JOBS: dict[str, list[Any]] = {
    "Build and check a study": [studies.demo, studies.fetch, studies.ingest, studies.info, sweeps.verify],
    "Analyse gaze and images": [
        scores.agreement,
        viewing.consistency,
        viewing.aoi,
        comparing.groups,
        viewing.scanpaths,
        viewing.pupil,
        images.complexity,
    ],
    "Predict and score": [images.predict, evaluating.evaluate, scores.score, viewing.contrast, sweeps.sweep],
    "Train": [learning.train, learning.compare_training],
    "Search images": [retrieval.index, retrieval.search, retrieval.compare_retrieval, retrieval.paste],
    "Write results": [images.report, studies.export, sweeps.table],
}


class _ByJob(TyperGroup):
    """Typer's own panels need rich, which is slow to import and takes brackets for markup."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, functions in JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(f.__name__.replace("_", "-").ljust(width), f.__doc__) for f in functions]
                )


app = typer.Typer(
    cls=_ByJob,
    help="Spectral images, gaze and saliency metrics: from a tracker's export to a paper's table.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in chain(*JOBS.values()):
    app.command()(command)


def main(args: list[str] | None = None) -> None:
    # Importing the stack makes half a million lasting objects, which the collector would visit again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # A damaged file gets one message, ours.
    log = logging.getLogger("msgaze")
    log.setLevel(logging.INFO)
    log.handlers = [logging.StreamHandler()]
    try:
        app(args, prog_name="msgaze")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise SystemExit(1) from None
