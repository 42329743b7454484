"""The one configuration that the estimator, the command line and job files all validate into."""

from pathlib import PurePath
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from dist_smmcl.config.recipe import Recipe
from dist_smmcl.errors import InputError


def _doc(text: str, **limits: Any) -> Meta:
    return Meta(description=text, **limits)


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """Everything that can change a label. The defaults here are those of the `auto` preset."""

    preset: Annotated[Literal["auto", "paper"], _doc("the most accurate parts, or the published ones")] = "auto"
    method: Annotated[
        Literal["smmcl", "laplace", "poisson", "lgc"], _doc("the curriculum, or one propagation on the joined views")
    ] = "smmcl"
    n_neighbors: Annotated[int, _doc("neighbours per row", ge=1, le=200)] = 10
    scaling: Annotated[Literal["auto", "none"], _doc("scale each view by its kind, or keep its distances")] = "auto"
    dimensions: Annotated[int, _doc("wider views are reduced to this many columns", ge=1, le=4096)] = 128
    text_model: Annotated[
        str, _doc("the ONNX sentence model: a hub name, a folder, or none for words alone", min_length=1, title="NAME")
    ] = "auto"
    image_model: Annotated[str, _doc("the timm model: a hub name or a folder", min_length=1, title="NAME")] = "auto"
    view_weights: Annotated[
        dict[str, Annotated[float, Meta(ge=0, le=1e6)]],
        _doc("a view's weight, in place of the chosen one; others then weigh 1", title="VIEW=WEIGHT"),
    ] = {}
    edge_weights: Annotated[Literal["gaussian", "adaptive"], _doc("local Gaussian, or fitted per column")] = "gaussian"
    search: Annotated[
        Literal["auto", "cells", "pynndescent", "exact"], _doc("how neighbours are found; auto follows the data")
    ] = "auto"
    recall: Annotated[float, _doc("share of the true neighbours to find; 1 searches exactly", gt=0, le=1)] = 0.95
    stretch: Annotated[
        float, _doc("accept a lower recall if neighbours are at most this much further than the true ones", ge=0, le=1)
    ] = 0.02
    alpha: Annotated[float, _doc("ADMM: the price of what teachers share", gt=0, le=1e6)] = 0.6
    beta: Annotated[float, _doc("ADMM: the price of one teacher's own opinion", gt=0, le=1e6)] = 0.5
    gamma: Annotated[float, _doc("ADMM: the reward for selecting a row", gt=0, le=1e6)] = 1.0
    theta: Annotated[float, _doc("paper preset: how firmly learned rows keep their labels", gt=0, le=1e6)] = 0.01
    probes: Annotated[int, _doc("paper preset: Lanczos vectors and probes; exact from the row count up", ge=1)] = 256
    order: Annotated[Literal["teachers", "random"], _doc("random is a control that ignores the teachers")] = "teachers"
    tolerance: Annotated[float, _doc("relative residual at which CG and ADMM stop", ge=1e-14, le=0.1)] = 1e-2
    dtype: Annotated[Literal["float32", "float64"], _doc("precision of features, graphs and solves")] = "float32"
    block_rows: Annotated[int, _doc("rows per task; 0 follows the size of the data", ge=0)] = 0
    random_state: Annotated[int, _doc("seed of all sampling", ge=0)] = 0
    recipe: Recipe = Recipe()

    @property
    def method_name(self) -> str:
        """The preset, or the one propagation that runs in place of its curriculum."""
        return self.preset if self.method == "smmcl" else self.method

    @property
    def exact_search(self) -> bool:
        return self.search == "exact" or self.recall >= 1


SETTINGS = tuple(name for name in Settings.__struct_fields__ if name != "recipe")
"""The fields that are options of the command line and keys of a job file."""

_PAPER = {
    "scaling": "none",
    "dimensions": 256,
    "edge_weights": "adaptive",
    "alpha": 1.0,
    "beta": 0.1,
    "tolerance": 1e-4,
}
_DEFAULTS: dict[str, dict[str, Any]] = {"auto": {}, "paper": _PAPER}
_ONE_PROPAGATION = {"tolerance": 1e-3}


def make_settings(**given: Any) -> Settings:
    """Return validated settings. One that is left out, or None, takes the preset's value."""
    given = {
        name: value.item() if hasattr(value, "item") else value for name, value in given.items() if value is not None
    }
    given = {name: str(value) if isinstance(value, PurePath) else value for name, value in given.items()}
    try:
        asked = msgspec.convert(given, Settings)
    except msgspec.ValidationError as error:
        raise InputError(f"bad setting: {error}. `dist-smmcl label --help` lists the settings.") from None
    if asked.recall >= 1 and asked.search not in ("auto", "exact"):
        raise InputError(f"bad setting: a recall of 1 takes the exact search, not {asked.search!r}. Leave one out.")
    defaults = _DEFAULTS.get(asked.method_name, _ONE_PROPAGATION) | _DEFAULTS[asked.preset]
    return msgspec.convert(defaults | given, Settings)
