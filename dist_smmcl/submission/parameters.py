"""A check of the parameters that papermill injects into a notebook.

Papermill only warns of a misspelt one, and its `-p` reads 007 as a number and false as text.
"""

from collections.abc import Mapping
from typing import Any

from dist_smmcl.errors import InputError

_KINDS: dict[type, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "True or False"),
    int: ((int,), "a whole number"),
    float: ((float, int), "a number"),
    str: ((str,), "text; papermill's -r keeps it so"),
    list: ((list, str), "a list"),
    dict: ((dict,), "a mapping"),
}


def check_parameters(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Compare a notebook's variables after its cell of parameters with those after papermill's."""
    for name, value in given.items():
        if name.startswith("_"):
            continue
        if name not in defaults:
            raise InputError(f"this notebook has no parameter `{name}`. `papermill --help-notebook` lists them.")
        kinds, description = _KINDS.get(type(defaults[name]), ((type(value),), ""))
        if type(value) not in kinds:
            raise InputError(f"the parameter `{name}` is of type {type(value).__name__}. Give it as {description}.")
