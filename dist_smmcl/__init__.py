"""Label a large multi-modal collection from a few labelled rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dist_smmcl.errors import ConvergenceError, HeldBack, InputError, StoreError

if TYPE_CHECKING:
    from dist_smmcl.api.functions import label, prune, status, suggest
    from dist_smmcl.api.gsl import GSL
    from dist_smmcl.api.result import Result, open_run
    from dist_smmcl.api.smmcl import SMMCL
    from dist_smmcl.config.recipe import Recipe
    from dist_smmcl.io import Features, Graph
    from dist_smmcl.submission import attach, submit

__all__ = [
    "GSL",
    "SMMCL",
    "ConvergenceError",
    "Features",
    "Graph",
    "HeldBack",
    "InputError",
    "Recipe",
    "Result",
    "StoreError",
    "attach",
    "label",
    "open_run",
    "prune",
    "status",
    "submit",
    "suggest",
]

# Imported on first use, so that the command line and Dask's workers do not wait for scikit-learn.
_HOMES = {
    "GSL": "api.gsl",
    "Recipe": "config.recipe",
    "SMMCL": "api.smmcl",
    **dict.fromkeys(("Features", "Graph"), "io"),
    **dict.fromkeys(("Result", "open_run"), "api.result"),
    **dict.fromkeys(("label", "prune", "status", "suggest"), "api.functions"),
    **dict.fromkeys(("attach", "submit"), "submission"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
