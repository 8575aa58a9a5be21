"""The readout model, on a small backbone of random weights."""

import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import msgaze as mg
from msgaze.core import schema
from msgaze.imaging.letterbox import in_patches
from msgaze.models.learned import saved

EDGES = [0, 1, 2, 4, 7, np.inf]


def spots(n=21, cue=False, seed=0):
    """Simulated gaze that starts on the left, and then goes to a spot. With `cue`, the spot shows only at 850 nm."""
    rng = np.random.default_rng(seed)
    ds = schema.canvas([f"s{i}" for i in range(n)], [(48, 72)] * (n - 1) + [(48, 30)])
    size = np.stack([ds.height, ds.width], axis=1)[:, None, None, None]
    places = rng.uniform(0.15, 0.85, (n, 1, 1, 1, 2)) * size
    aims = np.where(np.arange(8)[:, None] == 0, size * (0.5, 0.15), places)
    y, x = np.moveaxis(aims + rng.normal(0, 3, (n, 5, 1, 8, 2)), -1, 0)
    top, left = (xr.DataArray(part, dims="scene") for part in places[:, 0, 0, 0].T)
    spot = ((ds.y - top) ** 2 + (ds.x - left) ** 2 < 36).transpose("scene", "y", "x").values[:, None]
    bands = [*schema.RGB, "NIR"][: 3 + cue]
    shown = np.array([band == "NIR" or not cue for band in bands])[:, None, None]
    cube, dims = 0.8 * spot * shown + 0.2 * rng.random((n, len(bands), 48, 72)), schema.FIXATION_X.dims
    ds = ds.assign(cube=(schema.CUBE.dims, cube.astype("f4")), fixation_x=(dims, x), fixation_y=(dims, y))
    waves = ("band", [650.0, 550, 450, 850][: len(bands)])
    return ds.assign_coords(band=bands, wavelength_nm=waves, observer=list("abcde"), task=["free"])


@pytest.fixture(scope="module")
def quick(dino):
    return {"model": "readout", "backbone": dino, "size": (48, 72), "batch": 2, "epochs": 6}


@pytest.fixture(scope="module")
def model(quick, tmp_path_factory):
    return mg.train(spots(), tmp_path_factory.mktemp("readout") / "m", **quick)


def bits(maps, ds, **options):
    return mg.score(maps, ds, metrics="ig", **options).ig


@pytest.mark.parametrize("shape", [(600, 800), (172, 288), (2000, 300), (3, 9000), (5, 5)])
def test_any_shape_gets_about_the_same_number_of_patches(shape):
    rows, columns = np.divide(in_patches(shape, (336, 448), 14), 14)
    assert rows * columns == pytest.approx(768, rel=0.06)
    assert rows == 1 or columns / rows == pytest.approx(shape[1] / shape[0], rel=0.07)


def test_the_backbone_gives_transformers_own_tokens_with_and_without_bfloat16(dino, monkeypatch):
    import torch
    from transformers import Dinov2Backbone

    from msgaze.models.learned.networks import dino as module

    image, mean, sd = (
        torch.rand(1, 3, 24, 40),
        *(torch.tensor(values)[:, None, None] for values in module.IMAGENET),
    )
    with torch.no_grad():
        first, second = Dinov2Backbone.from_pretrained(str(dino), out_indices=[1, 2])(
            (image - mean) / sd
        ).feature_maps
    for has, tolerance in ((False, 1e-5), (True, 0.1)):
        monkeypatch.setattr(module, "has_bfloat16", lambda has=has: has)
        ours = module.read_dino(dino / "model.safetensors").placed(torch.device("cpu"))(image)
        assert ours.dtype == (torch.bfloat16 if has else torch.float32)
        torch.testing.assert_close(
            ours.float(), torch.cat([first, first, second, second], 1), atol=tolerance, rtol=0
        )


