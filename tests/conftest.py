import gc
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import dask
import pytest
from filelock import FileLock

import msgaze as mg
from msgaze.cli import main

SHARED = Path(__file__).parents[2] / "shared"
gc.set_threshold(
    50_000
)  # As the command line does: the collector would visit every imported object again and again.


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data and reference scores in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def osie(shared, tmp_path_factory):
    """One store for all test processes."""
    root = tmp_path_factory.getbasetemp()
    store = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "osie.zarr"
    with FileLock(store.with_name("osie-ingest")):
        if not store.exists():
            mg.ingest(store, layout="osie", source=shared / "data/osie")
    return store


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback. Tests name it as their scheduler; it is never the default."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def no_compute():
    def refuse(*_, **__):
        raise AssertionError("computed while it should be lazy")

    return lambda: dask.config.set(scheduler=refuse)


@pytest.fixture
def cli(capsys):
    """Run the command line. Anything but a clean exit, such as a traceback, fails the test."""

    def run(*args):
        with pytest.raises(SystemExit) as stopped:
            main([str(arg) for arg in args])
        captured = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code, out=captured.out, err=captured.err)

    return run


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A folder with a VGG-16 of random weights, and of a sixteenth of the width."""
    torch = pytest.importorskip("torch", reason="needs the torch extra")
    from safetensors.torch import save_file

    from msgaze.models.learned.networks.vgg import BLOCKS

    torch.set_num_threads(1)  # Two test processes share the cores.
    random, state, before = torch.Generator().manual_seed(0), {}, 3
    for block, width in zip(BLOCKS, (4, 8, 16, 32, 32), strict=True):
        for layer in block:
            weight = torch.randn(width, before, 3, 3, generator=random) * (2 / 9 / before) ** 0.5
            state[f"features.{layer}.weight"], before = weight, width
            state[f"features.{layer}.bias"] = 0.1 * torch.rand(width, generator=random)
    folder = tmp_path_factory.mktemp("vgg")
    save_file(state, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="session")
def dino(tmp_path_factory):
    """A folder with a DINOv2 of random weights, with two narrow blocks."""
    torch = pytest.importorskip("torch", reason="needs the torch extra")
    from transformers import Dinov2Config, Dinov2Model

    torch.set_num_threads(1)
    config = Dinov2Config(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, image_size=32, patch_size=8
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("dino"))
    return folder


@pytest.fixture
def serve():
    """Serve a folder on loopback. Gives its URL, and the list of paths that were asked for."""
    servers = []

    def start(folder):
        asked = []

        class Handler(SimpleHTTPRequestHandler):
            def log_request(self, *_):
                asked.append(self.path)

            def log_error(self, *_):
                pass

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}", asked

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
