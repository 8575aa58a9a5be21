"""What a model's name means. Every function and command that takes a model or a baseline asks here."""

import os
import pkgutil
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, choose, need, some
from msgaze.core.names import PathLike
from msgaze.imaging.bands import cube_of
from msgaze.imaging.resample import resize_to
from msgaze.models.learned.saved import PRETRAINED, READOUT, is_model
from msgaze.models.learned.trained import TrainedModel, load_model
from msgaze.models.model import (
    CENTER_BIAS,
    CLASSIC,
    CenterBias,
    Function,
    Given,
    ImageModel,
    Model,
    Network,
    Own,
    Uniform,
)
from msgaze.readers.predictions import read_maps
from msgaze.store.location import StorageOptions

Source = PathLike | xr.DataArray | TrainedModel | Own | Model
Sources = Source | Sequence[Source] | Mapping[str, Source]
UNIFORM = "uniform"
_BLIND = {CENTER_BIAS: CenterBias, UNIFORM: Uniform}
BUILT_IN = (*CLASSIC, READOUT, *_BLIND)
_DECLARED = {"log:": True, "linear:": False}
_OURS = "msgaze:"


@dataclass(frozen=True)
class Resolver:
    """Turns sources into models for the study `like`.

    `log_density` speaks of all sources at once, and so holds only for those that can be logarithms.
    """

    like: xr.Dataset
    resize: bool = False
    variable: str | None = None
    log_density: bool = False
    device: str = "cpu"
    storage_options: StorageOptions = None
    backbone: PathLike | None = None

    def models(
        self, sources: Sources, baseline: Source | None = None
    ) -> tuple[dict[str, Model], xr.DataArray | None]:
        """The models by name, and the baseline's maps, or None for a uniform one."""
        named = self._named(sources)
        floor = None if baseline is None or _is_uniform(baseline) else self.model(baseline)
        if self.log_density:
            *declared, floor = self._with_logs([*named.values(), floor])
            named = dict(zip(named, declared, strict=True))  # type: ignore[arg-type]
        return named, None if floor is None else floor.maps(self.like)

    def maps(self, source: Source) -> xr.DataArray:
        (model,) = self.models([source])[0].values()
        return model.maps(self.like)

    def baseline(self, source: Source | None) -> xr.DataArray | None:
        return self.models({}, source)[1]

    def predicted(
        self,
        source: Source,
        images: xr.Dataset | xr.DataArray | None = None,
        per_band: bool = False,
        per_window: bool = False,
    ) -> xr.DataArray:
        """Maps to keep, of `images` or else of what the model usually sees. Learnt scenes get one too, and a mark."""
        if isinstance(source, str) and source in (*CLASSIC, READOUT) and not is_model(source):
            source = _OURS + source  # A folder of that name is this model's earlier output.
        (model,) = self.models([source])[0].values()
        if per_window:
            if not isinstance(model, Network):
                raise InputError(f"{model.name} has no windows. The readout model has.")
            model = replace(model, per_window=True)
        if isinstance(model, ImageModel):
            cube = model.images(self.like) if images is None else cube_of(images)
            return model.declared(model.predict(cube, per_band))
        if per_band:
            raise InputError(f"{model.name} does not predict from images, so per_band does not apply.")
        return model.maps(self.like).assign_attrs(model=model.name)

    def model(self, source: Source) -> Model:
        if isinstance(source, Model):
            return source
        if isinstance(source, xr.DataArray):
            return Given(
                self._fitting(schema.check_planes(source, "The maps")), name=str(source.name or "maps")
            )
        if isinstance(source, TrainedModel):
            return Network(source, name=source.name)
        if callable(source):
            return self._own(source)
        if isinstance(source, os.PathLike):
            return self._at(os.fspath(source))
        if not isinstance(source, str):
            raise InputError(
                f"A model is a DataArray with dims y and x, a name, a path or a function, not {type(source).__name__}."
            )
        return self._called(source)

    def _fitting(self, maps: xr.DataArray) -> xr.DataArray:
        if not self.resize or "scene" not in maps.dims or "scene" not in self.like.indexes:
            return maps
        maps = schema.match(maps, {"scene": self.like.indexes["scene"]}, "The maps")
        own, wanted = (schema.scenes(side)[["height", "width"]] for side in (maps, self.like))
        return maps if (own == wanted).all() else resize_to(maps, self.like)

    def _own(self, model: Own) -> Model:
        name = getattr(model, "__name__", "")
        if isinstance(model, type):
            raise InputError(f"{name} is a class. Give an instance of it, such as `model = {name}()`.")
        # Whoever has a module has imported torch.
        if (nn := sys.modules.get("torch.nn")) and isinstance(model, nn.Module):
            need("threadpoolctl", "torch")
            from msgaze.models.learned.networks.borrowed import Borrowed

            name, model = type(model).__name__, Borrowed(model, self.device)
        return Function(model, self.resize, name=name if name.isidentifier() else "custom")

    def _called(self, text: str) -> Model:
        exists = Path(text).expanduser().exists()
        if text in BUILT_IN and exists:
            raise _two_meanings(text)
        if (name := text.removeprefix(_OURS)) == READOUT:
            return self._at(str(PRETRAINED))
        if name in BUILT_IN:
            return _BLIND[name](name=name) if name in _BLIND else Function(name, name=name)
        if exists:
            return self._at(text)
        if prefix := _prefix(text):
            return replace(self._called(text.removeprefix(prefix)), logs=_DECLARED[prefix])
        if re.fullmatch(r"[\w.]+:[\w.]+", text):
            try:
                found = pkgutil.resolve_name(text)
            except (ImportError, AttributeError, ValueError) as error:
                raise InputError(
                    f"Cannot import the model {text} ({error}). Is its folder on PYTHONPATH?"
                ) from None
            model = self.model(found)
            return model if hasattr(found, "__name__") else replace(model, name=re.split("[.:]", text)[-1])
        if not set(text) & set("/\\."):
            choose("model or folder", text, BUILT_IN)
        return self._at(text)

    def _at(self, path: str) -> Model:
        if is_model(path):
            return self.model(load_model(path, device=self.device, backbone=self.backbone))
        options = self.storage_options if "://" in path else None
        try:
            maps = read_maps(
                path, like=self.like, resize=self.resize, variable=self.variable, storage_options=options
            )
        except InputError as error:
            if "holds no images" not in str(error):
                raise
            raise InputError(f"{error} It holds no trained model either.") from None
        return self.model(maps)

    def _named(self, sources: Sources) -> dict[str, Model]:
        """By their last names, or as they were written where those clash."""
        if isinstance(sources, Mapping):
            return {str(name): self.model(source) for name, source in sources.items()}
        listed = (
            list(sources) if isinstance(sources, Sequence) and not isinstance(sources, str) else [sources]
        )
        models = list(map(self.model, listed))
        names = [model.name for model in models]
        if len(set(names)) < len(names):
            names = [
                os.fspath(s) if isinstance(s, str | os.PathLike) else n
                for s, n in zip(listed, names, strict=True)
            ]
        if len(set(names)) < len(names):
            raise InputError(
                f"A model is given twice, or two have one name: {some(names, 10)}. Name them in a dict."
            )
        return dict(zip(names, models, strict=True))

    def _with_logs(self, models: list[Model | None]) -> list[Model | None]:
        """Logarithms have negative values, and images and densities lie within 0..1. Others are in doubt."""
        ranges = {}
        for model in models:
            if model and model.undeclared:
                first = model.maps(self.like).isel(scene=slice(2), missing_dims="ignore").compute()
                ranges[model] = float(first.min()), float(first.max())
        negative = [model for model, (low, _) in ranges.items() if low < 0]
        large = [model for model, (low, high) in ranges.items() if low >= 0 and high > 1]
        if large and len({model.name for model in negative + large}) > 1:
            raise InputError(
                f"{large[0].name} has no negative values, so it is unclear whether --log-density (log_density=True) is "
                "meant for it too. Write log: or linear: before its name."
            )
        return [
            replace(model, logs=True) if model and model in negative + large else model for model in models
        ]


def _prefix(text: str) -> str:
    return next((prefix for prefix in _DECLARED if text.startswith(prefix)), "")


def _is_uniform(source: Source) -> bool:
    return isinstance(source, str) and source.removeprefix(_OURS) == UNIFORM


def beside(text: str, folder: Path) -> str:
    """A source as a file in `folder` names it: paths start from there."""
    prefix = _prefix(text)
    path = folder / (name := text.removeprefix(prefix))
    if not path.exists():
        return _OURS + text if text in BUILT_IN else text
    if name in BUILT_IN:
        raise _two_meanings(name)
    return prefix + str(path.absolute())


def _two_meanings(name: str) -> InputError:
    return InputError(
        f"{name} is a built-in model, and also a folder. Write ./{name} for the folder, or {_OURS}{name} for the model."
    )
