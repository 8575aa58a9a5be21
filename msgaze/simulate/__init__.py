"""A seeded, simulated study. It exercises the software, and is no evidence about people."""

from msgaze.simulate.dataset import study
from msgaze.simulate.files import write_files
from msgaze.simulate.pasted import paste_objects

__all__ = ["paste_objects", "study", "write_files"]
