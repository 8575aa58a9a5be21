"""The options that several commands share. Nothing heavy is imported here."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import msgaze as mg
from msgaze.core.errors import InputError

if TYPE_CHECKING:
    Choice = Any  # Text for a `Literal`. The function that takes it checks it, and suggests the nearest.
else:
    Choice = str

Store = Annotated[
    str, Argument(metavar="STORE", help="A store made by `msgaze ingest`, or several joined by commas.")
]
Scenes = Annotated[
    list[str] | None,
    Option(
        metavar="A,B",
        help="Use only these scenes: labels, patterns such as 'street[12]*', files of labels, or coordinates "
        "such as split=test. May be repeated.",
    ),
]
Out = Annotated[
    Path | None, Option(help="Write every result to this file: .csv, .tsv, .parquet, .md or .tex.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output once the new one is complete.")]
Workers = Annotated[int | None, Option(min=1, help="Start a local cluster of this many processes.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Join this dask.distributed scheduler.")]
Metrics = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="From auc, auc_judd, auc_borji, sauc, nss, ig, cc, sim, kl, emd; or all. Default: all but emd.",
    ),
]
Convention = Annotated[
    Choice, Option(help="tuebingen (as pysaliency) or mit (as the MIT benchmark's MATLAB code).")
]
SigmaPx = Annotated[
    str | None, Option(metavar="N[,N]", help="The heat maps' sigma in pixels. Default: the study's.")
]
SigmaDeg = Annotated[str | None, Option(metavar="N[,N]", help="The same in degrees.")]
Weights = Annotated[
    str | None,
    Option(help="How fixations weigh, such as none, duration or 'order_decay(p=40)'. Default: the study's."),
]
Weightings = Annotated[
    list[str] | None,
    Option(
        metavar="TEXT",
        help="How fixations weigh, such as none, duration or 'order_decay(p=40)'; may be repeated, to compare "
        "them. Default: the study's.",
    ),
]
Baseline = Annotated[str, Option(help="What ig is measured over: uniform, center-bias, or any other model.")]
MODELS = (
    "readout, rare, signature, bms, center-bias, uniform, a folder or store of maps, a trained model's folder, or "
    "package.module:name of a function or PyTorch module. Write log: before one that gives logarithms."
)
LogDensity = Annotated[
    bool, Option("--log-density", help="Those of your maps that have negative values are logarithms.")
]
Variable = Annotated[str | None, Option(help="The array to read where a store or MAT file has several.")]
Resize = Annotated[bool, Option("--resize", help="Scale maps of another size to their scenes.")]
Backbone = Annotated[
    str | None,
    Option(
        help="A folder or a hub name: timm/vgg16.tv_in1k, or for the readout model facebook/dinov2-small."
    ),
]
Device = Annotated[str, Option(help="Where PyTorch runs the network, such as cpu or cuda.")]


def check_out(out: Path | None, overwrite: bool, *inputs: Path) -> None:
    """Before long work: can its table be written?"""
    from msgaze.writers.tables import check_table_path

    if out is not None:
        check_table_path(out, overwrite, inputs)


def study(store: str, scenes: list[str] | None) -> Any:
    from msgaze.studies.choosing import choose_scenes

    paths = store if "," not in store or Path(store).exists() else names(store) or store
    return choose_scenes(mg.open_dataset(paths), scenes)


def resolver(ds: Any, resize: bool, variable: str | None, log_density: bool, **network: Any) -> Any:
    from msgaze.models.resolve import Resolver

    return Resolver(ds, resize, variable, log_density, **network)


def weightings(ds: Any, texts: list[str] | None) -> Any:
    if not texts or len(texts) == 1:
        return texts[0] if texts else None
    from msgaze.studies.sweep import side_by_side

    return side_by_side(ds, texts)


def names(text: str | None) -> Any:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def size(text: str) -> tuple[int, int]:
    height, _, width = text.lower().partition("x")
    if not (height.isdecimal() and width.isdecimal()):
        raise InputError(f"{text!r} is not a size. Write height x width, like 240x320.")
    return int(height), int(width)


def numbers(text: str | None) -> Any:
    """One number, or a list where there are several."""
    try:
        values = [float(part) for part in names(text) or []]
    except ValueError:
        raise InputError(f"{text!r} is not a number or a comma-separated list of numbers.") from None
    return values[0] if len(values) == 1 else values or None
