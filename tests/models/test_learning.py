"""MLNet, on a narrow backbone of random weights."""

import json
import pickle
import re
import shutil
import subprocess
import sys

import made
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage, stats

import msgaze as mg
from msgaze.core import schema
from msgaze.imaging.letterbox import fitted, restored
from msgaze.models.learned.split import split_scenes

SIZE = (64, 96)


def spots(n=21, bands=("R", "G", "B")):
    """Each image has a bright spot, which the first fixations hit. The later ones fall anywhere."""
    rng = np.random.default_rng(0)
    ds = schema.canvas([f"s{i}" for i in range(n)], [(48, 72)] * (n - 1) + [(48, 40)])
    size = np.stack([ds.height, ds.width], axis=1)[:, None, None, None]
    places = rng.uniform(0.15, 0.85, (n, 1, 1, 1, 2)) * size
    spread = np.linspace(0.02, 0.5, 8)[:, None] ** 1.5 * size
    y, x = np.moveaxis(places + rng.normal(0, 1, (n, 5, 1, 8, 2)) * spread, -1, 0)
    top, left = (xr.DataArray(part, dims="scene") for part in places[:, 0, 0, 0].T)
    spot = ((ds.y - top) ** 2 + (ds.x - left) ** 2 < 25).transpose("scene", "y", "x").values[:, None]
    cube = (0.8 * spot + 0.2 * rng.random((n, len(bands), 48, 72))).astype("f4")
    dims = schema.FIXATION_X.dims
    ds = ds.assign(cube=(schema.CUBE.dims, cube), fixation_x=(dims, x), fixation_y=(dims, y))
    return ds.assign_coords(band=list(bands), observer=list("abcde"), task=["free"]).assign_attrs(
        sigma_px=4.0
    )


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    mg.write_dataset(spots(), path := tmp_path_factory.mktemp("spots") / "spots.zarr")
    return path


@pytest.fixture(scope="module")
def quick(backbone):
    return {"backbone": backbone, "size": SIZE, "batch": 2, "optimizer": "adam", "rate": 1e-3}


@pytest.fixture(scope="module")
def model(store, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model") / "mlnet"
    return mg.train(mg.open_dataset(store), folder, frozen=True, epochs=12, **quick)


def network(backbone, size=(160, 240)):
    from msgaze.models.learned.networks import vgg
    from msgaze.nn import MLNet

    return MLNet(vgg.read_vgg(vgg.weights_file(backbone)), size)


def test_the_network_and_its_loss_equal_a_layer_by_layer_version(backbone):
    import torch
    from torch import nn

    ours = network(backbone).eval()
    ours.prior.data.uniform_(-1.5, 0.5)
    assert ours.prior.shape == (1, 1, 2, 3)
    layers = []
    for number in range(30):
        pool = nn.MaxPool2d(2) if number in (4, 9, 16) else nn.ReLU()
        layers.append(dict(ours.backbone.features.items()).get(str(number), pool))
    layers[23] = nn.Sequential(nn.ConstantPad2d((0, 1, 0, 1), -np.inf), nn.MaxPool2d(2, 1))
    images, targets = torch.rand(2, 3, 160, 240), torch.rand(2, 20, 30)
    x = (images - torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1)) / torch.tensor(
        [0.229, 0.224, 0.225]
    ).view(3, 1, 1)
    with torch.no_grad():
        features = torch.cat([nn.Sequential(*layers[:stop])(x) for stop in (17, 24, 30)], dim=1)
        head = nn.Sequential(ours.encode, nn.ReLU(), ours.readout, nn.ReLU())(features)[:, 0].numpy()
        maps, prior = ours(images), ours.prior[0, 0].numpy()
        loss = float(ours.loss(maps, targets))
    expected = np.maximum(head * ndimage.zoom(1 + prior, 10, order=1, mode="nearest", grid_mode=True), 0)
    np.testing.assert_allclose(maps, expected, rtol=1e-4, atol=1e-5)
    z, y = expected / (expected.max(axis=(1, 2), keepdims=True) + 1e-8), targets.numpy()
    assert loss == pytest.approx(np.mean((z - y) ** 2 / (1.1 - y)) + np.mean(prior**2), rel=1e-4)


