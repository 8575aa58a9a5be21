"""Commands that train a model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import msgaze as mg
from msgaze.cli import options as o

Model = Annotated[o.Choice, Option(help="mlnet, or readout: a density model that is quicker and better.")]
Frozen = Annotated[
    bool, Option("--frozen", help="Train only MLNet's head, on cached features. Quick on a CPU.")
]
Start = Annotated[
    str | None, Option(metavar="MODEL", help="Fine-tune this readout model: a folder, or readout.")
]
Size = Annotated[
    str | None, Option(metavar="HxW", help="The input. Default: 480x640, or for readout 336x448.")
]
_BANDS = "rgb, all, visible, or bands by name. Default: rgb."
Task = Annotated[str | None, Option(help="Use only this task's gaze. Default: all tasks, pooled.")]
Split = Annotated[
    str, Option(metavar="N,N,N", help="The shares of the scenes that train, validate and test.")
]
Optimizer = Annotated[str | None, Option(help="MLNet's: sgd or adam. Default: sgd, or adam with --frozen.")]
Rate = Annotated[float | None, Option(help="Default: 0.001 for sgd, 0.0003 for adam, 0.002 for readout.")]
Batch = Annotated[int | None, Option(min=1, help="Scenes in a step. Default: 10, or for readout 8.")]
Epochs = Annotated[int | None, Option(min=1, help="The most epochs. Default: 50, or for readout 8 to 30.")]
Patience = Annotated[
    int | None,
    Option(min=1, help="Stop after this many epochs without a lower validation loss. MLNet's default: 3."),
]
Cache = Annotated[Path | None, Option(metavar="DIR", help="Keep frozen features here, for other runs.")]


def train(
    context: Context,
    store: o.Store,
    folder: Annotated[
        Path, Argument(metavar="MODEL_DIR", help="The model to make. Run again to continue it.")
    ],
    scenes: o.Scenes = None,
    model: Model = "mlnet",
    start: Start = None,
    frozen: Frozen = False,
    size: Size = None,
    bands: Annotated[str | None, Option(metavar="A,B", help=_BANDS)] = None,
    weights: o.Weights = None,
    sigma_px: o.SigmaPx = None,
    task: Task = None,
    split: Split = "5,1,1",
    seed: Annotated[int, Option(min=0, help="Of the initial weights, the order and the dropout.")] = 0,
    epochs: Epochs = None,
    patience: Patience = None,
    batch: Batch = None,
    optimizer: Optimizer = None,
    rate: Rate = None,
    backbone: o.Backbone = None,
    cache: Cache = None,
    device: o.Device = "cpu",
    overwrite: o.Overwrite = False,
) -> None:
    """Train a model on a store's gaze, and score it on held-out scenes."""
    ds, options = _understood(context.params)
    from msgaze.cli import running, show
    from msgaze.core import blocks

    trained = mg.train(ds, folder, weights=weights, bands=o.names(bands), seed=seed, **options)
    settings = trained.settings
    show.lines(
        {
            "model": str(folder),
            "scenes": ", ".join(f"{len(scenes):,} {part}" for part, scenes in settings.split.items()),
            "epochs": f"{len(settings.history)}, of which number {settings.best_epoch} is kept",
        }
    )
    if settings.split["test"]:
        print("\nOn the scenes that it did not learn from:")
        with running.computing(None, None):
            lazy = mg.score(trained, ds, weights=weights, sigma_px=options["sigma_px"])
            scores = blocks.settled(lazy)[0].compute()
        show.means(scores, ds)


def compare_training(
    context: Context,
    store: o.Store,
    folder: Annotated[Path, Argument(metavar="DIR", help="For the models. Run again to continue.")],
    scenes: o.Scenes = None,
    weights: Annotated[
        list[str] | None,
        Option(help="A weighting to compare with plain training; may be repeated."),
    ] = None,
    seeds: Annotated[int, Option(min=1, help="How many runs of each kind.")] = 3,
    metrics: Annotated[
        str | None, Option(metavar="A,B", help="Default: auc_judd,kl,cc,nss, or ig,auc,nss.")
    ] = None,
    convention: o.Convention = "tuebingen",
    out: o.Out = None,
    model: Model = "mlnet",
    start: Start = None,
    frozen: Frozen = False,
    size: Size = None,
    bands: Annotated[
        list[str] | None,
        Option(metavar="A,B", help=f"{_BANDS} Repeat it to compare with the first."),
    ] = None,
    truth: Annotated[
        list[str] | None, Option(help="A further weighting to score under; may be repeated.")
    ] = None,
    sigma_px: o.SigmaPx = None,
    task: Task = None,
    split: Split = "5,1,1",
    epochs: Epochs = None,
    patience: Patience = None,
    batch: Batch = None,
    optimizer: Optimizer = None,
    rate: Rate = None,
    backbone: o.Backbone = None,
    cache: Cache = None,
    device: o.Device = "cpu",
    overwrite: o.Overwrite = False,
) -> None:
    """Train with several weightings or sets of bands, and compare them on held-out scenes."""
    o.check_out(out, overwrite)
    ds, options = _understood(context.params)
    from msgaze.cli import show

    options |= {
        "weights": weights or None,
        "truths": truth or (),
        "bands": list(map(o.names, bands)) if bands else None,
    }
    scores = mg.compare_training(
        ds, folder, seeds=range(seeds), metrics=o.names(metrics), convention=convention, **options
    )
    if out is not None:
        mg.write_table(scores, out, overwrite=overwrite)
    show.heading(scores, ds)
    first = scores["training"].values[0]
    effect = mg.training_effect(scores).transpose("metric", "truth", "training")
    show.table(
        f"Each training less {first} on the test scenes, with a 95% interval over scenes and {seeds} seeds:",
        effect.rename(plain="first", weighted="this") if first != "plain" else effect,
    )


def _understood(given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The study, and the arguments of `train`, from the options that both commands have."""
    from msgaze.core.errors import choose

    same = "model start frozen epochs patience batch optimizer rate backbone cache device overwrite"
    options = {name: given[name] for name in same.split()} | {"size": given["size"] and o.size(given["size"])}
    options |= {"split": o.numbers(given["split"]), "sigma_px": o.numbers(given["sigma_px"])}
    ds = o.study(given["store"], given["scenes"])
    if given["task"] is not None:
        ds = ds.sel(task=[choose("task", given["task"], list(ds.indexes.get("task", [])))])
    return ds, options
