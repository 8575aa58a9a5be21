"""Pupil size, from the trackers' files to its baseline."""

import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import msgaze as mg

SCREEN = mg.Screen(width_px=1920, height_px=1080)
T = np.arange(0, 3000, 10.0)


def study(**columns):
    return mg.from_gaze(pd.DataFrame({"t": T, "x": 5.0, "y": 5.0} | columns), (60, 80))


@pytest.mark.parametrize(
    ("header", "row", "name"),
    [
        (
            "RecordingTimestamp|GazePointX (ADCSpx)|GazePointY (ADCSpx)|PupilLeft|PupilRight",
            "{t}|50|60|3|4",
            "mm",
        ),
        (
            "Recording timestamp [ms]|Gaze point X|Gaze point Y|Pupil diameter left [mm]|Pupil diameter right [mm]|"
            "Pupil diameter filtered [mm]",
            "{t}|50|60|3,0|4,0|9,5",
            "mm",
        ),
        (
            "system_time_stamp|left_gaze_point_on_display_area|left_pupil_diameter|left_pupil_validity|"
            "right_pupil_diameter|right_pupil_validity",
            "{t}000|(0.5, 0.5)|3.5|1|9|0",
            "mm",
        ),
        ("TIME|BPOGX|BPOGY|BPOGV|LPD|LPV|RPD|RPV", "0.{t}|0.5|0.5|1|3|1|4|1", "px"),
        ("Time|L POR X [px]|L POR Y [px]|L Dia X [px]|L Mapped Diameter [mm]", "{t}000|50|60|17|3.5", "mm"),
        (
            "RecordingTime [ms]|Point of Regard Right X [px]|Point of Regard Right Y [px]|Pupil Diameter Right [mm]",
            "{t}|50|60|3.5",
            "mm",
        ),
        (
            "TIMESTAMP|LEFT_GAZE_X|LEFT_GAZE_Y|LEFT_PUPIL_SIZE|RIGHT_PUPIL_SIZE|image",
            "{t}|50|60|3.5|.|a.png",
            "size",
        ),
        ("t|x|y|pupil_mm", "{t}|50|60|3.5", "mm"),
        ("t|x|y|Pupil diameter [px]", "{t}|50|60|3.5", "px"),
        ("t|x|y|pupil_area", "{t}|50|60|3.5", "area"),
        ("t|x|y|eye|pupil", "{t}|50|60|left|3\n{t}|50|60|right|4", "size"),
    ],
)
def test_each_table_gives_its_unit(tmp_path, header, row, name):
    lines = [header, *(row.format(t=t) for t in range(100, 200, 10)), ""]
    (tmp_path / "p.tsv").write_text("\n".join(lines).replace("|", "\t"))
    sizes = mg.read_gaze(tmp_path / "p.tsv", screen=SCREEN).filter(like="pupil")
    assert list(sizes) == [f"pupil_{name}"] and (sizes == 3.5).all(axis=None)


def test_one_eye_is_never_taken_for_the_mean_of_two(tmp_path):
    rows = [f"{t}\t5\t5\t0\t3\t" + ("5\t5\t0\t4" if t < 50 else "\t\t4\t-1") for t in range(0, 100, 10)]
    names = [
        f"{name}{eye}"
        for eye in ("Left", "Right")
        for name in ("GazePointX", "GazePointY", "Validity", "Pupil")
    ]
    (file := tmp_path / "p.tsv").write_text("\n".join(["\t".join(["Timestamp", *names]), *rows, ""]))
    either = mg.read_gaze(file, eyes="any")
    assert either.x.notna().all()
    np.testing.assert_array_equal(either.pupil_mm, [3.5] * 5 + [np.nan] * 5)
    np.testing.assert_array_equal(either.one_eye, either.pupil_mm.isna())
    assert (mg.read_gaze(file, eyes="left").pupil_mm == 3).all()
    assert (mg.read_gaze(file, columns={"pupil_area": "PupilLeft"}).pupil_area == 3).all()


def test_eyelink_says_area_or_diameter_for_each_recording(tmp_path):
    def block(start, kind, size):
        samples = [f"{start + t}\t50\t60\t{size if t else 0}\t..." for t in range(0, 20, 2)]
        return [f"START\t{start}\tLEFT\tSAMPLES", f"PUPIL\t{kind}", *samples, f"END\t{start + 20}"]

    (tmp_path / "p.asc").write_text("\n".join([*block(100, "AREA", 900), *block(200, "DIAMETER", 30), ""]))
    counts = mg.read_gaze(tmp_path / "p.asc").groupby("scene")[["pupil_area", "pupil_diameter"]].sum()
    assert counts.to_numpy().tolist() == [[9 * 900, 0], [0, 9 * 30]]


