"""The networks that `train` can fit. A new one is a `Course`, and an entry of ARCHITECTURES."""

from msgaze.models.learned.networks.course import Course
from msgaze.models.learned.networks.mlnet_course import MLNetCourse
from msgaze.models.learned.networks.readout_course import ReadoutCourse

ARCHITECTURES: dict[str, type[Course]] = {"mlnet": MLNetCourse, "readout": ReadoutCourse}
