"""What a trained model's folder holds beside its weights. Reading it needs no PyTorch."""

from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt

from msgaze.core.errors import InputError, reading
from msgaze.core.names import PathLike

SIZE, STRIDE = (480, 640), 8
BACKBONE = "timm/vgg16.tv_in1k"
READOUT, READOUT_BACKBONE = "readout", "facebook/dinov2-small"
WEIGHTS, TEST_MAPS, OWN_BACKBONE = "model.safetensors", "test-maps.npy", "backbone"
USUAL_EDGES = [0, 1, 2, 4, 7, float("inf")]  # Of the readout model's windows, by fixation index.
PRETRAINED = Path(__file__).with_name("pretrained")
Architecture = Literal["mlnet", "readout"]


class Epoch(BaseModel):
    train_loss: float
    validation_loss: float


class Windows(BaseModel):
    """As `weights.window` gives them. `shares` are those of the training fixations' weight."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    unit: str
    starts: list[float]
    stops: list[float]
    shares: list[float]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    job: str  # Changes with the data, and with every setting that the weights depend on.
    model: str = "mlnet"  # An entry of `networks.architectures`.
    size: tuple[PositiveInt, PositiveInt]
    bands: list[str]
    wavelength_nm: list[float] | None = None
    backbone: str
    frozen: bool
    targets: dict[str, str | float]
    seed: NonNegativeInt
    optimizer: str
    rate: PositiveFloat
    batch: PositiveInt
    epochs: PositiveInt
    patience: PositiveInt
    simulated: bool = False
    history: list[Epoch] = []
    split: dict[str, list[str]]
    learnt: str | None = None  # Thumbnails of the images that trained or validated it; see `memory`.
    captures: list[str] | None = None  # What each of those was cut from.
    # The readout model's own:
    windows: Windows | None = None
    shown: tuple[list[int], bool] | None = None  # Which of `bands` the backbone sees, and whether stretched.
    backbone_digest: str | None = None
    inherited: list[
        str
    ] = []  # The scenes that the model it started from had learnt. `learnt` ends with them.

    @property
    def best_epoch(self) -> int:
        """From 1: the epoch whose weights are kept."""
        return 1 + int(np.argmin([epoch.validation_loss for epoch in self.history]))

    @property
    def seen(self) -> list[str]:
        return self.split["train"] + self.split["validation"]

    @property
    def finished(self) -> bool:
        done = len(self.history)
        return done >= self.epochs or (done > 0 and done - self.best_epoch >= self.patience)


class Loading(NamedTuple):
    """What a worker loads a model by. Without a folder it is the pretrained one, wherever that worker has it."""

    folder: Path | None
    stamp: str
    device: str
    backbone: str | None


def settings_file(folder: PathLike) -> Path | None:
    """It is named after the architecture."""
    files = (Path(folder, f"{name}.json").expanduser() for name in get_args(Architecture))
    return next((file for file in files if file.is_file()), None)


def is_model(folder: PathLike) -> bool:
    return settings_file(folder) is not None


def read_settings(folder: PathLike) -> Settings:
    if (file := settings_file(folder)) is None:
        raise InputError(
            f"{folder} holds no trained model, or its training never finished. Run `msgaze train`."
        )
    with reading(file, "a model's settings"):
        return Settings.model_validate_json(file.read_bytes())


def write_settings(folder: Path, settings: Settings, indent: int | None = 1) -> None:
    (folder / f"{settings.model}.json").write_text(settings.model_dump_json(indent=indent), encoding="utf-8")


def check_image(image: np.ndarray, scene: str, colour: bool) -> np.ndarray:
    """A network would turn bad pixels into a map that looks sound."""
    if not np.isfinite(top := np.abs(image).max()):
        raise InputError(
            f"The image of scene {scene} contains NaN or infinity. Fill those pixels, or drop it."
        )
    if colour and top > 2:
        raise InputError(
            f"The image of scene {scene} reaches {top:g}, but the network takes RGB in 0..1. Divide the cube by "
            "its white level, or use `normalize`."
        )
    return image
