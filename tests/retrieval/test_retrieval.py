"""SalBoW, on a narrow backbone of random weights."""

import made
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage

import msgaze as mg
from msgaze import retrieval
from msgaze.core import schema
from msgaze.retrieval import Query, vocabulary
from msgaze.retrieval.locations import word_edges


@pytest.fixture(scope="module")
def index():
    """Random words. At a longer side of 340, a cell is 8 pixels wide."""
    ds = schema.canvas(list("abcdef"), [(170, 340)] * 5 + [(340, 100)]).drop_vars(["y", "x"])
    words = np.random.default_rng(0).integers(300, size=(6, 42, 42))
    words[:5, 20:], words[5, :, 12:] = -1, -1
    return ds.assign(
        words=(("scene", "row", "column"), words), centers=(("word", "component"), np.zeros((300, 1)))
    )


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def bag(words, weights):
    return unit(np.bincount(words[words >= 0], weights[words >= 0], 300))


def test_search_equals_the_obvious_way(index):
    maps = made.maps(schema.canvas(index.scene.values, np.stack([index.height, index.width], 1)), "sparse")
    maps[2] *= 0
    cells = maps.values[:, :336, :336].reshape(6, 42, 8, 42, 8).max(axis=(2, 4))
    cells[2] = 1
    bags = np.array([bag(*pair) for pair in zip(index.words.values, cells, strict=True)])
    np.testing.assert_allclose(retrieval.descriptors(index, maps).toarray(), bags, atol=1e-7)

    box = np.zeros((336, 336))
    box[10:50, 21:100] = 1
    query = bag(index.words.values[1], box.reshape(42, 8, 42, 8).mean(axis=(1, 3)))
    first = np.where(np.arange(6) == 1, -np.inf, bags @ query)
    expanded = bags @ unit(query + bags[np.argsort(-first)[:2]].sum(axis=0))
    for expand, expected in ((0, first), (2, expanded)):
        found = retrieval.search(index, {"q": Query("b", (21, 10, 100, 50))}, maps=maps, expand=expand)
        np.testing.assert_allclose(found[0], np.where(np.arange(6) == 1, np.nan, expected), atol=1e-7)
    assert retrieval.ranking(found, 9).scene[0].values.tolist() == [
        s for s in np.array(list("abcdef"))[np.argsort(-expanded)] if s != "b"
    ]
    with pytest.raises(mg.InputError, match="box of query q.*170x340"):
        retrieval.search(index, {"q": Query("b", (400, 0, 500, 50))})


def test_cells_follow_the_scene():
    rows, columns = word_edges((600, 800))
    assert (len(rows), len(columns)) == (31, 43) and columns[-1] == pytest.approx(800 * 336 / 340)


def test_average_precision():
    def ap(scores, **truth):
        table = xr.DataArray([scores], {"query": ["q"], "scene": list("abcde")})
        return retrieval.average_precision(table, {"q": Query("e", **truth)}).item()

    assert ap([4, 3, 2, 1, 9], relevant=("a", "c")) == pytest.approx(0.791667, abs=5e-7)
    assert ap([4, 3, 2, 1, 9], relevant=("a", "c"), ignored=("b",)) == 1
    assert ap([0, 0, 0, 0, 0], relevant=("a",)) == 1 / 8
    assert np.isnan(ap([4, 3, 2, 1, 0]))


def test_queries_that_are_kept_apart_are_no_answers_to_each_other(index):
    index = index.assign(words=index.words.copy(data=index.words.values[[0, 0, 2, 3, 4, 5]]))
    apart = {"q": Query("a", relevant=("c",)), "r": Query("b", relevant=("c",))}
    found = retrieval.search(index, apart, expand=1)
    alone = retrieval.search(index.drop_sel(scene="b"), {"q": apart["q"]}, expand=1)
    np.testing.assert_allclose(found.drop_sel(scene="b")[0], alone[0])
    assert set(retrieval.ranking(found).scene.values.ravel()) == set("cdef")
    given = found.copy(data=[[9, 9, 5, 1, 1, 1]] * 2)
    assert (retrieval.average_precision(given, apart) == 1).all()
    listed = apart | {"s": Query("d", relevant=("b",))}
    assert retrieval.average_precision(given.reindex(query=[*"qrs"], fill_value=0), listed)[0] == 0.25


def test_a_dinov2_gives_features_on_the_same_grid(backbone, dino):
    images = made.maps(made.study(), band=3).assign_coords(band=list("RGB"))
    ours, vgg = (retrieval.local_features(images, backbone=one).compute() for one in (dino, backbone))
    assert ours.sizes["channel"] == 16 and (ours[..., 0].isnull() == vgg[..., 0].isnull()).all()
    words = retrieval.assign_words(ours, retrieval.fit_vocabulary(ours, words=9)).values
    assert (words[:, ::2, ::2] == words[:, 1::2, 1::2]).all() and (
        (words[:, ::2, ::2] < 0) == ours[..., 0].isnull()
    ).all()


