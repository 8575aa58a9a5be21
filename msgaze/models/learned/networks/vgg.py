"""VGG-16's 13 convolutions, and their weights from a model hub or a folder."""

import re
from collections.abc import Mapping
from pathlib import Path

import safetensors
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msgaze.core.errors import InputError, need, reading
from msgaze.core.names import PathLike

# The convolutions of each block, numbered as in the checkpoints of torchvision and timm.
BLOCKS = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
KEYS = [f"features.{layer}.{part}" for block in BLOCKS for layer in block for part in ("weight", "bias")]
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class VGG(nn.Module):
    """Takes images (n, band, y, x), and scales them by `mean` and `sd`. Its widths are those of `state`."""

    mean: Tensor
    sd: Tensor

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.features = nn.ModuleDict()
        for layer in (layer for block in BLOCKS for layer in block):
            weight, bias = (state[f"features.{layer}.{part}"].float() for part in ("weight", "bias"))
            convolution = nn.Conv2d(weight.shape[1], weight.shape[0], 3, padding=1, device="meta")
            convolution.weight = nn.Parameter(weight.clone(memory_format=torch.channels_last))
            convolution.bias = nn.Parameter(bias.clone())
            self.features[str(layer)] = convolution
        for name, usual in zip(("mean", "sd"), IMAGENET, strict=True):
            self.register_buffer(name, state.get(name, torch.tensor(usual)).float().clone())

    def widened(self, mean: Tensor, sd: Tensor) -> "VGG":
        """For any number of bands, which each get the same filters: those that see a grey image as before."""
        state = self.state_dict()
        grey = state[KEYS[0]].sum(dim=1, keepdim=True) / len(mean)
        return VGG(state | {KEYS[0]: grey.repeat(1, len(mean), 1, 1), "mean": mean, "sd": sd})

    def width(self, block: int, layer: int = -1) -> int:
        """The channels of a convolution."""
        return len(self.get_parameter(f"features.{BLOCKS[block][layer]}.bias"))

    def forward(self, images: Tensor) -> Tensor:
        """MLNet's features, at an eighth of the size: pool 3, pool 4 with a stride of 1, and conv5_3."""
        pool3 = self._pool3(images)
        pool4 = F.max_pool2d(F.pad(self._run(pool3, BLOCKS[3]), (0, 1, 0, 1)), 2, stride=1)
        return torch.cat([pool3, pool4, self._run(pool4, BLOCKS[4])], dim=1)

    def local(self, images: Tensor) -> Tensor:
        """SalBoW's features: conv5_1, at a sixteenth of the size."""
        return self._run(F.max_pool2d(self._run(self._pool3(images), BLOCKS[3]), 2), BLOCKS[4][:1])

    def _pool3(self, images: Tensor) -> Tensor:
        x = (images - self.mean[:, None, None]) / self.sd[:, None, None]
        x = x.contiguous(memory_format=torch.channels_last)
        for block in BLOCKS[:3]:
            x = F.max_pool2d(self._run(x, block), 2)
        return x

    def _run(self, x: Tensor, layers: tuple[int, ...]) -> Tensor:
        for layer in layers:
            x = self.features[str(layer)](x).relu_()
        return x


def weights_file(source: PathLike, *beside: str) -> Path:
    """A safetensors file, a folder with model.safetensors, or that file of a model on the Hugging Face hub."""
    path = Path(source).expanduser().absolute()
    if (
        path.exists()
        or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(source))
        or path.suffix == ".safetensors"
    ):
        return path / "model.safetensors" if path.is_dir() else path
    hub = need("huggingface_hub", "torch")
    try:
        return Path([hub.hf_hub_download(str(source), name) for name in (*beside, "model.safetensors")][-1])
    except Exception as error:
        raise InputError(
            f"{source} is no folder here, and its weights cannot be downloaded ({type(error).__name__}). Fetch "
            f"its {' and '.join([*beside, 'model.safetensors'])} from the Hugging Face hub on a machine that is "
            "online, and give their folder as --backbone (backbone=)."
        ) from error


def read_vgg(file: Path) -> VGG:
    with reading(file, "safetensors"), safetensors.safe_open(file, "pt") as held:
        if missing := set(KEYS) - set(held.keys()):
            raise InputError(
                f"{file} does not hold VGG-16: it lacks {min(missing)}. Use the weights of timm/vgg16.tv_in1k."
            )
        return VGG({key: held.get_tensor(key) for key in KEYS})
