"""A study's images as files that read back as the same cube."""

import io
import json
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError
from msgaze.readers.folders import LABELS_FILE
from msgaze.store.lease import Claim
from msgaze.store.location import Location

# What BIDS allows in no path, and what would hide a file or leave the folder. Each byte is written as + and its hex.
_UNSAFE = re.compile(r"[^0-9a-zA-Z/_.-]|(?<![^/])(?:[./]|_(?=_MACOSX))|/$|\.(?=zarr/)")


def write(cube: xr.DataArray, folder: Path) -> list[str]:
    """Write 8-bit colour as PNG and all else as float TIFF. Returns each scene's path within the folder."""
    cube = cube if "band" in cube.dims else cube.expand_dims("band")
    labels = schema.labels(cube["scene"].values)
    stems = [_UNSAFE.sub(lambda match: "+" + match[0].encode().hex("+"), label) or "+" for label in labels]
    stems = ["_" * (stem[0] in "+-") + stem for stem in stems]  # A spreadsheet would take those for formulas.
    twins = (
        pd.Series(stems).groupby([stem.lower() for stem in stems]).cumcount()
    )  # Some disks ignore letter case.
    stems = [stem + f"++{n}" * (n > 0) for stem, n in zip(stems, twins, strict=True)]
    names = pd.Index([stem + (".png" if _is_photo(cube) else ".tif") for stem in stems])
    folder.mkdir()
    claim = Claim(Location.of(folder).fs, str(folder), os.fspath(folder))
    inputs = {
        "image": blocks.planes(cube, "band"),
        "name": blocks.Input(xr.DataArray(names.to_numpy(object), dims="scene")),
    }
    blocks.per_scene(partial(_write, claim), inputs, cube, {}, np.int64).compute()
    if len(names) != sum(len(files) for *_, files in os.walk(folder)):
        raise claim.unseen()
    if renamed := {stem: label for stem, label in zip(stems, labels, strict=True) if stem != label}:
        (folder / LABELS_FILE).write_text(json.dumps(renamed, indent=2))
    return list(names)


def options(cube: xr.DataArray) -> dict[str, Any]:
    """The keys of a recipe's [images] that the files do not hold."""
    if _is_photo(cube):
        return {}
    lengths = {
        name: np.atleast_1d(cube[name]) for name in ("wavelength_nm", "bandwidth_nm") if name in cube.coords
    }
    bands = {"bands": schema.labels(np.atleast_1d(cube["band"]))} if "band" in cube.coords else {}
    return bands | {name: values for name, values in lengths.items() if (values > 0).all()}


def _is_photo(cube: xr.DataArray) -> bool:
    named = "band" in cube.indexes and tuple(cube["band"].values) == schema.RGB
    return named and cube.attrs.get("bit_depth") == 8 and cube.dtype.kind == "f"


def _write(claim: Claim, scene: blocks.Scene, _: np.ndarray, image: np.ndarray, name: np.ndarray) -> None:
    import tifffile

    from msgaze.core.opencv import cv2

    claim.check()
    content = io.BytesIO()
    if name.item().endswith(".png"):
        if not (image.min() >= 0 and image.max() <= 1):
            raise InputError(
                f"The image of scene {scene.label} lies outside 0..1, but its attr bit_depth says 8. Delete that attr."
            )
        content.write(
            cv2.imencode(".png", np.rint(image[::-1].transpose(1, 2, 0) * 255).astype(np.uint8))[1].tobytes()
        )
    else:
        tifffile.imwrite(content, image, photometric="minisblack", compression="zlib", maxworkers=1)
    claim.put(f"{claim.root}/{name.item()}", content.getvalue())
