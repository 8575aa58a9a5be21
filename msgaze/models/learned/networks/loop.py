"""The training loop, and its checkpoints."""

import logging
import math
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from msgaze.core.errors import InputError, reading
from msgaze.core.progress import tracked
from msgaze.models.learned.networks.course import Course, Parts, State
from msgaze.models.learned.saved import TEST_MAPS, WEIGHTS, Epoch, Settings, write_settings

_log = logging.getLogger("msgaze")


def fit(
    course: Course, settings: Settings, parts: Parts, folder: Path, cache: Path | None, device: torch.device
) -> None:
    """Train from the checkpoint in `folder`, if there is one, and leave the finished model there."""
    (work := folder / "work").mkdir(exist_ok=True)
    with torch.random.fork_rng(devices=[] if device.type == "cpu" else [device], device_type=device.type):
        torch.manual_seed(settings.seed)
        course.begin(settings, parts, cache or work, work, device)
        network, optimizer = course.network, course.optimizer(settings)
        learnt = {name: p for name, p in network.named_parameters() if p.requires_grad}
        settings, best = _restored(work / "checkpoint", settings, learnt, optimizer)

        def mean_loss(scenes: Sequence[int], description: str) -> float:
            total, done = 0.0, len(settings.history)
            batches = [
                scenes[start : start + settings.batch] for start in range(0, len(scenes), settings.batch)
            ]
            for step, batch in enumerate(tracked(batches, description), done * len(batches)):
                optimizer.zero_grad()
                for loss in course.losses(batch, done):
                    total += loss.item() * len(batch)
                    if network.training:
                        loss.backward()
                if network.training:
                    for group in optimizer.param_groups:
                        group["lr"] = settings.rate * course.pace(
                            settings, step, settings.epochs * len(batches)
                        )
                    optimizer.step()
            return total / len(scenes)

        while not settings.finished:
            # Each epoch has a seed of its own, so a resumed run draws what an unbroken one would.
            number = len(settings.history) + 1
            rng = np.random.default_rng([settings.seed, number])
            torch.manual_seed(int(rng.integers(2**63)))
            network.train()
            trained = mean_loss(rng.permutation(parts["train"]).tolist(), f"epoch {number}")
            network.eval()
            with torch.no_grad():
                validated = mean_loss(parts["validation"], "validation")
            if not math.isfinite(trained + validated):
                if best:
                    _log.warning(
                        "The loss is not finite in epoch %d, so training stops. Try a lower rate.", number
                    )
                    break
                raise InputError(
                    f"The loss is not finite in epoch {number}. Lower the rate from {settings.rate}."
                )
            epoch = Epoch(train_loss=trained, validation_loss=validated)
            settings = settings.model_copy(update={"history": [*settings.history, epoch]})
            best = _copied(learnt) if settings.best_epoch == number else best
            _checkpoint(work / "checkpoint", settings, learnt, best, optimizer)
            _log.info("epoch %d: training loss %.5f, validation loss %.5f", number, trained, validated)

    network.eval().load_state_dict(best, strict=False)
    with torch.no_grad():
        np.save(folder / TEST_MAPS, course.test_maps(parts["test"]))
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(_copied(network.state_dict())))
    course.save(folder)
    write_settings(folder, settings)
    shutil.rmtree(work)


def _copied(state: dict[str, Tensor] | dict[str, torch.nn.Parameter]) -> State:
    return {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format).contiguous()
        for name, tensor in state.items()
    }


def _checkpoint(
    file: Path,
    settings: Settings,
    learnt: dict[str, torch.nn.Parameter],
    best: State,
    optimizer: torch.optim.Optimizer,
) -> None:
    groups = {"last": learnt, "best": best} | optimizer.state_dict()["state"]
    tensors = {f"{group}/{name}": t for group, state in groups.items() for name, t in _copied(state).items()}
    part = file.with_suffix(".part")
    part.write_bytes(safetensors.torch.save(tensors, {"settings": settings.model_dump_json()}))
    part.replace(file)


def _restored(
    file: Path, settings: Settings, learnt: dict[str, torch.nn.Parameter], optimizer: torch.optim.Optimizer
) -> tuple[Settings, State]:
    """Load a checkpoint into `learnt` and `optimizer`. Returns the settings with its history, and its best weights."""
    if not file.exists():
        return settings, {}
    groups: dict[str, State] = {}
    with reading(file, "a checkpoint"), safetensors.safe_open(file, "pt") as held:
        history = Settings.model_validate_json(held.metadata()["settings"]).history
        for key in held.keys():  # noqa: SIM118 - not a dict
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = held.get_tensor(key).clone()
    for name, tensor in groups.pop("last").items():
        learnt[name].data.copy_(tensor)
    best = groups.pop("best")
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {int(i): s for i, s in groups.items()}})
    _log.info("continuing after epoch %d", len(history))
    return settings.model_copy(update={"history": history}), best