def test_densities_find_the_spot_in_unseen_scenes_of_any_shape(model, no_compute, cluster):
    fresh = spots(4, seed=1)
    with no_compute():
        lazy = mg.predict(fresh.cube.copy(data=fresh.cube.chunk(scene=2).data), model.folder)
    maps = lazy.compute(scheduler="synchronous")
    xr.testing.assert_identical(lazy.compute(scheduler=cluster), maps)
    np.testing.assert_allclose(maps.sum(["y", "x"]), 1, rtol=1e-5)
    assert (bits(maps, fresh) > 1).all() and maps[-1, :, 30:].isnull().all()
    assert sorted(path.name for path in model.folder.rglob("*.*")) == sorted(
        ["readout.json", "test-maps.npy", "config.json", *["model.safetensors"] * 2]
    )


def test_the_validation_loss_is_the_likelihood_that_score_gives(model):
    ds = spots().sel(scene=model.settings.split["validation"])
    maps, weights = mg.predict(ds, model, per_window=True), mg.weights.window(ds, edges_index=EDGES)
    maps = maps.drop_vars(schema.learnt_names(maps))
    counts = (weights * mg.weights.on_image(ds)).sum(["observer", "fixation"])
    own, pooled = (
        float(bits(one, ds, weights=weights).weighted(counts).mean())
        for one in (
            maps,
            maps.weighted(xr.DataArray(model.settings.windows.shares, dims="window")).mean("window"),
        )
    )
    assert own == pytest.approx(-min(epoch.validation_loss for epoch in model.settings.history), abs=0.06)
    assert own > pooled + 0.15
    mixture = mg.predict(ds, model)
    mixture = mixture.drop_vars(schema.learnt_names(mixture))
    assert float(bits(mixture, ds, weights=weights).weighted(counts).mean()) == pytest.approx(
        pooled, abs=1e-4
    )
    with pytest.raises(mg.InputError, match="windows by index, and the weights by ms"):
        bits(maps, ds.assign(fixation_onset=ds.fixation_x * 0), weights=f"window(edges_ms={EDGES})")


def test_saved_test_maps_equal_predictions_and_learnt_scenes_get_no_score(model):
    ds, test = spots(), model.settings.split["test"]
    np.testing.assert_allclose(model.test_maps(ds), mg.predict(ds.sel(scene=test), model), rtol=5e-3)
    result = mg.evaluate(ds, [model], metrics="ig", gold=False)
    assert result.scored_as[1] == "density" and sorted(result.dropna("scene").scene.values) == test


def test_learnt_images_are_known_after_preprocessing(model):
    ds = spots()
    for changed in (ds.cube**0.5, ds.cube.copy(data=ds.cube.values * np.float32([1, 0.2, 1])[:, None, None])):
        assert bits(mg.predict(changed, model), ds).count() == len(model.settings.split["test"])


def test_a_resumed_run_equals_an_unbroken_one(quick, tmp_path, monkeypatch):
    from msgaze.models.learned.networks import loop

    ds, options, save = spots(7), quick | {"epochs": 3}, loop._checkpoint
    clean = mg.train(ds, tmp_path / "clean", **options)

    def fragile(*state):
        save(*state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "_checkpoint", fragile)
        mg.train(ds, tmp_path / "m", **options)
    resumed = mg.train(ds, tmp_path / "m", **options)
    assert len({(one.folder / "model.safetensors").read_bytes() for one in (clean, resumed)}) == 1
    assert mg.train(ds, tmp_path / "m", **options) == resumed


def test_fine_tuning_keeps_what_was_learnt_and_from_which_images(model, tmp_path):
    ds = spots(7, seed=2).assign(fixation_onset=lambda ds: ds.fixation_x * 0 + 250 * np.arange(8))
    tuned = mg.train(
        ds, tmp_path / "m", model="readout", start=model, weights="window(edges_ms=[0, 250, inf])", epochs=1
    )
    assert mg.predict(ds.isel(scene=[0]), tuned, per_window=True).window.values.tolist() == [
        "0 to 250",
        "250 to inf",
    ]
    assert bits(tuned, ds).mean() > 1.5
    assert bits(tuned, spots()).count() == len(model.settings.split["test"])
    with pytest.raises(mg.StoreError, match="the model to start from"):
        mg.train(ds, model.folder, model="readout", start=model, overwrite=True)


