"""A seeded, simulated study. It exercises the software, and is no evidence about people."""

from msgaze.simulate.dataset import study
from msgaze.simulate.files import write_files

__all__ = ["study", "write_files"]
