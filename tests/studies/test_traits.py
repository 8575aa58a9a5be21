"""Tables of observers and scenes, from their files to the results, and the exports that carry them."""

import base64
import re
from pathlib import Path

import made
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import msgaze as mg
from msgaze.core import schema
from msgaze.readers.traits import Traits
from msgaze.report import page
from msgaze.studies.annotating import annotated

BARE = schema.canvas(["a/1", "b"], (8, 9)).assign_coords(observer=schema.labels(["01", "02", "P3"]))


def added(tmp_path, text, dim="observer", ds=BARE):
    (tmp_path / "t.csv").write_text(text, "utf-8")
    return annotated(ds, [Traits.read(tmp_path / "t.csv", dim)])


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    text = (
        "\ufeffOur people\n\nGroup;Participant ID;Age (years);code;condition;score;\n"
        "None;1;23;007;x;1,5;\n;;;;;;\nNA;2;31;010;X;;\n=b;p3;45;011;y;-2;\nz;4;50;012;y;3;\n"
    )
    ds, notes = added(tmp_path, text)
    assert ds.Group.values.tolist() == ["None", "", "=b"] and ds.code.values.tolist() == ["007", "010", "011"]
    assert ds.Age_years.dtype == np.int64 and ds.observer_condition.dims == ("observer",)
    np.testing.assert_array_equal(ds.score, [1.5, np.nan, -2])
    for part in ("left out 4", "Group is empty for 02", "called observer_condition", "'x', 'X'"):
        assert any(part in note for note in notes), part


def test_bids_labels_match_and_a_doubtful_comma_is_refused(tmp_path):
    text = 'participant_id,income\nsub-01,"{}"\nsub-02,900\nsub-P3,800\n'
    assert added(tmp_path, text.format(1500))[0].income.values.tolist() == [1500, 900, 800]
    with pytest.raises(mg.InputError, match="thousands or decimals"):
        added(tmp_path, text.format("1,500"))


def test_scenes_match_their_files_and_tiles_their_captures(tmp_path):
    tiles = schema.canvas(["a/1_r1c1", "a/1_r1c2", "b"], (8, 9))
    ds, _ = added(tmp_path, "image,kind,height\na\\1.JPG,street,3\nb.png,park,4\n", "scene", tiles)
    assert ds.kind.values.tolist() == ["street", "street", "park"] and ds.scene_height.values.tolist() == [
        3,
        3,
        4,
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("observer,g\n01,a\n02,b\n", "no row for the observer P3"),
        ("observer,g\n01,a\n02,b\nP3,a\n02,a\n", "row 5: the observer 02 has a second row"),
        ("observer,g\n01,a\n,b\n", "row 3: the observer is missing"),
        ("who,g\n01,a\n", "needs a column 'observer'.*`label`"),
        ("observer,g,g\n01,a,b\n", "column g twice"),
        ("observer,g\n01,\n", "says nothing"),
        ("observer,g\n1,a\n001,b\n02,a\nP3,a\n", "no row for the observer 01"),
    ],
)
def test_a_table_that_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(mg.InputError, match=f"t.csv.*{message}"):
        added(tmp_path, text)


