"""The docs' examples, and stores that earlier versions wrote.

A page's blocks run in order, in a folder of small simulated files. A comment on the line above a block may say
"not run: why" or "needs module". A TOML block is saved under the name in its first line.
"""

import hashlib
import re
import runpy
import shlex
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from PIL import Image

import msgaze as mg
from msgaze.studies import fetch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    found = re.findall(r"(?:<!-- (.*) -->\n)?```(python|sh|toml)\n((?s:.*?))```", page.read_text("utf-8"))
    return [example for example in found if not example[0].startswith("not run: ")]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("docs")
    ds = mg.simulate.study(7, (48, 64), observers=4, fixations=10, decay=40).compute()
    mg.write_dataset(ds, root / "study.zarr")
    mg.export_maps(ds.cube.isel(band=0), root / "my-model")
    mg.simulate.write_files(ds.sel(task=["free"]), root / "lab")
    for folder in ("images", "exports", "site/eye"):
        (root / folder).mkdir(parents=True)
    (root / "lab/simulated-free.tsv").rename(root / "exports/p1_free.tsv")
    for band in root.glob("lab/captures/*/*.tif"):
        band.rename(band.with_stem(f"{band.stem}_1"))
    (root / "lab/captures").rename(root / "captures")
    for image in mg.rgb(ds):
        pixels = (255 * image.transpose(..., "band").values).astype("u1")
        Image.fromarray(pixels).save(root / f"images/{image.scene.item()}.jpg")
    rows = ds[["fixation_x", "fixation_y"]].reset_coords(drop=True).to_dataframe().dropna()
    rows.to_csv(root / "fixations.csv")
    face = rows.loc["sim0001"].xs("free", level="task").reset_index().assign(scene="face")
    face.to_csv(root / "face-fixations.csv", index=False)
    (root / "observers.csv").write_text(
        "observer,culture,age\n01,east,23\n02,east,31\n03,west,27\n04,west,40\n"
    )
    (root / "queries.csv").write_text("query,scene,role\nq,sim0001,query\nq,sim0002,relevant\n")

    shutil.copytree(root / "images", root / "site/stimuli")  # The site is laid out as OSIE's is.
    seen = [
        {
            "img": scene,
            "subjects": [
                {"fix_x": t.fixation_x.values, "fix_y": t.fixation_y.values, "fix_duration": np.ones(len(t))}
                for _, t in trials.groupby("observer")
            ],
        }
        for scene, trials in rows.groupby("scene")
    ]
    scipy.io.savemat(root / "site/eye/fixations.mat", {"fixations": seen})
    sums = [
        f"{f.relative_to(root / 'site')} {hashlib.sha256(f.read_bytes()).hexdigest()}\n"
        for f in root.glob("site/*/*")
    ]
    (root / "sums").write_text("".join(sums))
    return root


def objects_of(module):
    with warnings.catch_warnings(action="ignore"):
        other = pytest.importorskip(module)
    if module == "pysaliency":
        fixations = other.FixationTrains.from_fixation_trains([[1, 9]], [[5, 6]], [[0, 1]], [0], [0])
        stimuli = other.Stimuli([np.zeros((20, 30, 3), "u1")])
        return {"stimuli": stimuli, "fixations": fixations, "model": other.GaussianSaliencyMapModel()}
    experiment = other.Experiment(1280, 1024, 38, 30, 68, "upper left", 1000)
    samples = {"time": np.arange(200), "pixel": np.full((2, 200), 500.0)}
    gaze = other.gaze.from_numpy(**samples, experiment=experiment)
    gaze.metadata = {"image": "a"}
    return {"gaze": gaze}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_the_examples_run(page, files, cli, serve, cluster, tmp_path, monkeypatch, request):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    monkeypatch.setitem(
        fetch.SOURCES, "osie", fetch.Source(serve(files / "site")[0], files / "sums", "Simulated")
    )
    if "`torch` extra" in page.read_text("utf-8") and page.stem != "README":
        folder = request.getfixturevalue("dino" if page.stem == "readout" else "backbone")
        monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name: folder / name)
    if "--recipe lab.toml" in page.read_text("utf-8"):
        Path("lab.toml").write_text(examples(ROOT / "docs/recipes.md")[0][2])
    ds = mg.open_dataset("study.zarr")
    maps = mg.read_maps("my-model", like=ds)
    names = {"mg": mg, "ds": ds, "maps": maps, "masks": maps - 0.5, "my_function": lambda image: image[0]}
    for comment, language, text in examples(page):
        if language == "toml":
            Path(re.match(r"# (\S+\.toml)\n", text)[1]).write_text(text)
        elif language == "python":
            names |= objects_of(comment.removeprefix("needs ")) if comment else {}
            exec(text, names)
        else:
            for line in text.replace("tcp://127.0.0.1:8786", cluster.scheduler.address).splitlines():
                program, *args = shlex.split(line, comments=True)
                assert program == "msgaze"
                ran = cli(*args)
                assert ran.code == 0, (line, ran.err)


def test_the_api_page_is_current():
    assert (ROOT / "docs/api.md").read_text("utf-8") == runpy.run_path(ROOT / "docs/api.py")["page"]()


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
            assert (page.parent / file).exists(), (page.name, file)
            if anchor:
                assert f"# {anchor.replace('-', ' ')}\n" in (page.parent / file).read_text("utf-8").lower()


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
