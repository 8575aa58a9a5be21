"""Against values from outside: pysaliency, the MIT benchmark's code, and figures for all of OSIE."""

from pathlib import Path

import made
import numpy as np
import pandas as pd
import pysaliency_scores
import pytest
import xarray as xr

import msgaze as mg
from msgaze.core import schema

S = np.array([[1, 2, 3, 4], [2, 9, 7, 3], [1, 6, 12, 5]])
G = np.array([[0, 1, 1, 0], [1, 4, 2, 0], [0, 2, 5, 1]])
B = np.array([[1, 2, 2, 1], [2, 4, 4, 2], [1, 2, 2, 1]])
WORKED = {
    "tuebingen": {"sauc": 0.84375, "nss": 1.358082, "ig": 0.534806, "auc": 0.802083, "sim": 0.794652},
    "mit": {"sauc": 0.791667, "nss": 1.005865, "ig": 0.116854, "auc_borji": 0.75, "sim": 0.827633},
}


@pytest.mark.parametrize("convention", WORKED)
def test_worked_example(convention):
    ds = made.points([[(1, 1), (2, 2), (2, 2), (0, 2)], [(0, 0), (1, 2), (2, 1), (1, 3)]], (3, 4))
    s, g, b = (xr.DataArray(a, dims=("y", "x")) for a in (S, G, B))
    located = mg.score(s, ds, baseline=b, convention=convention).isel(scene=0, task=0)
    mapped = mg.compare(s, g, metrics=["cc", "sim", "kl", "emd"], convention=convention, emd_cell_px=1)
    for name, expected in (WORKED[convention] | {"cc": 0.925764, "kl": 0.208346, "emd": 0.314774}).items():
        assert float((mapped if name in mapped else located)[name]) == pytest.approx(expected, abs=1e-6), name


@pytest.mark.parametrize("convention", WORKED)
def test_reference_scores(shared, tmp_path, convention):
    folder = shared / "reference"
    mg.ingest(
        tmp_path / "s.zarr", images=folder / "predictions", fixations=folder / "fixations.csv", sigma_px=24
    )
    ds = mg.open_dataset(tmp_path / "s.zarr")
    baseline = np.exp(-(((ds.x - 399.5) / 200) ** 2) / 2 - ((ds.y - 299.5) / 150) ** 2 / 2)
    maps = mg.read_maps(folder / "predictions", like=ds)
    scores = mg.score(maps, ds, convention=convention, baseline=baseline).squeeze("task").compute()
    expected = pd.read_csv(folder / f"scores-{convention}.csv", index_col="scene")
    assert list(scores.scene.values) == list(map(str, expected.index))
    for name, values in expected.items():
        allowed = 1e-5 + 1e-5 * values.abs()
        if name == "auc_judd":
            allowed = np.where(expected.index % 4 == 1, 1e-2, 2e-4)
        elif convention == "mit" and name in ("auc_borji", "sauc"):
            allowed = 3e-3
        assert (abs(scores[name].values - values) <= allowed).all(), name


def test_pysaliencys_scores_of_simulated_scenes():
    maps, baselines, xs, ys = zip(*pysaliency_scores.simulated(), strict=True)
    ds = schema.canvas(list("abcdef"), pysaliency_scores.SIZES).assign_coords(observer=["a"], task=["free"])
    for name, values in (("fixation_x", xs), ("fixation_y", ys)):
        ds[name] = schema.FIXATION_X.dims, np.array(values)[:, None, None]

    def on_canvas(planes):
        padded = [
            np.pad(p, [(0, 64 - p.shape[0]), (0, 80 - p.shape[1])], constant_values=np.nan) for p in planes
        ]
        return xr.DataArray(padded, ds.drop_dims(["observer", "task"]).coords, ("scene", "y", "x"))

    expected = pd.read_csv(Path(__file__).parents[1] / "data/pysaliency.csv")
    scores = mg.score(on_canvas(maps), ds, baseline=on_canvas(baselines), sigma_px=pysaliency_scores.SIGMA)
    for name, values in expected.items():
        np.testing.assert_allclose(scores[name].squeeze(), values, rtol=1e-5, atol=1e-5, err_msg=name)


def test_osie_is_read_whole(osie, shared):
    ds = mg.open_dataset(osie)
    assert (ds.sizes["scene"], int(ds.fixation_x.count())) == (700, 98_321)
    assert xr.open_zarr(osie).cube.shape == (700, 3, 600, 800)
    first = (
        ds.isel(scene=slice(20))[["fixation_x", "fixation_y", "fixation_duration"]].to_dataframe().dropna()
    )
    expected = pd.read_csv(shared / "reference/fixations.csv")
    np.testing.assert_allclose(first.filter(like="fixation_"), expected[["x", "y", "duration_ms"]])


def test_osie_figures(osie):
    ds = mg.open_dataset(osie)
    others = mg.agreement(ds, design="leave-one-out", metrics=["auc", "nss", "ig"]).mean().compute()
    assert (round(float(others.auc), 3), round(float(others.nss), 2), round(float(others.ig), 2)) == (
        0.934,
        3.70,
        2.73,
    )
    bias = (
        mg.score(mg.center_bias(ds, sigma_px=24, uniform_share=0.01), ds, metrics=["auc", "sauc", "nss"])
        .mean()
        .compute()
    )
    assert (round(float(bias.auc), 3), round(float(bias.sauc), 3), round(float(bias.nss), 2)) == (
        0.742,
        0.497,
        0.88,
    )
