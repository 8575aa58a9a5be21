"""A frozen DINOv2, from the Hugging Face hub or a folder."""

import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import safetensors
import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor, nn
from torch.nn import functional as F

from msgaze.core.errors import InputError, need, reading
from msgaze.core.names import PathLike
from msgaze.models.learned.networks.vgg import IMAGENET, weights_file

CONFIG = "config.json"
_BY_HEAD = "msgaze_by_head"
_KINDS = ("dinov2", "dinov2_with_registers")


class Dino(nn.Module):
    """From RGB images (n, 3, y, x) in 0..1 to the normalised tokens of four blocks (n, channel, y / 14, x / 14)."""

    mean: Tensor
    sd: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, config = model.requires_grad_(False).eval(), model.config
        self.channels, self.patch = 4 * config.hidden_size, config.patch_size
        self.blocks = [-(-config.num_hidden_layers * quarter // 4) for quarter in (1, 2, 3, 4)]
        for name, values in zip(("mean", "sd"), IMAGENET, strict=True):
            self.register_buffer(name, torch.tensor(values)[:, None, None])

    def placed(self, device: torch.device) -> "Dino":
        """On that device, and in bfloat16 where a CPU computes in it, which is three times as fast."""
        if device.type == "cpu" and has_bfloat16():
            self.model.bfloat16().set_attn_implementation(_BY_HEAD)
        return self.to(device)

    def forward(self, images: Tensor, blocks: list[int] | None = None) -> Tensor:
        rows, columns = (side // self.patch for side in images.shape[-2:])
        scaled = ((images - self.mean) / self.sd).to(self.model.dtype)
        states = self.model(scaled, output_hidden_states=True).hidden_states
        tokens = [self.model.layernorm(states[i][:, -rows * columns :]) for i in blocks or self.blocks]
        return torch.cat(tokens, dim=-1).unflatten(1, (rows, columns)).permute(0, 3, 1, 2)

    def local(self, images: Tensor) -> Tensor:
        """Features for retrieval, on the grid that VGG-16 has: one for every 16 px, less a margin below and right."""
        rows, columns = (side // 16 for side in images.shape[-2:])
        size = (rows * self.patch, columns * self.patch)
        images = F.interpolate(
            images[..., : 16 * rows, : 16 * columns], size, mode="bilinear", antialias=True
        )
        return self(images, self.blocks[-1:])


def _by_head(_: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, *__: Any, **options: Any) -> Any:
    """Attention, a head at a time, which stays in the cache. In bfloat16 the fused kernel takes 2.7 times as long."""
    heads = zip(*(part.flatten(0, 1) for part in (queries * options["scaling"], keys, values)), strict=True)
    mixed = torch.stack([(query @ key.T).softmax(dim=-1) @ value for query, key, value in heads])
    return mixed.view(queries.shape).transpose(1, 2).contiguous(), None


@cache
def has_bfloat16() -> bool:
    return bool(get_host_cpu_features().get("avx512bf16"))


def checksum(file: Path) -> str:
    """Of the weights, whatever names and order a version of transformers gives them."""
    with reading(file, "DINOv2's weights"), safetensors.safe_open(file, "pt") as held:
        each = sorted(hashlib.sha256(held.get_tensor(key).float().numpy()).digest() for key in held.keys())  # noqa: SIM118
    return hashlib.sha256(b"".join(each)).hexdigest()[:32]


def is_dino(file: Path) -> bool:
    with reading(file, "safetensors"), safetensors.safe_open(file, "pt") as held:
        return "embeddings.cls_token" in held.keys()  # noqa: SIM118 - not a dict


def dino_file(source: PathLike) -> Path:
    return weights_file(source, CONFIG)


def read_dino(file: Path) -> Dino:
    """`file` is the model.safetensors, beside its config.json."""
    transformers = need("transformers", "torch")
    transformers.AttentionInterface.register(_BY_HEAD, _by_head)
    transformers.logging.disable_progress_bar()
    with reading(file.with_name(CONFIG), "a backbone's settings"):
        file.with_name(CONFIG).stat()
        config = transformers.AutoConfig.from_pretrained(file.parent, trust_remote_code=False)
    if config.model_type not in _KINDS:
        raise InputError(
            f"{file.parent} holds a {config.model_type}, not a DINOv2. Use facebook/dinov2-small."
        )
    with reading(file, "DINOv2's weights"), torch.random.fork_rng(devices=[]):
        model, found = transformers.AutoModel.from_pretrained(
            file.parent, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    if found["missing_keys"]:
        raise InputError(f"{file} does not hold a whole DINOv2: it lacks {min(found['missing_keys'])}.")
    return Dino(model)
