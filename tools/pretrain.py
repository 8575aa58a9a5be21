"""Trains the readout head that the package ships: python tools/pretrain.py stores/osie.zarr stores/liang.zarr WORK

It learns from the default training split of each collection, and keeps the best epoch on their validation scenes.
"""

import argparse
import logging
from pathlib import Path

import safetensors.torch
import torch

import msgaze as mg
from msgaze.core import schema
from msgaze.models.learned import saved
from msgaze.models.learned.networks.readout_course import SCALE
from msgaze.models.learned.split import PARTS, USUAL, split_scenes


def joined(stores, work):
    """Both collections as one, with their names before their labels, and each one's own split."""
    split = {part: [] for part in PARTS}
    for name, store in stores.items():
        ds = mg.open_dataset(store).sel(task=["free"])
        for part, scenes in split_scenes(ds, USUAL).items():
            split[part] += [f"{name}/{scene}" for scene in scenes]
        if not (work / f"{name}.zarr").exists():
            ds = ds[["cube", "fixation_x", "fixation_y"]].drop_attrs(deep=False)
            ds = ds.drop_vars(["px_per_degree", "study_settings"], errors="ignore")
            labels = {
                dim: schema.labels([f"{name}/{old}" for old in ds[dim].values])
                for dim in ("scene", "observer")
            }
            mg.write_dataset(ds.assign_coords(labels), work / f"{name}.zarr")
    return mg.open_dataset([work / f"{name}.zarr" for name in stores]), split


def in_8_bits(state):
    """Each row of a weight gets a factor of its own. The few other values stay as they are."""
    small = dict(state)
    for name, tensor in state.items():
        if name.endswith("weight"):
            scale = tensor.abs().amax(dim=tuple(range(1, tensor.ndim)), keepdim=True).clamp(min=1e-12) / 127
            small |= {name: (tensor / scale).round().to(torch.int8), name + SCALE: scale}
    return small


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("osie", "liang", "work"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("--cache", type=Path)
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("msgaze").setLevel(logging.INFO)
    ds, split = joined({"osie": given.osie, "liang": given.liang}, given.work)
    model = mg.train(ds, given.work / "head", model="readout", split=split, cache=given.cache)
    state = safetensors.torch.load_file(model.folder / saved.WEIGHTS)
    (saved.PRETRAINED / saved.WEIGHTS).write_bytes(safetensors.torch.save(in_8_bits(state)))
    saved.write_settings(saved.PRETRAINED, model.settings.model_copy(update={"captures": None}), indent=None)
