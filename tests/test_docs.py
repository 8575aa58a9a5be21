"""The docs' examples, and stores that earlier versions wrote."""

import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import msgaze as mg
from msgaze.analysis.sweep_file import read_sweep
from msgaze.study import recipe

ROOT = Path(__file__).parents[1]


def block(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[1]


def test_the_readme_example_runs(capsys):
    exec(block("README.md", "python"), {})
    assert "sauc" in capsys.readouterr().out


def test_the_toml_examples_are_valid(tmp_path):
    for folder in ("captures", "exports"):
        (tmp_path / folder).mkdir()
    (tmp_path / "exports/p1_free.tsv").touch()
    assert (
        recipe.checked(
            tomllib.loads(block("docs/recipes.md", "toml")), tmp_path, "the example"
        ).images.bit_depth
        == 12
    )
    (tmp_path / "s.toml").write_text(block("docs/sweeps.md", "toml"))
    assert read_sweep(tmp_path / "s.toml")["sigma_px"] == [10, 20, 40]


def test_a_store_of_format_1_opens_whole(tmp_path):
    """The archive holds a tiny simulated study. Never write it again: users' stores cannot be."""
    shutil.unpack_archive(ROOT / "tests/data/format-1.zip", tmp_path / "s.zarr")
    assert mg.verify(tmp_path / "s.zarr").empty
    ds = mg.open_dataset(tmp_path / "s.zarr").compute()
    assert (
        ds.cube.shape == (2, 2, 12, 16) and ds.task.values.tolist() == ["free"] and ds.wavelength_nm[1] == 833
    )
    np.testing.assert_allclose(
        ds.heatmap.sum(), ds.fixation_duration.where(mg.weights.on_image(ds)).sum(), rtol=1e-5
    )
    sums = [float(ds[name].sum()) for name in ("cube", "gaze_x", "fixation_y")]
    assert sums == pytest.approx([224.4122, 1564.5961, 85.4181], rel=1e-6)