def test_words_equal_the_obvious_way(backbone, no_compute, cluster, monkeypatch):
    from scipy.spatial.distance import cdist

    images = made.maps(made.study(), band=3).assign_coords(band=list("RGB"))
    with no_compute():
        features = retrieval.local_features(images, backbone=backbone)
    xr.testing.assert_identical(features.compute(scheduler=cluster), features := features.compute())
    assert features[:, :, :, 0].count(["row", "column"]).values.tolist() == [
        14 * 21,
        21 * 18,
        14 * 21,
        7 * 21,
    ]
    fitted = retrieval.fit_vocabulary(features, words=20)
    rows = [f.dropna("row", how="all").dropna("column").values for f in features]
    rows = [
        unit(ndimage.zoom(f, (2, 2, 1), order=1, mode="nearest", grid_mode=True)).reshape(-1, 32)
        for f in rows
    ]
    white = (np.concatenate(rows) - fitted["mean"].values) @ fitted.axes.values
    np.testing.assert_allclose(np.cov(white.T), np.eye(white.shape[1]), atol=0.02)
    words = retrieval.assign_words(features, fitted).values
    assert (words[words >= 0] == cdist(unit(white), fitted.centers).argmin(axis=1)).mean() > 0.999

    monkeypatch.setattr(vocabulary, "_MOST_SCENES", 2)
    index = retrieval.build_index(images, words=20, backbone=backbone)
    xr.testing.assert_equal(index.words, retrieval.assign_words(features, index))


def test_from_photographs_to_map(cli, backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ds = schema.canvas([f"s{i}" for i in range(25)], (85, 110))
    cube = np.full((25, 3, 85, 110), 0.5, "f4")  # Grey, but for the middle that is cut out.
    cube[..., 26:59, 39:72] = (
        np.random.default_rng(0).integers(2, size=(25, 3, 3, 3)).repeat(11, 2).repeat(11, 3)
    )
    mg.write_dataset(ds.assign(cube=(schema.CUBE.dims, cube)).assign_coords(band=list("RGB")), "s.zarr")
    assert cli("paste", "s.zarr", "set", "--objects", 5, "--copies", 3).code == 0
    assert cli("index", "set/synthetic.zarr", "i.zarr", "--backbone", backbone, "--words", 200).code == 0

    pasted = mg.open_dataset("set/synthetic.zarr")
    queries = retrieval.read_queries("set/synthetic-queries.csv", like=pasted)
    changed = abs(pasted.cube - mg.open_dataset("s.zarr").cube).max("band").compute() > 0.003
    for query in queries.values():
        rows, columns = np.nonzero(changed.sel(scene=query.scene).values)
        assert (columns.min(), rows.min(), columns.max(), rows.max()) == pytest.approx(query.box, abs=4)
    mg.write_dataset(changed.astype("f4").rename("maps"), "oracle.zarr")

    ran = cli("compare-retrieval", "i.zarr", "set/synthetic-queries.csv", "oracle.zarr", "--out", "ap.csv")
    assert ran.code == 0 and ran.out.startswith("Synthetic")
    means = pd.read_csv("ap.csv").query("expand == 0").groupby("weighting").ap.mean()
    assert set(means.index) == {"none", "center", "oracle"} and means.oracle > means.none + 0.1
    ran = cli("search", "i.zarr", "set/synthetic-queries.csv", "--maps", "oracle.zarr", "--out", "found.csv")
    assert f"{means.oracle:.4f}" in ran.out and len(pd.read_csv("found.csv")) == 50
    assert "not an index" in cli("search", "set/synthetic.zarr", "set/synthetic-queries.csv").err


HEADER = "query,scene,role,left,top,right,bottom\n"


def test_queries_as_users_save_them(index, tmp_path):
    (path := tmp_path / "q.csv").write_text(
        "My queries\nQuery;Image;Role;Left;Top;Right;Bottom\nq;b.JPG;Good;;;;\n\n"
        "q;a;QUERY;1,5;2;30;40\nq;c;junk;;;;\nr;d;query;;;;\n"
    )
    assert retrieval.read_queries(path, like=index) == {
        "q": Query("a", (1.5, 2, 30, 40), ("b",), ("c",)),
        "r": Query("d"),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "q,z,query,,,,", "row 2: the collection has no scene 'z'"),
        (HEADER + "q,a,maybe,,,,", "the role 'maybe'"),
        (HEADER + "q,a,,,,,", "a cell is empty"),
        (HEADER + "q,a,query,1,2,,4", "a box needs"),
        (HEADER + "q,a,query,5,2,3,4", "a box needs"),
        (HEADER + "q,a,relevant,,,,", "no row with the role query"),
        (HEADER + "q,a,query,,,,\nq,b,query,,,,", "row 3.*second row"),
        (HEADER + "q,a,query,,,,\nq,b,good,,,,\nq,b,junk,,,,", "both relevant"),
        ("query,scene,x,y,width,height\nq,a,1,2,3,4", "left, top, right and bottom"),
    ],
)
def test_faulty_queries(index, tmp_path, text, message):
    (path := tmp_path / "q.csv").write_text(text + "\n")
    with pytest.raises(mg.InputError, match=f"q.csv.*{message}"):
        retrieval.read_queries(path, like=index)
