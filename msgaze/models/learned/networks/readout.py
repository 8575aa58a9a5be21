"""The readout model: a small head on a frozen backbone, which gives a density of gaze for each window."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msgaze.models.learned.networks.dino import Dino

FINE = 4  # Cells of the density along each side of a patch.
_WIDTH, _GROUP, _BAND_WIDTH, _BIAS = 128, 16, 16, (9, 12)
_DROPPED = 77  # Of 256 features.
_QUICK = 5.0  # Adam moves each parameter about equally far. These few have further to go.


class Head(nn.Module):
    """From one scene's features (channel, y, x) to log densities (window, 4 y, 4 x), as multiples of the uniform one.

    With `bands`, it also takes those planes (band, 4 y, 4 x).
    """

    mean: Tensor
    sd: Tensor
    band_mean: Tensor
    band_sd: Tensor

    def __init__(self, channels: int, windows: int, bands: int) -> None:
        super().__init__()
        self.encode, self.context = nn.Linear(channels, _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.around = nn.ModuleList(
            nn.Conv2d(
                _WIDTH,
                _WIDTH,
                3,
                padding=gap,
                dilation=gap,
                groups=_WIDTH // _GROUP,
                padding_mode="replicate",
            )
            for gap in (1, 2)
        )
        # Windows learn only how they differ from what they share, so one with few fixations stays sensible.
        self.shared, self.by_window = nn.Conv2d(_WIDTH, 4, 1), nn.Conv2d(_WIDTH, 4 * windows, 1)
        self.center, self.center_by_window = (nn.Parameter(torch.zeros(n, *_BIAS)) for n in (1, windows))
        self.blur = nn.Parameter(torch.zeros(()))
        self.shared.weight.data *= 0.3
        self.branch = None
        if bands:
            mixing = (nn.Conv2d(n, _BAND_WIDTH, 1) for n in (bands, _BAND_WIDTH))
            layers = [layer for convolution in mixing for layer in (convolution, nn.GELU())]
            self.branch = nn.Sequential(*layers, nn.Conv2d(_BAND_WIDTH, _WIDTH, FINE, stride=FINE))
        for silent in [self.by_window, *([self.branch[-1]] if self.branch else [])]:
            for parameter in silent.parameters():
                nn.init.zeros_(parameter)
        for prefix, n in (("", channels), ("band_", bands)):
            self.register_buffer(f"{prefix}mean", torch.zeros(n))
            self.register_buffer(f"{prefix}sd", torch.ones(n))

    def forward(self, features: Tensor, bands: Tensor | None = None, mirrored: bool = False) -> Tensor:
        """`mirrored` says that the image was, and so mirrors the centre bias too."""
        tokens, weight = features.permute(1, 2, 0) - self.mean, self.encode.weight / self.sd
        if (
            self.training
        ):  # `nn.Dropout` would take longer than all the rest. One random number serves eight values.
            bits = torch.empty(-(-tokens.numel() // 8), dtype=torch.int64, device=tokens.device).random_(
                -(2**63), None
            )
            tokens = tokens * (bits.view(torch.uint8)[: tokens.numel()].view(tokens.shape) >= _DROPPED)
            weight = weight * (256 / (256 - _DROPPED))
        hidden = F.linear(tokens, weight, self.encode.bias).permute(2, 0, 1)[None]
        if self.branch is not None and bands is not None:
            hidden = hidden + self.branch(
                ((bands - self.band_mean[:, None, None]) / self.band_sd[:, None, None])[None]
            )
        hidden = F.gelu(hidden)
        hidden = hidden + self.context(hidden.mean(dim=(2, 3)))[..., None, None]
        for convolution in self.around:
            hidden = hidden + F.gelu(convolution(hidden))
        hidden = F.dropout2d(hidden, 0.1, self.training)
        logits = (F.pixel_shuffle(self.shared(hidden), 2) + F.pixel_shuffle(self.by_window(hidden), 2))[0]
        center = F.interpolate(
            _QUICK * (self.center + self.center_by_window)[None], logits.shape[1:], mode="bilinear"
        )
        logits = _enlarged(
            logits + (center.flip(-1) if mirrored else center)[0], 1.3 * (_QUICK * self.blur).exp()
        )
        return logits.flatten(1).log_softmax(dim=1).view(logits.shape) + math.log(logits[0].numel())


def _enlarged(planes: Tensor, sigma: Tensor) -> Tensor:
    """Twice as large, by Gaussian interpolation, with sigma in the new cells."""

    def matrix(n: int) -> Tensor:
        new, old = (torch.arange(count, device=planes.device) + 0.5 for count in (2 * n, n))
        return (-0.5 * ((new[:, None] - 2 * old) / sigma) ** 2).clamp(min=-60).softmax(dim=1)

    return matrix(planes.shape[1]) @ planes @ matrix(planes.shape[2]).T


class Readout(nn.Module):
    """From an RGB image (3, y, x) in 0..1, with sides of whole patches, to the densities of `Head`."""

    def __init__(self, backbone: Dino, head: Head) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head

    def forward(self, image: Tensor, bands: Tensor | None = None) -> Tensor:
        return self.head(self.backbone(image[None])[0], bands).exp()
