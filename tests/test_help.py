"""Every public name documents its parameters and its result, and its annotations list the true choices."""

import runpy
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import get_args

import pytest
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import validate

PUBLIC = dict(runpy.run_path(Path(__file__).parents[1] / "docs/api.py")["public"]())
if find_spec("torch"):
    from msgaze import nn

    PUBLIC |= {f"nn.{name}": getattr(nn, name) for name in nn.__all__}

CHECKS = {
    "GL06",  # An unknown section.
    "GL07",  # Sections out of order.
    "GL08",  # No docstring.
    "PR01",  # A parameter is missing.
    "PR02",  # A parameter does not exist.
    "PR07",  # A parameter has no description.
    "RT01",  # No Returns, though something is returned.
    "RT03",  # A result has no description.
}


def faults(thing):
    return {code: text for code, text in validate(get_doc_object(thing))["errors"] if code in CHECKS}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_is_complete(name):
    assert not faults(PUBLIC[name])


@pytest.mark.parametrize(
    ("old", "new", "codes"),
    [
        ("sigma_px, sigma_deg\n", "sigma_px\n", {"PR01"}),
        ("sigma_px, sigma_deg\n", "sigma_px, sigma_deg, sigma_mm\n", {"PR02"}),
        ("Returns\n", "Results\n", {"RT01"}),
    ],
)
@pytest.mark.filterwarnings("ignore:Unknown section")
def test_a_docstring_that_drifts_is_caught(old, new, codes, monkeypatch):
    heatmap = PUBLIC["heatmap"]
    monkeypatch.setattr(heatmap, "__doc__", heatmap.__doc__.replace(old, new))
    assert codes <= set(faults(heatmap))


@pytest.mark.parametrize(
    ("choices", "registry"),
    [
        ("gaze.methods:MethodName", "gaze.methods:METHODS"),
        ("imaging.bands:Scaling", "imaging.bands:_SCALINGS"),
        ("metrics.definitions:MetricName", "metrics.definitions:METRICS"),
        ("models.learned.saved:Architecture", "models.learned.networks.architectures:ARCHITECTURES"),
        ("models.learned.train:Optimizer", "models.learned.networks.mlnet_course:RATES"),
        ("simulate.viewers:Task", "simulate.viewers:_INTEREST"),
        ("studies.ingest:Layout", "readers.collections.layouts:LAYOUTS"),
        ("studies.fetch:SourceName", "studies.fetch:SOURCES"),
    ],
)
def test_a_literal_lists_its_registry(choices, registry):
    def load(where):
        module, name = where.split(":")
        if "networks" in module:
            pytest.importorskip("torch")
        return getattr(import_module(f"msgaze.{module}"), name)

    assert get_args(load(choices)) == tuple(load(registry))
