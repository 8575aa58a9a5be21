"""A seeded, simulated study. It exercises the software, and is no evidence about people."""

from msgaze.simulate.dataset import study

__all__ = ["study"]
