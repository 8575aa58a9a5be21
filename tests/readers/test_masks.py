"""Folders of masks, and areas that only some scenes have."""

import made
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import msgaze as mg

BOXES = {"eyes": {"s0": (0, 0, 20, 15), "s2": (5, 5, 40, 30)}, "mouth": {"s2": (20, 0, 40, 20)}}
MEASURES = ["count", "visits", "first_duration_ms", "dwell_share", "transitions"]


def paint(folder, ds, template, boxes=BOXES):
    for area, by_scene in boxes.items():
        for scene, (left, top, right, bottom) in by_scene.items():
            mask = np.zeros((int(ds.height.sel(scene=scene)), int(ds.width.sel(scene=scene))), "u1")
            mask[top:bottom, left:right] = 255
            file = folder / template.format(area=area, scene=scene)
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(mask).save(file)


@pytest.mark.parametrize(
    ("template", "needed"),
    [("{area}/{scene}.png", False), ("{scene}/{area}.png", False), ("{scene}_{area}.png", True)],
)
def test_masks_in_any_layout_equal_their_boxes(tmp_path, template, needed):
    ds = made.study()
    paint(tmp_path, ds, template)
    masks = mg.read_areas(tmp_path, like=ds, pattern=template if needed else None)
    found = mg.aoi(ds, masks, measures=MEASURES).compute()
    xr.testing.assert_equal(found, mg.aoi(ds, BOXES, measures=MEASURES))
    known = found["visits"].notnull().all(["observer", "task"]).values.tolist()
    assert known == [[True, False], [False, False], [True, True], [False, False]]
    assert found.transitions.sel(scene="s0").notnull().sum() == 4 * 2


def test_doubtful_folders_are_refused(tmp_path):
    ds = made.study()
    paint(tmp_path / "typo", ds, "{area}/{scene}.png")
    (tmp_path / "typo/eyes/s2.png").rename(tmp_path / "typo/eyes/s22.png")
    with pytest.raises(mg.InputError, match="s22.png is the mask of no scene"):
        mg.read_areas(tmp_path / "typo", like=ds)
    paint(tmp_path / "both", ds, "{area}/{scene}.png", {"s2": {"s0": (0, 0, 9, 9)}})
    with pytest.raises(mg.InputError, match="Set `pattern`"):
        mg.read_areas(tmp_path / "both", like=ds)
    assert list(mg.read_areas(tmp_path / "both", like=ds, pattern="{scene}/{area}.*")) == ["s0"]
    with pytest.raises(mg.InputError, match="No mask"):
        mg.read_areas(tmp_path / "both", like=ds, pattern="{scene}.tif")


def test_the_command_with_chosen_scenes(tmp_path, cli):
    mg.write_dataset(ds := made.study(), tmp_path / "s.zarr")
    paint(tmp_path / "masks", ds, "{scene}/{area}.png")
    out = tmp_path / "a.csv"
    ran = cli("aoi", tmp_path / "s.zarr", tmp_path / "masks", "--scenes", "s0,s1", "--out", out)
    assert ran.code == 0, ran.err
    assert pd.read_csv(out).groupby(["scene", "area"]).visits.count().to_dict() == {("s0", "eyes"): 8}
