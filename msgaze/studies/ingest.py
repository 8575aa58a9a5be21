"""From a lab's files to a store: read, place, detect, exclude, tile, write."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr

from msgaze.core import schema, settings
from msgaze.core.errors import InputError, some
from msgaze.core.names import PathLike, fill, natural
from msgaze.gaze.detect import FIELDS, detect_fixations
from msgaze.gaze.drift import correct_drift
from msgaze.gaze.methods import METHODS
from msgaze.gaze.quality import exclude
from msgaze.imaging.tiles import tile
from msgaze.maps.heatmap import with_heatmap
from msgaze.maps.weights import fixation_points
from msgaze.readers import ragged
from msgaze.readers.collections import layouts
from msgaze.readers.cubes import CubeOptions, read_images
from msgaze.readers.folders import matching, without_extension
from msgaze.readers.parts import Parts, is_ignored
from msgaze.readers.trackers.hints import ListsFixations, Options
from msgaze.readers.trackers.physio import RECIPE
from msgaze.readers.trackers.reading import Kind, read, recordings_in
from msgaze.readers.trackers.recording import Recording
from msgaze.readers.traits import Traits
from msgaze.store.location import Location, StorageOptions
from msgaze.store.staging import refuse_existing
from msgaze.store.write import write_dataset
from msgaze.studies import recipe as recipes
from msgaze.studies.annotating import annotated
from msgaze.studies.recipe import Recipe

Layout = Literal["osie", "salicon", "isun", "maps", "blurred-maps", "mit1003", "cat2000"]


def ingest(
    store: PathLike,
    *,
    recipe: PathLike | None = None,
    images: PathLike | None = None,
    fixations: PathLike | None = None,
    gaze: PathLike | None = None,
    layout: Layout | None = None,
    source: PathLike | None = None,
    size: tuple[int, int] | None = None,
    observer_table: PathLike | None = None,
    scene_table: PathLike | None = None,
    px_per_degree: float | None = None,
    sigma_px: float | None = None,
    weight: str | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> list[str]:
    """Build a store, and return notes on what was read and left out.

    Give a `recipe`; or `images` or their `size`, with `fixations` or `gaze`; or a `layout` with its `source`. The
    same call continues an interrupted ingest.

    Parameters
    ----------
    store
        The folder or URL of the new store.
    recipe
        A TOML file, as docs/recipes.md describes it. The other arguments replace its entries.
    images
        A folder of images or cubes.
    fixations, gaze
        A file, folder or pattern of fixation tables, or of a tracker's samples.
    layout, source
        A published collection, and the folder that it was unpacked to. With a recipe, `source` is the folder that
        the recipe's paths start from.
    size
        The scenes' (height, width) in pixels, for a study without images.
    observer_table, scene_table
        Tables with a row for each observer, or each scene. Their other columns become coordinates.
    px_per_degree
        Image pixels in a degree of visual angle.
    sigma_px, weight
        The study's settings for heat maps: the blur, and weights by name.
    overwrite, storage_options
        As in `write_dataset`.

    Returns
    -------
    list of str
        The notes.
    """
    refuse_existing(Location.of(store, storage_options), overwrite)
    if gaze and not (recipe or layout) and Path(gaze, RECIPE).is_file():  # An export of msgaze's has its own.
        recipe, gaze = Path(gaze, RECIPE), None
    content = recipes.read_toml(Path(recipe)) if recipe else {}
    if bool(layout) != bool(source) and not (recipe and source):
        raise InputError("--layout and --source go together.")

    def given(path: PathLike) -> Path:
        return Path(path).absolute() if recipe else Path(path)

    if layout and source:
        content["collection"] = {"layout": layout, "source": given(source)}
    if images:
        content["images"] = content.get("images", {}) | {"path": given(images)}
        content.pop("scenes", None)
    content |= {
        name: [{"path": given(path)}] for name, path in {"fixations": fixations, "gaze": gaze}.items() if path
    }
    if size:
        content["scenes"] = dict(zip(("height", "width"), size, strict=False))
    for name, path in {"observer_table": observer_table, "scene_table": scene_table}.items():
        if path:
            own = content.get(name)
            content[name] = (own if isinstance(own, dict) else {}) | {"path": given(path)}
    if gaze and not {"images", "scenes", "collection"} & set(content) and Path(gaze, "stimuli").is_dir():
        content["images"] = {"path": given(gaze) / "stimuli"}  # Where BIDS keeps them.
    content |= {} if px_per_degree is None else {"px_per_degree": px_per_degree}
    if chosen := {name: v for name, v in {"sigma_px": sigma_px, "weight": weight}.items() if v is not None}:
        kept = {k: v for k, v in content.get("heatmap", {}).items() if k != "sigma_deg" or sigma_px is None}
        content["heatmap"] = kept | chosen
    root = (Path(source) if source else Path(recipe).parent) if recipe else Path()
    ds, notes = read_study(recipes.checked(content, root, recipe or "The options"))
    write_dataset(ds, store, overwrite=overwrite, resume=True, storage_options=storage_options)
    return notes


def images_in(path: str) -> xr.Dataset | None:
    """A plain folder of images as a lazy study. None for anything else, such as a whole or an unfinished store."""
    folder = Path(path).expanduser()
    if not folder.is_dir() or folder.suffix == ".zarr" or any(folder.glob("*/zarr.json")):
        return None
    return read_images(folder)[0]


def read_study(recipe: Recipe) -> tuple[xr.Dataset, list[str]]:
    """The dataset that a recipe describes, with lazy images, and the notes for the user."""
    sections = {"observer": recipe.observer_table, "scene": recipe.scene_table}
    traits = [Traits.read(table.path, dim, **table.given("path")) for dim, table in sections.items() if table]
    scenes, others = None, list[str]()
    if recipe.images:
        options = CubeOptions(**recipe.images.given("path", "pattern"))
        scenes, others = read_images(recipe.images.path, recipe.images.pattern, options)
    tiles, dropped = recipe.tiles, list[str]()
    if tiles and tiles.shown and scenes is not None:
        every = tile(scenes, **tiles.given("shown", "drop", "min_complexity"))["scene"].values
        scenes = tile(scenes, **tiles.given("shown"))
        dropped = sorted(set(every) - set(scenes["scene"].values), key=natural)
    found: dict[Kind, list[Recording]] = {"samples": [], "fixations": []}
    for kind, recording in (*_read(recipe, "fixations"), *_read(recipe, "samples")):
        found[kind].append(recording)
    tables, recordings = found["fixations"], found["samples"]
    if recipe.collection:
        collection = layouts.Collection(scenes=scenes, **recipe.collection.given("layout"))
        parts = layouts.LAYOUTS[recipe.collection.layout](collection)
    else:
        parts = Parts(_bare_scenes(recipe, [*tables, *recordings]) if scenes is None else scenes)
    parts.note_files(others)
    if "cube" in parts.scenes and (bad := parts.scenes["cube"].attrs.get("bad_bands")):
        parts.notes.append(f"left out the bands that the files call bad: number {some(bad)}")
    parts.notes += [f"dropped {len(dropped):,} empty tiles, with any gaze on them"] if dropped else []
    parts.screen, parts.ignore = recipe.screen, [*recipe.ignore, *dropped]
    parts.px_per_degree = recipe.px_per_degree or parts.px_per_degree
    heatmap = recipe.heatmap.given()
    if "sigma_deg" in heatmap:
        parts.settings.pop("sigma_px", None)
    parts.settings |= {name: value for name in ("title", "simulated") if (value := getattr(recipe, name))}
    for table in tables:
        parts.add_listed(table)
    real = all(recording.has_real_fixations() for recording in recordings)
    while recordings:
        parts.add_recording(recordings.pop(0))
    ds = parts.assemble()
    # An export of msgaze's lists all fixations, so a trial without any is not one to detect them in.
    complete = tables and recipe.gaze and all(Path(source.path, RECIPE).is_file() for source in recipe.gaze)
    if recipe.detection or not complete:
        ds = _with_fixations(ds, recipe, real, parts.notes)
    ds = ds.assign_attrs(heatmap)
    if recipe.drift:
        ds = correct_drift(ds, **recipe.drift.given())
    if rules := recipe.exclude.given():
        ds = exclude(ds, **rules)
    if tiles and not tiles.shown:
        ds = tile(ds, **tiles.given("shown"))
    ds, notes = annotated(ds, traits)
    parts.notes += notes
    if "weight" in heatmap and "fixation_x" in ds:
        fixation_points(ds, None).sum().compute()  # Weights that cannot work must not become the study's.
    return with_heatmap(settings.pinned(ds) if "recorded" in ds and settings.given(ds) else ds), parts.notes


def _bare_scenes(recipe: Recipe, recordings: list[Recording]) -> xr.Dataset:
    named = {str(name) for recording in recordings for name in recording.scenes().unique()}
    names = {without_extension(name) for name in named if not is_ignored(name, recipe.ignore)}
    if not names or recipe.scenes is None:
        raise InputError("A study without images needs [[gaze]] or [[fixations]].")
    return schema.canvas(sorted(names, key=natural), (recipe.scenes.height, recipe.scenes.width))


def _read(recipe: Recipe, kind: Kind) -> Iterator[tuple[Kind, Recording]]:
    """Each recording of each source, with the labels that the recipe or the file's path gives it."""
    for source in recipe.fixations if kind == "fixations" else recipe.gaze:
        matched = matching(source.path)
        for path, *others in recordings_in(matched):
            fields = next(matched[place] for place in (path, *path.parents) if place in matched)
            labels = {name: fields[name] for name in schema.TRIAL if name in fields}
            labels |= {name: fill(text, fields) for name in schema.TRIAL if (text := getattr(source, name))}
            options = Options(
                **source.given("path", "index_base", *schema.TRIAL),
                labels=labels,
                companions=others,
                ignore=recipe.ignore,
            )
            try:
                found, recording = kind, read(path, kind, options)
            except ListsFixations:
                found, recording = "fixations", read(path, "fixations", options)
            if source.index_base:
                ones = np.ones((len(recording.trials), 2))
                recording.move(ones / 2, ones)
            yield found, recording


