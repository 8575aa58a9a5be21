"""The command that benchmarks models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import msgaze as mg
from msgaze.cli import options as o
from msgaze.core.errors import InputError, choose


def evaluate(
    store: o.Store,
    models: Annotated[list[str], Argument(metavar="MODEL...", help=o.MODELS)],
    scenes: o.Scenes = None,
    metrics: Annotated[str, Option(metavar="A,B", help="As for score.")] = "ig,auc,sauc,nss,cc,sim,kl",
    out: Annotated[
        Path | None, Option(help="Write the table to this file: .csv, .md, .tex, .tsv or .parquet.")
    ] = None,
    per_scene: Annotated[Path | None, Option(help="Write each scene's scores to this file.")] = None,
    worst: Annotated[int, Option(min=0, help="List this many of each model's worst scenes.")] = 3,
    figure: Annotated[
        Path | None,
        Option(help="Draw the gain that each model misses on its worst scene: .png, .pdf or .svg."),
    ] = None,
    convention: o.Convention = "tuebingen",
    weights: o.Weightings = None,
    sigma_px: o.SigmaPx = None,
    sigma_deg: o.SigmaDeg = None,
    folds: Annotated[
        int, Option(min=1, help="Each scene is scored with a calibration from the other folds.")
    ] = 5,
    calibrate_all: Annotated[bool, Option("--calibrate-all", help="Calibrate densities too.")] = False,
    gold: Annotated[bool, Option(help="Score the gold standard, which needs two observers.")] = True,
    resize: o.Resize = False,
    log_density: o.LogDensity = False,
    variable: o.Variable = None,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Calibrate models, and rank them in bits beside the centre bias and the gold standard."""
    from msgaze.cli import running, show
    from msgaze.store.staging import refuse_existing
    from msgaze.studies.evaluate import Benchmark

    for path in (out, per_scene):
        o.check_out(path, overwrite)
    if out and per_scene and out.resolve() == per_scene.resolve():
        raise InputError(f"--out and --per-scene are both {out}. Give each a file of its own.")
    if figure is not None:
        choose(f"type of figure for {figure}:", figure.suffix.lower(), (".png", ".pdf", ".svg"))
        refuse_existing(figure, overwrite)
        if not gold:
            raise InputError("--figure compares with the gold standard, so it cannot go with --no-gold.")
    ds = o.study(store, scenes)
    with running.computing(workers, scheduler):
        resolver = o.resolver(ds, resize, variable, log_density)
        benchmark = Benchmark(resolver, models, o.weightings(ds, weights), folds, calibrate_all, gold)
        scores, missed = benchmark.run(
            o.names(metrics), convention, o.numbers(sigma_px), o.numbers(sigma_deg)
        )
        if figure is not None:
            from msgaze.plots.failures import save_worst

            save_worst(ds, mg.worst_scenes(scores, 1), missed, figure, overwrite)
    table = mg.rank_models(scores)
    for results, path in ((table, out), (scores, per_scene)):
        if path is not None:
            mg.write_table(results, path, overwrite=overwrite)
    show.heading(scores, ds)
    show.ranking(table)
    print(
        "Means over scenes with 95% intervals. ig is in bits per fixation over a uniform map; lower is better for kl "
        "and emd.\np_next tests ig against the next row, with Holm's correction for all pairs."
    )
    show.left_out(scores)
    if worst and (lists := mg.worst_scenes(scores, worst)).sizes["model"]:
        show.table(f"The worst scenes, by the bits that a model lacks of the {lists.attrs['below']}:", lists)
