import base64
import io
import os
import re
import shutil
import subprocess

import made
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import msgaze as mg
from msgaze.report.page import SECTIONS

HOSTILE = "=<script>alert($\\x$)</script>"


@pytest.fixture(scope="module")
def study():
    ds = mg.simulate.study(6, [(60, 80), (70, 50)], observers=3, fixations=8).drop_vars("heatmap").compute()
    ds.cube[1] = ds.cube[1] * 0 + 0.5
    return ds.assign_coords(
        scene=[HOSTILE, *"bcdef"], task=["free", HOSTILE], observer=[HOSTILE, "2", "3"]
    ).assign_attrs(title=HOSTILE)


@pytest.fixture(scope="module")
def report(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    mg.write_report(study, path, maps={"mine": study.cube.isel(band=0, drop=True)})
    return path


def downloads(page):
    found = re.findall(r'download="([^"]+)" href="data:text/csv;base64,([^"]+)"', page)
    return {
        name.removeprefix("simulated-"): pd.read_csv(io.BytesIO(base64.b64decode(data)))
        for name, data in found
    }


def test_the_report_is_whole_self_contained_and_right(study, report):
    page = report.read_text("utf-8")
    assert re.findall("Not shown: (.*)<", page) == ["a test over people needs six observers."]
    assert "no evidence about people" in page
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    models = downloads(page)["models.csv"].query("task == 'free'").set_index("model")
    assert set(models.index) == {"center-bias", "rare", "signature", "bms", "mine", "gold-standard"}
    expected = mg.score(mg.calibrate("rare", study), study).nss.sel(task="free")
    assert models.loc["rare", ["nss", "scenes"]].tolist() == pytest.approx([float(expected.mean()), 5])
    assert f"{float(expected.mean()):.3f}" in page and "worst-scenes.csv" in downloads(page)


def test_labels_stay_text(report):
    page = report.read_text("utf-8")
    assert "<script" not in page and "=&lt;script&gt;" in page
    assert all(
        b"<script" not in base64.b64decode(svg) for svg in re.findall(r'svg\+xml;base64,([^"]+)', page)
    )
    assert downloads(page)["complexity-per-scene.csv"]["scene"][0] == f"'{HOSTILE}"


def test_chromium_shows_every_section_and_figure(report, tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if browser is None:
        pytest.skip("needs Chromium on the PATH")
    # The page forbids scripts, so the copy that is probed drops that rule.
    probe = (
        "<script>onload = () => document.title = [[...document.images].filter(i => i.naturalWidth).length, "
    )
    probe += "document.querySelectorAll('section').length, "
    probe += "document.documentElement.scrollWidth <= innerWidth]</script>"
    page = report.read_text("utf-8")
    (tmp_path / "probed.html").write_text(re.sub("<meta http-equiv.*", probe, page), "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom" + " --no-sandbox" * (
        hasattr(os, "geteuid") and os.geteuid() == 0
    )
    command = [
        browser,
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "probed.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert page.count("<img") > 10 and f"<title>{page.count('<img')},{len(SECTIONS)},true</title>" in shown


PARTIAL = {
    "gaze only": (lambda ds: ds.drop_dims(["band", "sample"]), ["no images", "no gaze samples"]),
    "images only": (lambda ds: ds[["cube"]].isel(band=[0, 7]).drop_vars("wavelength_nm"), ["no fixations"]),
    "one of each": (
        lambda ds: ds.isel(scene=[0], observer=[0], task=[0], band=[0]),
        ["two observers", "single band"],
    ),
    "heat maps only": (
        lambda ds: ds[["cube"]].isel(band=[0]).assign(heatmap=mg.heatmap(ds)),
        ["no fixations"],
    ),
    "unordered": (
        lambda ds: (
            ds.drop_dims("sample").isel(scene=[0, 2], band=[1, 2]).assign_attrs(fixation_order="unknown")
        ),
        ["order", "three scenes", "four scenes"],
    ),
}


@pytest.mark.parametrize(("part", "reasons"), PARTIAL.values(), ids=list(PARTIAL))
def test_a_section_that_cannot_be_made_says_why(study, tmp_path, part, reasons):
    mg.write_report(part(study), tmp_path / "r.html")
    lines = re.findall("Not shown: (.*)", (tmp_path / "r.html").read_text("utf-8"))
    assert all(any(reason in line for line in lines) for reason in reasons), lines


def test_photographs_have_no_sections_on_bands(study, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "msgaze.report.page.SECTIONS",
        {name: SECTIONS[name] for name in ("Data", "Bands", "Band combination")},
    )
    mg.write_report(study.isel(band=[5, 2, 1]).assign_coords(band=list("RGB")), tmp_path / "r.html")
    assert re.findall("<h2>(\\w+)", (tmp_path / "r.html").read_text("utf-8")) == ["Data"]


def test_plots_keep_x_right_and_y_down():
    ds = made.points([[(5, 70)]], (40, 80))
    for draw in (
        lambda ax: mg.plot.overlay(ds, mg.heatmap(ds), ax=ax),
        lambda ax: mg.plot.scanpath(ds, ax=ax),
    ):
        figure = Figure((4, 2), 100)
        ax = figure.add_axes((0, 0, 1, 1))
        assert draw(ax) is ax
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        colours = np.asarray(canvas.buffer_rgba())[..., :3].astype(int)
        np.testing.assert_allclose(
            np.argwhere(np.ptp(colours, axis=2) > 20).mean(axis=0) / 5, (5.5, 70.5), atol=0.6
        )


def test_the_image_commands(study, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    mg.write_dataset(study.isel(band=[1, 3, 5], task=[0]), "s.zarr")
    ds = mg.open_dataset("s.zarr")
    assert cli("complexity", "s.zarr", "--per-band", "--out", "c.csv").code == 0
    np.testing.assert_allclose(
        pd.read_csv("c.csv")["entropy"], mg.complexity(ds, per_band=True).entropy.values.ravel()
    )
    assert cli("predict", "s.zarr", "p.zarr", "--model", "signature", "--per-band").code == 0
    np.testing.assert_array_equal(mg.read_maps("p.zarr", like=ds), mg.predict(ds, "signature", per_band=True))
    assert cli("predict", "s.zarr", "own.zarr", "--model", "numpy:square", "--per-band").code == 0
    assert (
        cli("score", "s.zarr", "p.zarr", "own.zarr", "center-bias", "--metrics", "nss").out.count("nss")
        == 3 + 3 + 1
    )
    assert "holds a study" in cli("predict", "s.zarr", "s.zarr", "--overwrite").err
    assert cli("report", "s.zarr", "--out", "r.html", "--maps", "p.zarr", "--weights", "duration").code == 0
    assert "weight duration" in (tmp_path / "r.html").read_text("utf-8")
    assert "already exists" in cli("report", "s.zarr", "--out", "r.html").err
