"""Finds the views in a file of arrays, apart from the labels, ids and masks that are saved with them."""

import numpy as np

from dist_smmcl.errors import InputError
from dist_smmcl.io.formats.containers import id_key, is_label_key, is_vector, load, load_text, open_arrays
from dist_smmcl.io.formats.numpy_files import PackedArray
from dist_smmcl.io.ids import unique_ids
from dist_smmcl.io.locations import Spec, listed
from dist_smmcl.io.opened import OpenedView
from dist_smmcl.io.readers import Array, reader_of
from dist_smmcl.io.views import View

_MASK_KEYS = ("ind", "mask", "present")


def open_array_views(spec: Spec) -> list[OpenedView]:
    """Return the file's views, each named by its key."""
    arrays = open_arrays(spec.location)
    is_matlab = spec.location.format() == "matlab"
    keys = [key for key in arrays if _is_view(key, arrays, is_matlab)]
    masks = _take_masks(arrays, keys)
    names = _view_names(arrays, keys)
    by_name = {name: key for key, name in names.items()} | {key: key for key in arrays}
    excluded = {by_name[name] for name in spec.excluded(list(by_name))}
    chosen = dict.fromkeys(by_name[name] for name in spec.chosen(list(by_name)))
    keys = [key for key in chosen or keys if key not in excluded]
    if not keys:
        raise InputError(
            f"{spec.origin}: has no matrix of numbers to use as a view. It holds {listed(list(arrays)) or 'nothing'}; "
            "name one after '#'."
        )

    ids = None
    if (key := id_key(arrays)) and key not in excluded:
        ids = unique_ids(load_text(arrays[key]), lambda row: f"{spec.origin}#{key}, row {row}")
    size = _matlab_row_count(arrays, keys) if is_matlab else None
    opened_views = []
    for key in keys:
        origin = f"{spec.origin}#{key}" if key else spec.origin
        array = load(arrays[key]) if isinstance(arrays[key], PackedArray) else arrays[key]
        if array.shape and array.shape[0] != size and array.shape[-1] == size:
            array = array.T
        view = View(names.get(key, key), origin, reader_of(array, origin), mask=masks.get(key))
        for what, companion in (("ids", ids), ("mask", view.mask)):
            if companion is not None and len(companion) != view.shape[0]:
                raise InputError(
                    f"{origin}: has {view.shape[0]:,} rows, but there are {len(companion):,} in the file's {what}. "
                    "Save them with the same rows, or name the views to use after '#'."
                )
        opened_views.append(OpenedView(view, ids))
    return opened_views


def _is_view(key: str, arrays: dict[str, Array], is_matlab: bool) -> bool:
    array = arrays[key]
    if not key:
        return True
    if len(array.shape) < 2 or 0 in array.shape or array.dtype.kind in "UST" or key == id_key(arrays):
        return False
    if is_label_key(key):  # Y may also be the second of two views, but not if it is one-hot.
        return not is_vector(array) and not np.isin(load(array[:100]), (-1, 0, 1)).all()
    if not is_vector(array):
        return True
    if not is_matlab:
        return array.shape[0] > 1
    # MATLAB has no vectors but matrices of one column. Such a matrix is a view if it shares a cell array with views.
    cell, _, number = key.rpartition("/")
    return number.isdigit() and any(other.startswith(f"{cell}/") and not is_vector(arrays[other]) for other in arrays)


def _take_masks(arrays: dict[str, Array], keys: list[str]) -> dict[str, np.ndarray]:
    """Remove from `keys` a 0/1 matrix that has a column for each other view, and return those columns."""
    for key in keys:
        if key.lower() in _MASK_KEYS and len(arrays[key].shape) == 2 and len(keys) - 1 in arrays[key].shape:
            mask = load(arrays[key])
            if np.isin(mask, (0, 1)).all():
                keys.remove(key)
                return dict(zip(keys, (mask.T if mask.shape[1] == len(keys) else mask) == 1, strict=True))
    return {}


def _view_names(arrays: dict[str, Array], keys: list[str]) -> dict[str, str]:
    if "view_names" not in arrays or arrays["view_names"].dtype == object:
        return {}
    names = load_text(arrays["view_names"]).to_pylist()
    return dict(zip(keys, names, strict=True)) if len(names) == len(keys) else {}


def _matlab_row_count(arrays: dict[str, Array], keys: list[str]) -> int | None:
    """MATLAB users put rows along either axis: find the length that all views share, best that of the labels."""
    shapes = [arrays[key].shape for key in keys]
    vectors = [key for key in arrays if is_vector(arrays[key]) and (is_label_key(key) or key == id_key(arrays))]
    candidates = [*(max(arrays[key].shape) for key in vectors), *shapes[0]]
    return next((size for size in candidates if all(size in (shape[0], shape[-1]) for shape in shapes)), None)
