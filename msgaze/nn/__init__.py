"""All that imports PyTorch. The rest of msgaze imports this package only when it runs a network."""

from msgaze.errors import need

for _module in ("torch", "safetensors"):
    need(_module, "torch")

from msgaze.nn.dataset import GazeDataset  # noqa: E402
from msgaze.nn.mlnet import MLNet  # noqa: E402

__all__ = ["GazeDataset", "MLNet"]
