"""BIDS exports: what they hold, and that they read back as the same study."""

import json
import re
import shutil
import subprocess

import made
import numpy as np
import pandas as pd
import pytest

import msgaze as mg
from msgaze.core import schema


def awkward():
    """Simulated, with names that BIDS does not allow, a repeat, a missing trial and corrected drift."""
    ds = made.complete(made.study(sizes=made.SIZES[:3], observers=3)).assign_attrs(simulated=True)
    ds = ds.assign(
        gaze_pupil_area=(ds.gaze_t + 900 + 0 * ds.gaze_x).astype("f4"), gaze_one_eye=ds.gaze_x.isnull()
    )
    for name in [name for name in ds if name.startswith("fixation_")]:
        ds[name][2, 0, 0] = np.nan
    recorded = np.arange(18).reshape(3, 3, 2) != 4
    ds = ds.assign(recorded=(schema.TRIAL, recorded)).assign_coords(
        scene=["../a b/é", "=X", "=x"],
        observer=["P 1", "p1", "007"],
        task=["free view", "free view#2"],
        age=("observer", [20, np.nan, 93.5]),
        sex=("observer", ["f", "w", ""]),
        group=("observer", ["=1+1", "'-", "01"]),
        px_per_degree=("scene", [3.0, 4, 5]),
    )
    return mg.correct_drift(ds, max_offset_px=8)


def back(folder):
    mg.ingest(store := folder.with_suffix(".zarr"), recipe=folder / "code/msgaze.toml")
    return mg.open_dataset(store)


def assert_same(found, ds, names, atol=0):
    found = found.sel({dim: ds[dim].values for dim in schema.TRIAL})
    for name in names:
        expected = ds[name].where(ds.recorded) if "recorded" in ds and "task" in ds[name].dims else ds[name]
        short = {dim: slice(n) for dim, n in found[name].sizes.items()}
        ours = found[name].where(found.recorded) if "task" in expected.dims else found[name]
        np.testing.assert_allclose(ours, expected.isel(short), rtol=0, atol=atol, err_msg=name)
        assert ours.count() == expected.count()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    ds, folder = awkward(), tmp_path_factory.mktemp("bids") / "study"
    assert mg.export_bids(ds, folder) == 17
    return ds, folder


def test_an_export_reads_back_as_the_same_study(exported):
    ds, folder = exported
    found = back(folder)
    exact = [name for name in ds if name not in ("gaze_t", "gaze_fixation")]
    assert_same(found, ds, [*exact, "height", "width", "px_per_degree", "age"])
    assert_same(found, ds, ["gaze_t"], 1e-6)
    found = found.sel(observer=ds.observer.values)
    assert found.group.values.tolist() == ["=1+1", "'-", "01"] and found.sex.values.tolist() == ["f", "w", ""]
    assert found.attrs["simulated"] and found.attrs["sigma_px"] == 3
    assert set(mg.read_gaze(folder).observer) == set(ds.observer.values)


def test_the_files_are_as_bids_wants_them(exported):
    _, folder = exported
    people = pd.read_csv(folder / "participants.tsv", sep="\t", dtype=str, keep_default_na=False)
    assert people.to_dict("list") == {
        "participant_id": ["sub-P1x2", "sub-p1", "sub-007"],
        "age": ["20.0", "n/a", "93.5"],
        "sex": ["f", "w", "n/a"],
        "group": ["'=1+1", "''-", "01"],
    }
    assert "simulated" in json.loads((folder / "dataset_description.json").read_bytes())["Name"]
    events = pd.read_csv(folder / "sub-007/beh/sub-007_task-freeview_run-2_events.tsv", sep="\t")
    assert all(re.fullmatch(r"\w[\w+/.-]+", name, re.ASCII) for name in events.stim_file)
    assert all((folder / "stimuli" / name).is_file() for name in events.stim_file)
    assert {path.name for path in folder.parent.iterdir()} <= {"study", "study.zarr"}
    with pytest.raises(mg.StoreError, match="exists"):
        mg.export_bids(exported[0], folder)


@pytest.mark.skipif(not shutil.which("bids-validator-deno"), reason="needs bids-validator-deno")
def test_the_validator_finds_no_error(exported):
    ran = subprocess.run(
        ["bids-validator-deno", exported[1], "--max-rows", "-1"], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stdout


def test_fixations_alone_with_photographs_in_a_crowd(tmp_path):
    ds = made.study(sizes=made.SIZES[:2], observers=2, tasks=["free"]).drop_vars("fixation_onset")
    ds["fixation_x"][0, 0] = ds["fixation_y"][0, 0] = ds["fixation_duration"][0, 0] = np.nan
    cube = (
        ((made.maps(ds, band=3) * 255).round() / 255)
        .assign_coords(band=list("RGB"))
        .assign_attrs(bit_depth=8)
    )
    ds = ds.assign(cube=cube, recorded=(schema.TRIAL, np.ones((2, 2, 1), bool))).assign_attrs(
        fixation_order="unknown"
    )
    by_slot = ("scene", "observer")
    ds = ds.assign_coords(person=(by_slot, [["a", "b"], ["b", "c"]]), age=(by_slot, [[1, 2], [2, 3]]))
    assert mg.export_bids(ds, tmp_path / "crowd") == 4
    found = back(tmp_path / "crowd")
    assert found.recorded.values[..., 0].tolist() == [[True, True, False], [False, True, True]]
    assert found.age.values.tolist() == [1, 2, 3] and found.attrs["fixation_order"] == "unknown"
    np.testing.assert_allclose(found.cube, cube, atol=1e-7)
    np.testing.assert_allclose(found.heatmap.sum("observer"), mg.heatmap(ds).sum("observer"), atol=1e-6)
    assert (tmp_path / "crowd/stimuli/s0.png").is_file()


def test_one_task_without_images_and_with_an_excluded_trial(tmp_path):
    ds = made.complete(made.study(sizes=made.SIZES[:1], observers=2)).drop_vars("cube")
    ds["gaze_x"][0, 0, 0, :90] = np.nan
    ds = mg.exclude(ds, min_valid_share=0.5)
    assert mg.export_bids(ds.sel(task="free", scene="s0"), tmp_path / "bare") == 2
    found = back(tmp_path / "bare")
    assert found.excluded.values.ravel().tolist() == [True, False] and found.task == "free"
    np.testing.assert_array_equal(found.gaze_x, ds.gaze_x[:, :, :1])
    with pytest.raises(mg.InputError, match="no fixation_x"):
        mg.export_bids(ds[["recorded"]], tmp_path / "none")


def test_tiles_are_refused_and_the_command_says_and_drops_what_it_holds_of_people(tmp_path, cli):
    ds = made.study().assign_coords(
        name=("observer", schema.labels("abcd")), age=("observer", [20, 30, 40, 50])
    )
    with pytest.raises(mg.InputError, match="gaps between their fixations"):
        mg.export_bids(mg.tile(ds, 1, 2), tmp_path / "tiles")
    mg.write_dataset(ds, tmp_path / "s.zarr")
    ran = cli("export", tmp_path / "s.zarr", tmp_path / "out", "--format", "bids", "--without", "name")
    assert "each observer's age." in ran.out
    assert list(pd.read_csv(tmp_path / "out/participants.tsv", sep="\t")) == ["participant_id", "age"]