def _with_fixations(ds: xr.Dataset, recipe: Recipe, real: bool, notes: list[str]) -> xr.Dataset:
    """Detect fixations in the trials that have only samples, or in all where the recipe names a method."""
    if "gaze_x" not in ds:
        if recipe.detection:
            raise InputError(
                "[detection] needs gaze samples, and the recipe reads none. Remove it, or add [[gaze]]."
            )
        return ds
    sampled = ds["gaze_t"].isel(sample=0).notnull().compute()
    method: Any = recipe.detection.method if recipe.detection else "recorded" if real else "auto"
    # Fixations that came with the samples are the tracker's own, and more exact than its labels.
    own = "fixation_x" in ds and method == "recorded" and not (recipe.fixations or recipe.collection)
    if "fixation_x" in ds and (own or not recipe.detection):
        sampled &= ds["fixation_x"].isel(fixation=0).isnull().compute() & bool(recipe.gaze)
    if not sampled.any():
        notes += ["fixations: recorded, as the files state them"] if own else []
        return ds.assign_attrs(detection=method) if own else ds
    if METHODS[method].degrees and "px_per_degree" not in ds.coords:
        raise InputError(
            f"Detecting fixations in {recipe.gaze[0].path if recipe.gaze else 'the samples'} needs degrees, and the "
            "screen size is missing. Give its size in px and mm and its distance under [screen] in a recipe, "
            "or pass --px-per-degree."
        )
    why = (
        "as the recipe says"
        if recipe.detection
        else "as the files label them"
        if real
        else "as the files hold no real ones"
    )
    notes.append(f"fixations: {method}, {why}")
    detected = detect_fixations(ds, method, **(recipe.detection.given("method") if recipe.detection else {}))
    names = [variable.name for variable in FIELDS]
    trial, values = ragged.rows(detected, names)
    if "fixation_x" in ds:
        listed, old = ragged.rows(ds, names)
        new, kept = sampled.values.flat[trial], ~sampled.values.flat[listed]
        trial, values = np.append(trial[new], listed[kept]), np.concatenate([values[new], old[kept]])
    found = ragged.padded(sampled.shape, trial, dict(zip(FIELDS, values.T, strict=True)))
    return detected.drop_dims("fixation").assign(found)
