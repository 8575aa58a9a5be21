"""A model, a baseline or a weighting that one function or command takes by name is taken by all."""

import inspect
import shutil
from pathlib import Path

import made
import numpy as np
import pandas as pd
import pytest

import msgaze as mg
from msgaze.cli import app

NETWORKS = ["own_modules:net", "trained"]
MODELS = ["signature", "center-bias", "uniform", "folder", "maps.zarr", "log:folder", "test_one_way:half"]
WEIGHTS = ["none", "duration", "order_decay(p=25)", "per_observer(duration) * drop_first"]
COMMANDS = {c.callback.__name__: inspect.signature(c.callback).parameters for c in app.registered_commands}
NO_MAPS = ("train", "compare_training", "groups")  # Their --model and --maps name none.


def half(image):
    return image[:1, ::2, ::2]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("names")
    ds = made.complete(made.study(sizes=[(40, 56)] * 4, tasks=["free"])).drop_dims("sample")
    mg.write_dataset(ds.assign_coords(band=["R", "G", "B"]), root / "s.zarr")
    mg.export_maps(made.maps(ds), root / "folder", format="npy")
    mg.write_dataset(made.maps(ds).to_dataset(name="maps"), root / "maps.zarr")
    (root / "areas.csv").write_text("area,left,top,right,bottom\nx,0,0,20,20\n")
    return root


@pytest.fixture
def ds(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    return mg.open_dataset("s.zarr")


@pytest.fixture(params=MODELS + NETWORKS)
def name(request, ds, cli):
    if request.param in NETWORKS:
        backbone = request.getfixturevalue("backbone")
    if request.param == "trained":
        options = ("--size", "32x48", "--frozen", "--epochs", 1, "--split", "2,1,1", "--backbone", backbone)
        assert cli("train", "s.zarr", "trained", "--weights", WEIGHTS[-1], *options).code == 0
    return request.param


def table(cli, *command):
    ran = cli(*command, "--out", "t.csv", "--overwrite")
    assert ran.code == 0, (command, ran.err)
    return pd.read_csv("t.csv")


def same(scores, expected):
    values = [np.ravel(each) for each in (scores, expected)]
    np.testing.assert_allclose(*(v[~np.isnan(v)] for v in values), rtol=1e-5, atol=1e-6)


def test_every_taker_of_a_model_takes_every_name(ds, cli, name):
    expected = mg.score(name, ds, metrics="kl").kl.compute()
    assert expected.notnull().any()
    same(mg.sweep(ds, models=name, metrics="kl").kl, expected)
    same(mg.score(mg.predict(ds, name), ds, metrics="kl").kl, expected)
    assert mg.contrast(name, ds, "duration").kl.notnull().any()
    Path("sweep.toml").write_text(f'models = ["{name}"]\nbaseline = "{name}"')
    assert cli("predict", "s.zarr", "p.zarr", "--model", name).code == 0
    assert cli("export", "s.zarr", "direct", "--model", name, "--format", "npy").code == 0
    assert cli("export", "p.zarr", "stored", "--format", "npy").code == 0
    for command in (
        *(("score", "s.zarr", maps) for maps in (name, "p.zarr", "direct", "stored")),
        ("sweep", "s.zarr", "r.zarr", "--models", name),
        ("sweep", "s.zarr", "r.zarr", "--config", "sweep.toml"),
    ):
        same(table(cli, *command, "--metrics", "kl").kl, expected)
    table(cli, "contrast", "s.zarr", name)


def test_every_taker_of_a_baseline_takes_every_name(ds, cli, name):
    options, flags = {"metrics": "ig", "baseline": name}, ("--metrics", "ig", "--baseline", name)
    expected = mg.score("folder", ds, **options).ig.compute()
    assert expected.notnull().any()
    same(mg.sweep(ds, models="folder", **options).ig, expected)
    same(table(cli, "score", "s.zarr", "folder", *flags).ig, expected)
    same(table(cli, "sweep", "s.zarr", "r.zarr", "--models", "folder", *flags).ig, expected)
    same(np.sort(table(cli, "agreement", "s.zarr", *flags).ig), np.sort(mg.agreement(ds, **options).ig, None))
    assert mg.contrast("folder", ds, "duration", **options).ig.notnull().any()


def test_the_report_takes_every_name(ds, cli):
    flags = [part for name in MODELS for part in ("--maps", name)]
    ran = cli("report", "s.zarr", "--out", "r.html", "--weights", WEIGHTS[-1], "--scenes", "s[012]", *flags)
    assert ran.code == 0, ran.err
    assert "test_one_way:half" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("weights", WEIGHTS)
def test_every_taker_of_weights_takes_every_name(ds, cli, weights):
    expected = mg.score("folder", ds, metrics="nss", weights=weights).nss.compute()
    same(mg.sweep(ds, models="folder", metrics="nss", weights=weights).nss, expected)
    for command in (("score", "s.zarr", "folder"), ("sweep", "s.zarr", "r.zarr", "--models", "folder")):
        same(table(cli, *command, "--metrics", "nss", "--weights", weights).nss, expected)
    for command, *rest in (["agreement"], ["consistency"], ["aoi", "areas.csv"]):
        table(cli, command, "s.zarr", *rest, "--weights", weights)
    if weights != "none":  # It is what contrast compares with.
        table(cli, "contrast", "s.zarr", "folder", "--weights", weights)
    assert cli("export", "s.zarr", "out", "--weights", weights).code == 0
    for function in (mg.heatmap, mg.center_bias, mg.weights.per_observer):
        function(ds, weights=weights)
    mg.volume(ds, [0, 500, 3000], weights=weights)
    mg.mix(ds.cube, ds, mg.combine_bands(ds.cube, ds, weights=weights, folds=2).share, weights=weights)


@pytest.mark.parametrize("command", ["score folder", "agreement", "consistency", "aoi areas.csv"])
def test_repeated_weights_are_compared_as_in_a_sweep(ds, cli, command):
    name, *rest = command.split()
    both = table(cli, name, "s.zarr", *rest, "--weights", "none", "--weights", "duration")
    one = table(cli, name, "s.zarr", *rest, "--weights", "duration")
    same(both[both.weights == "duration"].iloc[:, -1], one.iloc[:, -1])


@pytest.mark.parametrize(
    "command",
    [n for n, p in COMMANDS.items() if {"maps", "model", "models", "baseline"} & set(p) and n not in NO_MAPS],
)
def test_commands_that_read_maps_have_the_same_options(command):
    for option in ("resize", "log_density", "variable"):
        assert COMMANDS[command][option] == COMMANDS["score"][option]
