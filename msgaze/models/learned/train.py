"""Training a model on a study."""

import logging
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr
from pydantic import ValidationError

from msgaze.core import schema
from msgaze.core.errors import InputError, StoreError, choose, some
from msgaze.core.graphs import tokenize
from msgaze.core.names import PathLike
from msgaze.imaging.bands import cube_of, rgb
from msgaze.imaging.views import RGB, Bands, View
from msgaze.maps.weights import Weights
from msgaze.models.learned import memory, saved
from msgaze.models.learned.split import USUAL, Split, split_scenes
from msgaze.models.learned.trained import TrainedModel, load_model
from msgaze.store.staging import refuse_existing, staged

Optimizer = Literal["sgd", "adam"]
_log = logging.getLogger("msgaze")


def train(
    ds: xr.Dataset,
    folder: PathLike,
    *,
    model: saved.Architecture = "mlnet",
    weights: Weights = None,
    sigma_px: float | None = None,
    bands: Bands | None = None,
    size: tuple[int, int] | None = None,
    split: Split = USUAL,
    frozen: bool = False,
    start: PathLike | TrainedModel | None = None,
    backbone: PathLike | None = None,
    optimizer: Optimizer | None = None,
    rate: float | None = None,
    batch: int | None = None,
    epochs: int | None = None,
    patience: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    cache: PathLike | None = None,
    overwrite: bool = False,
) -> TrainedModel:
    """Train a model on a study's gaze, and save it in a new folder.

    The same call continues an interrupted run from its last whole epoch, and returns a finished one as it is.

    Parameters
    ----------
    ds
        A dataset with images and fixations.
    folder
        Where the model is saved.
    model
        "mlnet" learns heat maps. "readout" learns densities by the likelihood of the fixations, on a frozen DINOv2.
    weights, sigma_px
        The targets, as in `heatmap`; the readout model needs no sigma. Observers and tasks are pooled. It learns a
        density for each `window` of the weights, by default for the fixations 0, 1, 2 to 3, 4 to 6, and 7 on.
    bands
        "rgb", "all", "visible", or bands by name; by default RGB, or those of `start`. For other bands than RGB,
        MLNet's first layer is widened, and the readout model gets a branch.
    size
        (height, width) of the network's input. MLNet fits each scene into it, 480x640 by default. The readout model
        scales each to this area, 336x448 by default, in its own proportions.
    split
        The shares of the scenes that train, validate and test; or their labels, as a dict of those three.
        The tiles of one capture stay in one part.
    frozen
        Train only MLNet's head, on features that are computed once. The readout model always does.
    start
        A readout model to fine-tune: its folder, or "readout" for the pretrained one.
    backbone
        A model on the Hugging Face hub, or a folder with its files: timm/vgg16.tv_in1k for MLNet, and
        facebook/dinov2-small for the readout model.
    optimizer, rate
        MLNet has "sgd" at 0.001, or when frozen "adam" at 0.0003. The readout model has "adam" at 0.002, or 0.0005
        from a `start`.
    batch
        The number of scenes in a step: 10 for MLNet, and 8 for the readout model.
    epochs, patience
        Training stops after `patience` epochs without a lower validation loss, and keeps the best weights. MLNet has
        50 and 3. The readout model runs all its epochs: 8, or up to 30 for few scenes.
    seed
        Of the initial weights, the order of scenes and the dropout. The split does not depend on it.
    device
        PyTorch's name for it, such as "cuda".
    cache
        A folder that keeps a frozen backbone's features for other runs.
    overwrite
        Train anew, and replace the model in `folder`.

    Returns
    -------
    TrainedModel
        The saved model, as `load_model` opens it.
    """
    from msgaze.models.learned.networks import devices, loop
    from msgaze.models.learned.networks.architectures import ARCHITECTURES
    from msgaze.models.learned.networks.course import Choices, Start

    architecture = ARCHITECTURES[choose("architecture", model, ARCHITECTURES)]
    first = None if start is None else _first(start, folder)
    _check_places(folder, cache, overwrite)
    place, begun = devices.device(device), Start(first.folder, first.settings) if first else None
    bands = (first.settings.bands if first and first.settings.shown else RGB) if bands is None else bands
    course = architecture(ds, Choices(size, bands, weights, sigma_px, backbone, frozen, optimizer, begun))
    data = course.data
    usable = set(data.scenes)
    parts = {part: [s for s in scenes if s in usable] for part, scenes in split_scenes(ds, split).items()}
    if not (parts["train"] and parts["validation"]):
        raise InputError(
            f"Of {len(data)} scenes with fixations, {len(parts['train'])} would train and "
            f"{len(parts['validation'])} validate. Both need at least one: add scenes, or change the split."
        )
    inherited = first.settings.seen + first.settings.inherited if first else []
    learnt, unseen = _remembered(ds, data.view, parts, first, inherited)
    if dropped := len(parts["test"]) - len(unseen):
        _log.warning(
            "%d of %d test scenes are left out: the model knows their images.", dropped, len(parts["test"])
        )
    parts["test"] = unseen
    position = {scene: i for i, scene in enumerate(data.scenes)}
    rows = {part: [position[scene] for scene in scenes] for part, scenes in parts.items()}
    given = {"rate": rate, "batch": batch, "epochs": epochs, "patience": patience}
    options: dict[str, Any] = course.described(rows, batch)
    options |= {name: value for name, value in given.items() if value is not None}
    options |= {"seed": seed, "split": parts}
    steering = ("frozen", "seed", "batch", "split", "optimizer", "rate", *["epochs"] * course.scheduled)
    known = "wavelength_nm" in ds.coords and not data.view.colour
    captures = [*schema.captures(ds.sel(scene=parts["train"] + parts["validation"]))]
    try:
        settings = saved.Settings(
            job=tokenize(*course.identity(), {name: options[name] for name in steering}),
            model=model,
            size=data.size,
            bands=data.bands,
            wavelength_nm=np.atleast_1d(ds["wavelength_nm"])[list(data.view.bands)].tolist()
            if known
            else None,
            targets=data.settings,
            learnt=learnt,
            captures=captures,
            inherited=inherited,
            simulated=bool(ds.attrs.get("simulated")),
            **options,
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{fault['loc'][0]} cannot be {fault['input']!r}. {fault['msg']}.") from None
    if saved.is_model(folder) and not overwrite:
        there = saved.read_settings(folder)
        differing = [
            name
            for name, value in settings
            if name not in ("history", "learnt", "captures") and getattr(there, name) != value
        ]
        if not differing:
            return load_model(folder, device=device)
        what = some(name for name in differing if name != "job") or "its data"
        raise StoreError(
            f"{folder} already exists, and differs in {what}. "
            "Choose another name, or pass --overwrite (overwrite=True) to train anew."
        )
    with staged(folder, overwrite, settings.job) as work:
        work.mkdir(exist_ok=True)
        loop.fit(course, settings, rows, work, None if cache is None else Path(cache).expanduser(), place)
    return load_model(folder, device=device)


def _first(start: PathLike | TrainedModel, folder: PathLike) -> TrainedModel:
    first = start if isinstance(start, TrainedModel) else load_model(start)
    if first.settings.model != saved.READOUT:
        raise InputError(f"{first.folder} is no readout model, so training cannot start from it.")
    if first.folder == Path(folder).expanduser().resolve():
        raise StoreError(
            f"{folder} is the model to start from, so it is not overwritten. Choose another name."
        )
    return first


def _remembered(
    ds: xr.Dataset, view: View, parts: dict[str, list[str]], first: TrainedModel | None, inherited: list[str]
) -> tuple[str, list[str]]:
    """The images to be learnt from, and the test scenes that are not among those under another label."""
    images = rgb(ds) if view.colour else cube_of(ds)
    images = images if "band" in images.dims else images.expand_dims("band")
    images = images if view.colour else images.isel(band=list(view.bands))
    small = dict(zip(map(str, schema.scenes(ds)["label"]), memory.thumbnails(images), strict=True))
    learnt = memory.as_text(np.array([small[scene] for scene in parts["train"] + parts["validation"]]))
    learnt += (
        first and first.settings.learnt
    ) or ""  # A thumbnail is whole groups of base64, so the texts join.
    known = memory.Memory.read(learnt, seen=[""] * len(parts["train"] + parts["validation"]) + inherited)
    return learnt, [scene for scene in parts["test"] if not known.knows(small[scene], scene)]


def _check_places(folder: PathLike, cache: PathLike | None, overwrite: bool) -> None:
    """The folder is replaced as a whole, so nothing else may live in it."""
    target = Path(folder).expanduser().resolve()
    if cache is not None and Path(cache).expanduser().resolve().is_relative_to(target):
        raise InputError(f"The cache {cache} lies in the model's folder. Put it beside that.")
    if overwrite and target.exists():
        file = saved.settings_file(folder)
        own = {file.name, saved.WEIGHTS, saved.TEST_MAPS} if file else set()
        own |= {saved.OWN_BACKBONE} if file and file.stem == saved.READOUT else set()
        if others := sorted(
            {path.name for path in target.iterdir()} - own if target.is_dir() else {target.name}
        ):
            raise StoreError(f"{folder} holds {some(others)}, so it is not overwritten. Choose another name.")
    elif not saved.is_model(folder):
        refuse_existing(folder, False)