def test_unordered_gaze_gives_one_density_and_another_backbone_is_refused(model, quick, dino, tmp_path):
    from safetensors.torch import load_file, save_file

    ds = spots(7).assign_attrs(fixation_order="unknown")
    single = mg.train(ds, tmp_path / "m", **quick | {"epochs": 1})
    with pytest.raises(mg.InputError, match="has no windows"):
        mg.predict(ds, single, per_window=True)
    file = shutil.copytree(dino, tmp_path / "other") / "model.safetensors"
    save_file({name: tensor + 0.01 for name, tensor in load_file(file).items()}, file)
    with pytest.raises(mg.InputError, match="is not the backbone"):
        mg.predict(ds, mg.load_model(model.folder, backbone=file.parent))


def test_a_cue_in_the_near_infrared_needs_that_band(quick, tmp_path, cli):
    mg.write_dataset(spots(28, cue=True), tmp_path / "s.zarr")
    options = [
        "--model",
        "readout",
        "--backbone",
        quick["backbone"],
        "--size",
        "48x72",
        "--batch",
        2,
        "--epochs",
        6,
    ]
    options += ["--bands", "visible", "--bands", "all", "--seeds", 1, "--out", tmp_path / "t.csv"]
    ran = cli("compare-training", tmp_path / "s.zarr", tmp_path / "runs", *options)
    means = pd.read_csv(tmp_path / "t.csv").groupby("training").ig.mean()
    assert "Each training less visible" in ran.out and means["all"] > means["visible"] + 1
    with pytest.raises(mg.InputError, match="Scale the cube as in training"):
        mg.predict(spots(2, cue=True).cube / 4095, tmp_path / "runs/all/seed-0")


def test_windows_are_mixed_as_each_ground_truth_asks(quick, tmp_path):
    ds, first = spots(7), "window(edges_index=[0, 1])"
    scores = mg.compare_training(
        ds, tmp_path, weights="windows", truths=first, seeds=[0], **quick | {"epochs": 2}
    )
    assert scores.truth.values.tolist() == ["plain", first]
    assert mg.load_model(tmp_path / "plain/seed-0").settings.windows.shares == [1]
    maps = mg.predict(ds, tmp_path / "windows/seed-0", per_window=True).isel(window=[0])
    expected = bits(maps, ds, weights=first).sel(scene=scores.scene)
    np.testing.assert_allclose(
        scores.ig.sel(truth=first, training="windows").squeeze(), expected.squeeze(), atol=2e-3
    )


def test_the_pretrained_head_is_small_and_predicts_a_folder_of_images(model, tmp_path, monkeypatch, cli):
    assert sum(file.stat().st_size for file in saved.PRETRAINED.iterdir()) < 500_000
    assert len(mg.load_model("readout").settings.seen) == 994
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    pixels = (255 * spots(2, seed=3).cube[0].transpose(..., "band").values).astype("u1")
    Image.fromarray(pixels).save("photos/a.png")
    ran = cli("predict", "photos", "maps.zarr", "--model", model.folder, "--per-window")
    expected = mg.predict(xr.DataArray(pixels, dims=("y", "x", "band")), model, per_window=True)
    assert ran.code == 0
    np.testing.assert_allclose(mg.open_dataset("maps.zarr").maps[0], expected, rtol=1e-4)
    assert (
        "is not the backbone"
        in cli(
            "predict", "photos", "b.zarr", "--model", "readout", "--backbone", model.folder / "backbone"
        ).err
    )


def test_the_pretrained_weights_fit_the_head_and_expect_first_fixations_in_the_middle():
    torch = pytest.importorskip("torch")
    from msgaze.models.learned.networks import readout, readout_course

    head = readout.Head(1536, len(mg.load_model("readout").windows["window"]), 0).eval()
    head.load_state_dict(readout_course._state(saved.PRETRAINED))
    logs = head(head.mean[:, None, None].expand(-1, 24, 32))
    assert logs[0, 48, 64] > logs[-1, 48, 64] > logs[-1, 0, 0] and torch.isfinite(logs).all()
