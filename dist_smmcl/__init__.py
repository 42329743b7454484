"""Label a large multi-modal collection from a few labelled rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dist_smmcl.errors import ConvergenceError, InputError, StoreError

if TYPE_CHECKING:
    from dist_smmcl.estimator import SMMCL
    from dist_smmcl.inputs import Features, Graph

__all__ = ["SMMCL", "ConvergenceError", "Features", "Graph", "InputError", "StoreError"]

# Imported on first use, so that the command line and Dask's workers do not wait for scikit-learn.
_HOMES = {"SMMCL": "estimator", "Features": "inputs", "Graph": "inputs"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