def test_the_quick_dropout_is_a_convolution_of_half_of_the_features(backbone):
    import torch

    ours, features = network(backbone), torch.rand(2, 80, 9, 11, requires_grad=True)
    ours.encode.bias.data.normal_()
    result = ours._encoded_with_dropout(features)
    (result * torch.rand_like(result)).sum().backward()
    kept = features.grad != 0
    assert kept.float().mean() == pytest.approx(0.5, abs=0.015)
    assert abs(np.corrcoef(kept[:, 1:].flatten(), kept[:, :-1].flatten())[0, 1]) < 0.03
    torch.testing.assert_close(result, ours.encode(2 * features * kept), rtol=1e-4, atol=1e-4)


def test_a_widened_backbone_sees_grey_as_before(backbone):
    import torch

    vgg, grey = network(backbone).backbone, torch.rand(1, 1, 32, 48)
    vgg.mean[:], vgg.sd[:] = 0.4, 0.2
    wide = vgg.widened(torch.full((5,), 0.4), torch.full((5,), 0.2))
    torch.testing.assert_close(
        wide(grey.expand(1, 5, -1, -1)), vgg(grey.expand(1, 3, -1, -1)), rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("shape", [(90, 40), (30, 200), (64, 96)])
def test_a_place_survives_the_frame(shape):
    plane = np.zeros(shape, "f4")
    plane[19:22, 29:32] = 1
    inside = fitted(np.stack([plane, plane * 0 + 1]), SIZE)
    assert ndimage.center_of_mass(inside[1]) == pytest.approx((31.5, 47.5), abs=0.5)
    assert ndimage.center_of_mass(restored(inside[0], SIZE, shape)) == pytest.approx((20, 30), abs=0.6)


def test_the_dataset_draws_weighted_targets(backbone, store):
    import torch

    from msgaze.nn import GazeDataset

    ds = mg.open_dataset(store)
    ds["fixation_x"] = ds.fixation_x.where(ds.scene != "s1")
    data = GazeDataset(ds, size=(48, 72), weights="order_decay(p=40)", bands=["B"])
    assert len(data) == 20 and "s1" not in data.scenes
    images, targets = next(iter(torch.utils.data.DataLoader(pickle.loads(pickle.dumps(data)), batch_size=3)))
    np.testing.assert_array_equal(images[1, 0], ds.cube.sel(scene="s2", band="B"))
    heat = mg.heatmap(ds, weights="order_decay(p=40)", pool=("observer", "task")).sel(scene="s2")
    heat = heat.coarsen(y=8, x=8).mean().values
    np.testing.assert_allclose(targets[1], heat / heat.max(), atol=1e-6)
    assert not data[-1][0][..., :16].any() and data[-1][0][..., 16:56].all()
    with pytest.raises(mg.InputError, match="one map for each scene"):
        GazeDataset(ds, weights="order_decay(p=[1, 2])")


@pytest.mark.parametrize(("frozen", "optimizer", "rate"), [(True, "adam", 1e-3), (False, "sgd", 3e-3)])
def test_the_loss_falls(frozen, optimizer, rate, quick, tmp_path):
    import torch

    options = quick | {"optimizer": optimizer, "rate": rate}
    state = torch.get_rng_state()
    trained = mg.train(spots(), tmp_path / "m", frozen=frozen, epochs=10, **options)
    losses = pd.DataFrame(map(dict, trained.settings.history))
    assert (losses.min() < 0.6 * losses.iloc[0]).all()
    assert torch.equal(state, torch.get_rng_state())
    first = (net.backbone.features["0"].weight for net in (trained.network(), network(quick["backbone"])))
    assert torch.equal(*first) == frozen
    assert sorted(p.name for p in tmp_path.rglob("*.*")) == [
        "mlnet.json",
        "model.safetensors",
        "test-maps.npy",
    ]


def test_predictions_find_the_spot_in_unseen_scenes(model, store, no_compute, cluster):
    ds = mg.open_dataset(store)
    with no_compute():
        maps = mg.predict(ds.cube, model.folder)
    test = ds.sel(scene=model.settings.split["test"])
    assert mg.score(maps, test, metrics="nss").nss.mean() > 1.5
    np.testing.assert_allclose(
        model.test_maps(ds), maps.sel(scene=test.scene), atol=2e-3
    )  # Cached as float16.
    xr.testing.assert_identical(maps.compute(scheduler=cluster), maps.compute(scheduler="synchronous"))
    reordered = ds.cube.compute().sel(band=["B", "R", "G"]).transpose("x", "band", ...)
    xr.testing.assert_allclose(mg.predict(reordered, model), maps.compute(), atol=1e-5)
    alone = ds.cube.isel(scene=-1, x=slice(40))
    np.testing.assert_allclose(mg.predict(alone, model), made.crop(maps, -1), atol=1e-5)
    swept = mg.sweep(ds, models=[model.folder], metrics="nss").nss.sel(model="mlnet", drop=True)
    xr.testing.assert_allclose(swept.dropna("scene").sortby("scene"), mg.score(maps, test, metrics="nss").nss)


def test_learnt_scenes_are_known_by_content_and_left_out_everywhere(model, store, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ds = mg.open_dataset(store)
    unseen = ds.scene.isin(model.settings.split["test"]).values
    renamed = mg.resize(ds, scale=1.5).assign_coords(scene=ds.scene.values[::-1])
    mg.write_dataset(renamed, "renamed.zarr")
    assert "learnt from 18" in cli("predict", "renamed.zarr", "maps.zarr", "--model", model.folder).out
    mg.export_maps(mg.read_maps("maps.zarr", like=renamed), "pictures")
    for source in (model.folder, "maps.zarr", "pictures"):
        cli(
            "score",
            "renamed.zarr",
            "center-bias",
            source,
            "--metrics",
            "nss",
            "--out",
            "t.csv",
            "--overwrite",
        )
        np.testing.assert_array_equal(pd.read_csv("t.csv").nss.notna(), np.tile(unseen, 2))
    swept = mg.sweep(renamed, models=["signature", "maps.zarr"], metrics="nss").nss
    assert (swept.notnull() == xr.DataArray(unseen, dims="scene")).all()
    others = ds.assign(cube=ds.cube.copy(data=np.random.default_rng(0).random(ds.cube.shape, "f4")))
    assert mg.score(model.folder, others, metrics="nss").nss.notnull().all()


def test_other_cuts_of_a_learnt_capture_and_means_of_models_stay_left_out(model, store, quick, tmp_path):
    ds = mg.open_dataset(store)
    assert mg.score(model, mg.tile(ds, 1, 2), metrics="nss").nss.count() <= 2 * len(
        model.settings.split["test"]
    )
    other = mg.train(mg.tile(ds.isel(scene=slice(7)), 1, 2), tmp_path / "m", frozen=True, epochs=1, **quick)
    scored = mg.score((mg.predict(ds, model) + mg.predict(ds, other)) / 2, ds, metrics="nss").dropna("scene")
    learnt = {*model.settings.seen, *other.settings.captures}
    assert (
        set(scored.scene.values) == set(ds.scene.values) - learnt and len(set(other.settings.captures)) == 6
    )


def test_a_model_of_format_1_without_thumbnails_goes_by_its_labels(model, store, tmp_path):
    settings = shutil.copytree(model.folder, tmp_path / "old") / "mlnet.json"
    settings.write_text(
        json.dumps(
            {k: v for k, v in json.loads(settings.read_text()).items() if k not in ("learnt", "captures")}
        )
    )
    scores = mg.score(settings.parent, mg.open_dataset(store), metrics="nss").dropna("scene")
    assert sorted(scores.scene.values) == model.settings.split["test"]


def test_the_tiles_of_a_capture_stay_in_one_part():
    tiles = mg.tile(spots(14), 2, 2, label="{n}/{scene}")
    for ds in (tiles, mg.tile(spots(14)).drop_vars("capture")):
        parts = [{re.search(r"s\d+", s)[0] for s in part} for part in split_scenes(ds, (5, 1, 1)).values()]
        assert [len(part) for part in parts] == [10, 2, 2]
    with pytest.raises(mg.InputError, match="tiles of s0 in several parts"):
        split_scenes(tiles, {"train": ["1/s0"], "test": ["2/s0"]})


def test_weights_load_once_in_a_process(model, store, monkeypatch):
    from msgaze.models.learned.networks import devices

    loads, read = [], devices.read_model
    monkeypatch.setattr(devices, "read_model", lambda *given: loads.append(given) or read(*given))
    maps = mg.predict(mg.open_dataset(store), model)
    assert not loads and maps.data.npartitions > 4
    maps.compute()
    assert len(loads) == 1


@pytest.mark.parametrize(("frozen", "optimizer"), [(True, "adam"), (False, "sgd")])
def test_a_resumed_run_equals_an_unbroken_one(frozen, optimizer, quick, tmp_path, monkeypatch):
    from msgaze.models.learned.networks import loop

    ds, options = spots(8), quick | {"frozen": frozen, "optimizer": optimizer, "epochs": 4}
    clean, save, epochs = mg.train(ds, tmp_path / "clean", **options), loop._checkpoint, []

    def fragile(file, settings, *state):
        epochs.append(len(settings.history))
        if epochs == [1, 2, 3]:
            raise KeyboardInterrupt
        save(file, settings, *state)

    monkeypatch.setattr(loop, "_checkpoint", fragile)
    with pytest.raises(KeyboardInterrupt):
        mg.train(ds, tmp_path / "m", **options)
    with pytest.raises(mg.InputError, match="never finished"):
        mg.load_model(tmp_path / "m")
    for _ in range(2):
        resumed = mg.train(ds, tmp_path / "m", **options)
    assert epochs == [1, 2, 3, 3, 4] and resumed.settings == clean.settings
    assert len({(m.folder / "model.safetensors").read_bytes() for m in (clean, resumed)}) == 1
    for change in ({"seed": 1}, {"weights": "order_decay(p=40)"}, {"sigma_px": 3}):
        with pytest.raises(mg.StoreError, match="already exists"):
            mg.train(ds, tmp_path / "m", **options | change)


def test_a_model_outlives_a_moved_store_and_spares_files_beside_it(store, quick, tmp_path):
    first = mg.train(mg.open_dataset(store), tmp_path / "m", epochs=1, frozen=True, **quick)
    moved = mg.open_dataset(shutil.copytree(store, tmp_path / "moved.zarr"))
    assert mg.train(moved, tmp_path / "m", epochs=1, frozen=True, **quick) == first
    with pytest.raises(mg.StoreError, match="differs in epochs"):
        mg.train(moved, tmp_path / "m", epochs=2, frozen=True, **quick)
    (tmp_path / "m/notes.txt").touch()
    with pytest.raises(mg.StoreError, match="holds notes.txt"):
        mg.train(moved, tmp_path / "m", overwrite=True, **quick)


def test_a_run_that_diverges_keeps_its_best_epoch(quick, tmp_path, monkeypatch, caplog):
    from msgaze.models.learned.networks import loop

    save = loop._checkpoint

    def ruin(file, settings, learnt, *state):
        save(file, settings, learnt, *state)
        learnt["prior"].data.fill_(np.nan)

    monkeypatch.setattr(loop, "_checkpoint", ruin)
    trained = mg.train(spots(7), tmp_path / "m", **quick)
    assert "not finite in epoch 2" in caplog.text and trained.network().prior.isfinite().all()


def test_early_stopping_keeps_the_best_weights(quick, tmp_path):
    import torch

    from msgaze.nn import GazeDataset

    ds = spots(7)
    trained = mg.train(ds, tmp_path / "m", epochs=200, patience=2, **quick)
    losses = [epoch.validation_loss for epoch in trained.settings.history]
    assert len(losses) == np.argmin(losses) + 3 < 200
    image, target = GazeDataset(ds.sel(scene=trained.settings.split["validation"]), size=SIZE)[0]
    with torch.no_grad():
        loss = (net := trained.network()).loss(net(image[None]), target[None])
    assert float(loss) == pytest.approx(min(losses), rel=1e-5)


def test_sgds_rate_decays_as_in_keras_and_the_weights_do_not(quick, tmp_path, monkeypatch):
    import torch

    groups, step = [], torch.optim.SGD.step
    monkeypatch.setattr(
        torch.optim.SGD, "step", lambda self: groups.append(dict(self.param_groups[0])) or step(self)
    )
    mg.train(spots(7), tmp_path / "m", **quick | {"optimizer": "sgd", "frozen": True, "epochs": 2})
    assert [group["lr"] for group in groups] == pytest.approx(1e-3 / (1 + 0.0005 * np.arange(6)))
    assert not groups[0]["weight_decay"]


def test_the_split_is_by_scene_and_ignores_their_order():
    ds = schema.canvas([str(i) for i in range(700)], (4, 6))
    parts = split_scenes(ds, (5, 1, 1))
    assert [len(p) for p in parts.values()] == [500, 100, 100] and len(set().union(*parts.values())) == 700
    assert parts == split_scenes(ds.isel(scene=slice(None, None, -1)), (500, 100, 100))
    with pytest.raises(mg.InputError, match="scene 1 twice"):
        split_scenes(ds, {"train": ["1"], "test": ["1"]})


def test_other_bands(model, quick, tmp_path):
    ds = spots(7, "abcde").assign_coords(wavelength_nm=("band", [450.0, 550, 650, 750, 850]))
    wide = mg.train(ds, tmp_path / "m", bands=["e", "a"], frozen=True, epochs=1, **quick)
    assert wide.settings.bands == ["e", "a"] and wide.settings.wavelength_nm == [850, 450]
    xr.testing.assert_equal(mg.predict(ds, wide), mg.predict(ds.sel(band=["a", "e"]), wide))
    for images, used, message in (
        (spots(2), wide, "trained on the bands e, a, but the images have R, G, B.*--bands"),
        (ds, model, r"Give it rgb\(ds\)"),
        (ds.assign_coords(wavelength_nm=ds.wavelength_nm + 30), wide, "trained at 850.0, 450.0 nm"),
        (spots(2).cube * 255, model, "takes RGB in 0..1"),
        (spots(2).cube.where(lambda cube: cube < 0.9), model, "scene s0 contains NaN"),
    ):
        with pytest.raises(mg.InputError, match=message):
            mg.predict(images, used)


def test_commands(cli, store, backbone, tmp_path):
    options = ("--size", "32x48", "--backbone", backbone, "--epochs", 2, "--frozen")
    ran = cli("train", store, tmp_path / "m", *options, "--weights", "order_decay(p=25)")
    assert ran.code == 0 and "15 train, 3 validation, 3 test" in ran.out and "epoch 2" in ran.err
    scored = cli("score", store, tmp_path / "m", "--weights", "order_decay(p=25)").out
    assert re.findall(r"sauc +\S+", ran.out) == re.findall(r"sauc +\S+", scored) != []
    assert json.loads((tmp_path / "m/mlnet.json").read_text())["targets"]["weight"] == "order_decay(p=25)"
    assert cli("predict", store, tmp_path / "maps.zarr", "--model", tmp_path / "m").code == 0
    ds = mg.open_dataset(store)
    np.testing.assert_array_equal(
        mg.read_maps(tmp_path / "maps.zarr", like=ds), mg.predict(ds, tmp_path / "m")
    )

    ran = cli(
        "compare-training", store, tmp_path / "runs", *options, "--seeds", 2, "--out", tmp_path / "t.csv"
    )
    table = pd.read_csv(tmp_path / "t.csv")
    assert ran.code == 0 and len(table) == 3 * 3 * 3 * 2 and "difference" in ran.out
    assert len(list(tmp_path.glob("runs/*"))) == 3 and len(list(tmp_path.glob("runs/*/seed-*"))) == 6
    again = cli("compare-training", store, tmp_path / "runs", *options, "--seeds", 1, "--overwrite")
    assert again.code == 0 and "epoch" not in again.err
    one = table.query("training == 'order_decay(p=40)' and truth == 'plain' and seed == 1")
    test = ds.sel(scene=one.scene.tolist())
    direct = mg.score(mg.predict(test, tmp_path / "runs/order_decay(p=40)/seed-1"), test, metrics="cc")
    np.testing.assert_allclose(one.cc, direct.cc[:, 0], atol=2e-3)


def test_faults_say_what_to_do(cli, store, backbone, tmp_path, monkeypatch):
    import huggingface_hub

    def offline(*_):
        raise OSError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/model.safetensors").write_text("my notes")
    for options, message in (
        ((), "cannot be downloaded.*--backbone"),
        (("--backbone", tmp_path / "none"), "none does not exist"),
        (("--backbone", tmp_path / "mine"), "cannot be read as safetensors"),
        (("--size", "30x48"), "multiple of 8"),
        (("--device", "abacus"), "cannot use the device"),
        (("--split", "1,1"), "shares of train, validation and test"),
        (("--backbone", backbone, "--rate", 0), "rate cannot be 0"),
    ):
        ran = cli("train", store, tmp_path / "m", *options)
        assert ran.code == 1 and pd.Series(ran.err).str.contains(message).all(), ran.err
    assert "not overwritten" in cli("train", store, tmp_path / "mine", "--overwrite").err
    assert "no trained model" in cli("predict", store, tmp_path / "o.zarr", "--model", tmp_path / "mine").err
    assert "Put it beside" in cli("train", store, tmp_path / "m", "--cache", tmp_path / "m/cache").err
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


def test_the_core_needs_no_torch(store, tmp_path):
    program = (
        "import sys; sys.modules['torch'] = None; from msgaze import *; from msgaze.cli import main; "
        f"main(['train', {str(store)!r}, {str(tmp_path / 'm')!r}])"
    )
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.returncode == 1 and ran.stderr.startswith(
        "Error: This needs torch, from msgaze's 'torch' extra"
    )


def effect(differences):
    """Differences (metric, scene, seed) as scores, and their `training_effect`."""
    both = np.stack([0 * differences, differences], axis=-1)
    scores = xr.DataArray(
        both, dims=("run", "scene", "seed", "training"), coords={"training": ["plain", "w"]}
    )
    return mg.training_effect(scores.to_dataset(name="cc")).squeeze()


def test_the_interval_covers_scenes_and_seeds():
    rng = np.random.default_rng(0)
    one = rng.normal(size=(1, 30, 1))
    assert [effect(one).low, effect(one).high] == pytest.approx(
        stats.ttest_1samp(one.ravel(), 0).confidence_interval()
    )
    noise = (
        rng.normal(size=(1500, 40, 1)) + 0.2 * rng.normal(size=(1500, 1, 3)) + rng.normal(size=(1500, 40, 3))
    )
    result = effect(1 + noise)
    assert 0.93 < ((result.low < 1) & (result.high > 1)).mean() < 0.98