def test_real_pupils_equal_a_plain_reading(shared):
    def mean(table, left, right):
        return table[[left, right]].where(lambda sizes: sizes > 0).mean(axis=1, skipna=False)

    file = shared / "data/tobii-x2-60/samples.txt"
    expected = mean(pd.read_csv(file, sep="\t"), "L Diam [px]", "R Diam [px]")
    np.testing.assert_allclose(mg.read_gaze(file).pupil_px, expected, rtol=1e-6)
    file = shared / "data/gazepoint/User 1_all_gaze.csv"
    table, found = pd.read_csv(file), mg.read_gaze(file, screen=SCREEN)
    expected = mean(table, "LPMM", "RPMM").where((table.LPMMV == 1) & (table.RPMMV == 1))
    np.testing.assert_allclose(found.pupil_mm, expected, rtol=1e-6)
    np.testing.assert_array_equal(found.event == "blink", (table.BKID > 0) & (found.event != "fixation"))
    file = shared / "data/eyelink/bino500.asc.gz"
    rows = [line.split() for line in gzip.decompress(file.read_bytes()).splitlines() if line[:1].isdigit()]
    np.testing.assert_allclose(mg.read_gaze(file).pupil_area, [(float(r[3]) + float(r[6])) / 2 for r in rows])


def test_blinks_and_their_margins_are_left_out():
    size = np.where(T < 200, 4.0, 5.0)
    for start, stop in ((500, 600), (1500, 2200)):  # A blink, and a look away.
        size[(start - 50 <= T) & (stop + 50 > T)] = 1
        size[(start <= T) & (stop > T)] = np.nan
    size[T == 1000] = 0  # A lost sample is neither.
    found = mg.pupil(ds := study(pupil_mm=size)).squeeze()
    assert [found[name] for name in ("baseline_mm", "mean_mm", "change_mm", "dilation", "blinks")] == [
        4,
        5,
        1,
        0.25,
        1,
    ]
    assert found.valid_share == (280 - 20 - 80 - 1) / 280
    assert mg.pupil(ds, margin_ms=0).mean_mm < 5
    course = mg.pupil(ds, [0, 400, 1600, 2000, 3000, 4000]).squeeze()
    np.testing.assert_array_equal(course.mean_mm, [4.5, 5, np.nan, 5, np.nan])
    np.testing.assert_array_equal(course.blinks, [0, 1, 0, 0, np.nan])
    unwritten = mg.from_gaze(pd.DataFrame({"t": T, "x": 5, "y": 5, "pupil_mm": size}).dropna(), (60, 80))
    assert (mg.pupil(unwritten).blinks, mg.pupil(unwritten).mean_mm) == (1, 5)
    called = mg.pupil(study(pupil_mm=size, event=np.where(T == 1200, "blink", "fixation")))
    assert called.blinks == 2
    winked = mg.pupil(study(pupil_mm=size, one_eye=(T >= 500) & (T < 600)))
    assert (winked.blinks, winked.valid_share) == (0, found.valid_share)


def test_joined_studies_keep_their_units_apart(tmp_path):
    for name, values in {"mm": (4, 5), "area": (1600, 2500), "size": (4, 5)}.items():
        ds = study(**{f"pupil_{name}": np.where(T < 200, *values), "observer": name})
        mg.write_dataset(ds, tmp_path / f"{name}.zarr")
    found = (
        mg.pupil(mg.open_dataset(sorted(tmp_path.glob("*.zarr"))))
        .sel(observer=["mm", "area", "size"])
        .squeeze()
    )
    np.testing.assert_array_equal(found.dilation, [0.25, 0.25, np.nan])
    np.testing.assert_array_equal(found.change_mm, [1, np.nan, np.nan])
    np.testing.assert_array_equal(found.change_area, [np.nan, 900, np.nan])


def test_ingest_and_the_commands(tmp_path, cli):
    rows = pd.DataFrame(
        {"Timestamp": T, "PupilLeft": 3, "PupilRight": 4, "ValidityLeft": 0, "StimuliName": "a.png"}
    )
    rows = rows.assign(
        ValidityRight=4 * (T >= 1800), **{f"GazePoint{a}{e}": 9 for a in "XY" for e in ("Left", "Right")}
    )
    rows.to_csv(tmp_path / "p1.tsv", sep="\t", index=False)
    rows.assign(ValidityRight=0).drop(columns=["PupilLeft", "PupilRight"]).to_csv(
        tmp_path / "p2.tsv", index=False
    )
    recipe = (
        'px_per_degree = 9\n[scenes]\nheight = 60\nwidth = 80\n[[gaze]]\npath = "p*.tsv"\nframe = "image"\n'
    )
    (tmp_path / "r.toml").write_text(recipe)
    notes = [note for note in mg.ingest(tmp_path / "s.zarr", recipe=tmp_path / "r.toml") if "eyes" in note]
    assert len(notes) == 1 and "p1.tsv: 60.0% of the samples are valid in both eyes, but 100.0%" in notes[0]
    xr.testing.assert_equal(
        mg.open_dataset(tmp_path / "s.zarr").gaze_pupil_mm.count("sample").squeeze().reset_coords(drop=True),
        xr.DataArray([180, 0], {"observer": ["p1", "p2"]}),
    )
    assert "mean_mm" in cli("pupil", tmp_path / "s.zarr", "--edges", "0,500,1000").out
    assert "scanmatch" in cli("scanpaths", tmp_path / "s.zarr", "--method", "scanmatch").out
    assert "two rising times" in cli("pupil", tmp_path / "s.zarr", "--baseline-ms", "200").err


def test_a_study_without_pupils_is_refused():
    with pytest.raises(mg.InputError, match="no pupil sizes"):
        mg.pupil(study())