def ingested(folder, people, scenes, viewings, **options):
    """`viewings` are (scene, person, task, trial), each of four fixations."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(np.repeat(viewings, 4, axis=0), columns=["scene", "observer", "task", "trial"])
    rows = rows.assign(
        x=rng.uniform(-1, 30, len(rows)), y=rng.uniform(0, 20, len(rows)), duration=200 + rows.index % 7
    )
    folder.mkdir(exist_ok=True)
    tables = {"fixations": rows, "observer_table": pd.DataFrame(people), "scene_table": pd.DataFrame(scenes)}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    files = {name: folder / f"{name}.csv" for name in tables}
    mg.ingest(folder / "s.zarr", size=(20, 30), sigma_px=2, **files, **options)
    return folder / "s.zarr"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    people = {"observer": list("abcdef"), "group": ["secret", "=other"] * 3, "age": [20, 25, 31, 38, 44, 59]}
    trials = [("free", 1), ("search", 2), ("free", 3)]
    viewings = [(scene, who, *trial) for scene in "uv" for who in "abcdef" for trial in trials]
    return ingested(
        tmp_path_factory.mktemp("traits"), people, {"scene": ["u", "v"], "kind": ["in", "out"]}, viewings
    )


def test_the_columns_reach_every_table(store, tmp_path):
    ds = mg.open_dataset(store)
    assert ds.condition.values.tolist() == ["free", "search", "free"] and ds["repeat"].values.tolist() == [
        1,
        1,
        2,
    ]
    for result in (
        mg.score("center-bias", ds, metrics="nss", pool=None),
        mg.agreement(ds, metrics="nss"),
        mg.aoi(mg.tile(ds, rows=1, cols=2), {"left": (0, 0, 5, 20)}),
    ):
        mg.write_table(result, tmp_path / "t.csv", overwrite=True)
        row = pd.read_csv(tmp_path / "t.csv").query("observer == 'c' and task == 'free#2'").iloc[-1]
        assert row[["group", "age", "kind", "condition", "repeat"]].tolist() == [
            "secret",
            31,
            "out",
            "free",
            2,
        ]
    assert mg.describe(ds, gaze=False)["observers' group"] == "secret (3), =other (3)"


def test_a_recipe_names_the_tables(store, tmp_path):
    (tmp_path / "people.csv").write_text(
        "who,team\n" + "".join(f"{name},{name < 'c'}\n" for name in "abcdef")
    )
    (tmp_path / "r.toml").write_text(
        f"scene_table = '{store.parent}/scene_table.csv'\n[observer_table]\npath = 'people.csv'\nlabel = 'who'"
    )
    mg.ingest(
        tmp_path / "s.zarr",
        recipe=tmp_path / "r.toml",
        fixations=store.parent / "fixations.csv",
        size=(20, 30),
    )
    ds = mg.open_dataset(tmp_path / "s.zarr")
    assert ds.team.values.tolist() == ["True"] * 2 + ["False"] * 4 and ds.kind.values.tolist() == [
        "in",
        "out",
    ]


def test_stores_join_what_each_knows(store, tmp_path):
    ds = mg.open_dataset(store).drop_vars("heatmap").compute()
    old = ds.isel(observer=[0, 1, 2], task=[0, 2]).drop_vars(["condition", "repeat", "kind"])
    new = ds.isel(observer=[2, 3], task=[1]).assign_coords(group=("observer", ["", "x"])).drop_vars("age")
    paths = [tmp_path / "old.zarr", tmp_path / "new.zarr"]
    for part, path in zip((old, new), paths, strict=True):
        mg.write_dataset(part, path)
    assert mg.open_dataset(paths[0])["repeat"].values.tolist() == [1, 2]
    both = mg.open_dataset(paths)
    assert both.group.values.tolist() == ["secret", "=other", "secret", "x"]
    assert both.condition.values.tolist() == ["free", "free", "search"] and both.kind.values.tolist() == [
        "in",
        "out",
    ]
    np.testing.assert_array_equal(both.age, [20, 25, 31, np.nan])


def test_a_crowd_keeps_each_persons_columns(tmp_path):
    def part(name, people):
        table = {"observer": [f"p{i}" for i in people], "odd": [i % 2 for i in people]}
        viewings = [(f"s{(i + k) % 12}", f"p{i}", "free", 1) for i in people for k in (0, 5)]
        return ingested(tmp_path / name, table, {"scene": [f"s{i}" for i in range(12)], "n": 1}, viewings)

    ds = mg.open_dataset([part("one", range(100)), part("two", range(100, 104))])
    filled = ds.person.values != ""
    assert [int(name[1:]) % 2 for name in ds.person.values[filled]] == ds.odd.values[filled].tolist()
    duration = ds.fixation_duration.compute()
    assert mg.compare_groups(duration, "odd", permutations=9).n_a == 52
    maps = mg.compare_groups(ds.isel(scene=[0, 1]), "odd", permutations=3)
    assert maps.n.values.ravel().tolist() == filled[:2].sum(axis=1).tolist()
    for data, over in ((duration.mean("scene"), ()), (ds, "scene")):
        with pytest.raises(mg.InputError, match="slot"):
            mg.compare_groups(data, "odd", over=over)


def test_exports_take_repeats_together_and_the_table_reads_back(store, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ds = mg.open_dataset(store).compute()
    assert cli("export", store, "npy", "--format", "npy", "--pool", "group").code == 0
    expected = ds.heatmap.isel(scene=0, observer=[0, 2, 4], task=[0, 2]).sum(["observer", "task"])
    np.testing.assert_allclose(np.load("npy/free/group=secret/u.npy"), expected, atol=1e-6)
    assert cli("export", store, "apart", "--per-repeat").code == 0 and Path("apart/free#2/u.png").exists()
    assert "144 fixations" in cli("export", store, "table", "--format", "fixations").out
    table = pd.read_csv("table/fixations.csv")
    assert (
        table["group"][len(table) - 1] == "'=other"
        and table["on_image"].tolist() == (table["x"] >= 0).tolist()
    )
    mg.ingest("back.zarr", fixations="table/fixations.csv", size=(20, 30))
    back = mg.open_dataset("back.zarr")
    for name in ("fixation_x", "fixation_y", "fixation_duration"):
        xr.testing.assert_equal(back[name].variable, ds[name].variable)
    assert "Leave out" in cli("export", store, "no", "--format", "fixations", "--per-observer").err


def test_an_overlay_shows_the_gaze_on_its_image(cli, tmp_path):
    ds = made.points([[(5, 24)]], (20, 30)).assign_attrs(sigma_px=1.0).assign_coords(band=list("RGB"))
    ds["cube"] = schema.CUBE.dims, np.zeros((1, 3, 20, 30), "f4") + np.float32([0, 0, 1])[:, None, None]
    mg.write_dataset(ds, tmp_path / "s.zarr")
    assert cli("export", tmp_path / "s.zarr", tmp_path / "o", "--format", "overlay").code == 0
    pixels = np.asarray(Image.open(next((tmp_path / "o").iterdir())))
    assert pixels.shape == (20, 30, 3) and pixels[15, 3].tolist() == [0, 0, 255]
    assert np.unravel_index(pixels[..., 1].argmax(), (20, 30)) == (5, 24)


def test_the_groups_command(store, cli, tmp_path):
    options = ["--by", "group", "--scenes", "u", "--over", "task", "--sigma-px", "3"]
    ran = cli("groups", store, *options, "--out", tmp_path / "out")
    assert ran.code == 0 and "0 of 1 maps" in ran.out and "sigma_px 3" in ran.out
    assert [file.name for file in (tmp_path / "out/maps").iterdir()] == ["u.png"]
    each, tests = (pd.read_csv(tmp_path / f"out/{name}.csv") for name in ("measures-per-person", "measures"))
    means = each.groupby("group")["fixation_ms"].mean()
    assert tests.set_index("metric")["difference"]["fixation_ms"] == pytest.approx(
        means["'=other"] - means["secret"]
    )
    assert "already exists" in cli("groups", store, *options, "--out", tmp_path / "out").err
    assert "Did you mean 'age'" in cli("groups", store, "--by", "Age", "--out", tmp_path / "no").err
    assert not (tmp_path / "no").exists()


def test_the_report_compares_groups_only_when_asked(store, tmp_path, monkeypatch):
    monkeypatch.setattr(
        page, "SECTIONS", {name: page.SECTIONS[name] for name in ("Data", "Agreement", "Groups")}
    )
    monkeypatch.setattr("msgaze.report.groups_section._maps", lambda *_: None)

    def text(**options):
        mg.write_report(mg.open_dataset(store).compute(), tmp_path / "r.html", overwrite=True, **options)
        html = (tmp_path / "r.html").read_text("utf-8")
        return html + "".join(
            base64.b64decode(csv).decode() for csv in re.findall(r'text/csv;base64,([^"]+)', html)
        )

    plain, asked = text(), text(by="group")
    assert "secret" not in plain and "--by" in plain and "free - search" in plain and "in - out" in plain
    assert "=other - secret" in asked and "free#2" not in asked
