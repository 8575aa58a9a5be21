"""What a user's function or PyTorch module may be, and may return."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import made
import numpy as np
import pytest
import xarray as xr

import msgaze as mg
from msgaze.core.resizing import resized


@pytest.fixture(scope="module")
def ds():
    return made.complete(made.study()).drop_dims("sample").assign_coords(band=["R", "G", "B"])


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs the torch extra")


@pytest.fixture
def net(torch):
    from own_modules import Small

    return Small()


@pytest.mark.parametrize(
    "index", [np.s_[:1], np.s_[None, :1], np.s_[0, ..., None], np.s_[None, 0, ..., None]]
)
def test_axes_of_length_1_are_dropped(ds, index):
    xr.testing.assert_equal(mg.predict(ds, lambda image: image[index]), ds.cube.isel(band=0, drop=True))


@pytest.mark.parametrize("step", [2, 3, 8])
def test_a_smaller_map_is_scaled_and_a_log_density_stays_one(ds, step):
    def logs(image):
        small = image[0, ::step, ::step]
        return np.log(small / small.sum())

    maps = mg.predict(ds, lambda image: image[0, ::step, ::step])
    red = made.crop(ds.cube, 1)[0]
    np.testing.assert_array_equal(made.crop(maps, 1), resized(red[::step, ::step], red.shape))
    np.testing.assert_allclose(np.exp(mg.predict(ds, logs)).sum(["y", "x"]), 1, rtol=1e-5)


def test_logits_with_impossible_places_are_scaled(ds):
    def logits(image):
        return np.where(image[0] > 0.5, 9 * image[0], -np.inf)[::2, ::2]

    assert mg.score(logits, ds, metrics="nss", log_density=True).nss.notnull().all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda image: image[0].T, r"shape \(53, 37\) for scene s0"),
        (lambda image: image[0, ::2, ::2].T, r"shape \(27, 19\)"),
        (lambda image: image[0, :20, :20], "proportions"),
        (lambda image: image[0, :-4], "proportions"),
        (lambda image: image, "one map"),
        (lambda image: image[0, :1, :1], "one map"),
        (lambda image: (image[0], 1), "gave a tuple"),
        (lambda image: {"map": image[0]}, "gave a dict"),
        (lambda image: None, "gave a NoneType"),
        (dict, "is a class"),
    ],
)
def test_what_is_no_map_of_the_image_is_refused(ds, model, message):
    with pytest.raises(mg.InputError, match=message):
        mg.predict(ds, model)


def test_resize_allows_another_aspect_but_not_the_transposed_image(ds):
    assert mg.sweep(ds, models=lambda image: resized(image[0], (16, 16)), resize=True).nss.notnull().all()
    with pytest.raises(mg.InputError, match="shape"):
        mg.sweep(ds, models=lambda image: image[0].T, resize=True)


def test_a_function_may_return_a_tensor(ds, torch):
    maps = mg.predict(ds, lambda image: torch.tensor(image[:1], requires_grad=True).bfloat16())
    xr.testing.assert_allclose(maps, ds.cube.isel(band=0, drop=True), atol=0.01)


def test_a_module_is_evaluated_on_one_thread_and_left_as_it_was(ds, net, torch):
    net(torch.rand(1, 3, 8, 8)).sum().backward()
    net.noisy[0].eval()
    modes, seen, before = [m.training for m in net.modules()], set(), torch.get_num_threads()
    net.register_forward_hook(
        lambda m, *_: seen.add((m.training, torch.is_inference_mode_enabled(), torch.get_num_threads()))
    )
    torch.set_num_threads(2)
    try:
        maps = mg.predict(ds, net)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert seen == {(False, True, 1)} and maps.name == "Small"
    assert [m.training for m in net.modules()] == modes and net.conv.weight.grad is not None
    xr.testing.assert_equal(maps, mg.predict(ds, lambda image: net.eval()(torch.from_numpy(image)[None])))
    xr.testing.assert_allclose(maps, mg.predict(ds, net.double()), atol=1e-4)


def test_modules_that_differ_are_different_jobs(ds, net, torch):
    def job():
        return mg.predict(ds.chunk(), net).data.name

    names = [job(), job()]
    net.gain = 2.0
    names.append(job())
    net.conv.bias.data += 1
    names.append(job())
    assert names[0] == names[1] and len(set(names)) == 3
    torch.nn.utils.parametrizations.weight_norm(net.conv)  # Now it cannot be pickled.
    assert job() != job() and mg.predict(ds.chunk(), net).notnull().any()


def test_a_module_runs_on_a_cluster(ds, torch, cluster):
    net = torch.nn.Sequential(torch.nn.Conv2d(3, 1, 2, stride=2), torch.nn.Dropout(), torch.nn.Sigmoid())
    lazy = mg.sweep(ds.chunk(scene=1), models=net, metrics="nss")
    xr.testing.assert_equal(lazy.compute(scheduler=cluster), lazy.compute())


def run(script, seed=0):
    paths = os.pathsep.join(map(str, [Path(made.__file__).parent, Path(mg.__file__).parents[1]]))
    env = os.environ | {"PYTHONPATH": paths, "PYTHONHASHSEED": str(seed)}
    return subprocess.run([sys.executable, script], env=env, check=True, capture_output=True).stdout


def test_a_module_is_the_same_job_in_another_process(ds, torch, tmp_path):
    mg.write_dataset(ds, tmp_path / "s.zarr")
    script = Path(shutil.copy(Path(made.__file__).with_name("own_modules.py"), tmp_path / "script.py"))
    with script.open("a") as file:
        file.write(
            f"import msgaze as mg\nds = mg.open_dataset({str(tmp_path / 's.zarr')!r})\n"
            "print(mg.predict(ds, net).data.name, mg.sweep(ds, models='own_modules:net').nss.data.name)"
        )
    assert run(script, 1) == run(script, 3)


def test_other_models_do_not_import_torch(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import sys, msgaze as mg\n"
        "mg.predict(mg.simulate.study(1, (20, 30)), lambda image: image[0, ::2, ::2]).compute()\n"
        "assert 'torch' not in sys.modules"
    )
    run(script)
