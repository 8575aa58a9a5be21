"""MLNet's predictions beside a bare PyTorch loop over the same network, and the readout model's beside MLNet's."""

import numpy as np

import msgaze as mg
from benchmarks import inputs
from benchmarks.harness import Row, agree, timed, workload
from msgaze.core.opencv import cv2

SIZE = (240, 320)


def _mlnet(options):
    store, name = inputs.osie(options)
    ds, folder = mg.open_dataset(store), options.work / "mlnet"
    if not folder.exists():  # How well it is trained does not change its speed.
        mg.train(ds.isel(scene=slice(7)), folder, frozen=True, size=SIZE, epochs=1)
    return ds, name, folder, mg.rgb(ds).isel(scene=slice(20))


@workload
def readout(options):
    _, name, folder, images = _mlnet(options)
    turns = [
        [timed(lambda m=m: mg.predict(images, m).values, 1) for m in ("readout", folder)] for _ in range(3)
    ]
    agree("readout", turns[0][0][1].sum(axis=(1, 2)), 1, 1e-4)
    seconds, peer = (min(turn[side][0] for turn in turns) / len(images) for side in (0, 1))
    yield Row(f"readout, {name}", seconds, peer, must=1.5, goal=4)


@workload
def mlnet(options):
    import torch

    ds, name, folder, images = _mlnet(options)
    network, shrunk = mg.load_model(folder).network(), torch.from_numpy(mg.resize(images, SIZE).values)

    @torch.inference_mode()
    def bare(batch):
        return torch.cat([network(some) for some in shrunk.split(batch)]).numpy()

    # In turns, so that a change in the machine's speed meets both sides.
    turns = [
        (timed(lambda: mg.predict(images, folder).values, 1), timed(lambda b=b: bare(b), 1))
        for b in (1, 10, 1)
    ]
    seconds, peer = (min(turn[side][0] for turn in turns) / len(shrunk) for side in (0, 1))
    large = np.array([cv2.resize(small, (ds.sizes["x"], ds.sizes["y"])) for small in turns[0][1][1]])
    agree("mlnet", turns[0][0][1], large / large.max(axis=(1, 2), keepdims=True), 1e-4)
    yield Row(f"MLNet at 240x320, {name}", seconds, peer, must=1 / 1.1)
