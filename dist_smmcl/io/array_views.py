"""Finds the views in a file of arrays, apart from the labels, ids and masks that are saved with them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io.failures import reading
from dist_smmcl.io.formats.containers import VectorTable, id_key, is_label_key, is_vector, load, load_text, open_arrays
from dist_smmcl.io.formats.numpy_files import PackedArray
from dist_smmcl.io.ids import is_key_name, unique_ids
from dist_smmcl.io.keys import find_key, is_told, refuse_other_key, spare_keys
from dist_smmcl.io.opened import OpenedFile, OpenedView
from dist_smmcl.io.quoting import listed
from dist_smmcl.io.readers import Array, reader_of
from dist_smmcl.io.roles import describe_left_out
from dist_smmcl.io.specs import Spec
from dist_smmcl.io.stacking import StackedReader
from dist_smmcl.io.views import View

_MASK_KEYS = ("ind", "mask", "present")


def open_array_views(spec: Spec, id_column: str = "") -> OpenedFile:
    """Return the views of a file, or of the files that match a pattern, each named by its key."""
    files = []
    for each in spec.expanded():
        with reading(each.origin):
            files.append(_open_file(each, id_column))
    if len(files) == 1:
        return replace(files[0], spec=files[0].spec.at(spec.location))
    parts = [[opened for opened in file.views if isinstance(opened, OpenedView)] for file in files]
    shapes = [{opened.view.name: (opened.view.shape[1], opened.ids is None) for opened in own} for own in parts]
    for file, own in zip(files, shapes, strict=True):
        if own != shapes[0]:
            raise InputError(
                f"{file.spec.origin}: has other arrays or widths than {files[0].spec.origin}. Narrow the pattern."
            )
    views = [
        _stacked(spec, [next(each for each in own if each.view.name == name) for own in parts]) for name in shapes[0]
    ]
    return OpenedFile(
        [*views], files[0].spec.at(spec.location), files[0].key, [f"{len(files):,} files", *files[0].remarks]
    )


def _stacked(spec: Spec, parts: list[OpenedView]) -> OpenedView:
    view = View(parts[0].view.name, spec.origin, StackedReader.of_views([part.view for part in parts]))
    if parts[0].ids is None:
        return OpenedView(view)
    ids = pa.concat_arrays([part.ids for part in parts])
    return OpenedView(view, unique_ids(ids, lambda row: f"{spec.origin}, row {row}"))


def _open_file(spec: Spec, id_column: str) -> OpenedFile:
    arrays = open_arrays(spec.location)
    vectors = VectorTable(spec.origin, arrays)
    is_matlab = spec.location.format() == "matlab"
    keys = [key for key in arrays if _is_view(key, arrays, is_matlab)]
    with_masks = set(keys)
    masks = _take_masks(arrays, keys)
    used = with_masks - set(keys) | {"view_names"}
    names = _view_names(arrays, keys)
    by_name = {name: key for key, name in names.items()} | {key: key for key in arrays}
    excluded = {by_name[name] for name in spec.excluded(list(by_name))}
    chosen = dict.fromkeys(by_name[name] for name in spec.chosen(list(by_name)))
    id_name = find_key(replace(spec, selector=()), vectors, id_column)
    id_name = None if id_name in excluded or id_name == "" else id_name
    keys = [key for key in chosen or keys if key not in excluded and key != id_name]
    if not keys:
        raise InputError(
            f"{spec.origin}: has no matrix of numbers to use as a view. It holds {listed(list(arrays)) or 'nothing'}; "
            "name one after '#'."
        )

    ids = None
    if id_name is not None:
        ids = unique_ids(load_text(arrays[id_name]), lambda row: f"{spec.origin}#{id_name}, row {row}")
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

    others = [key for key in arrays if key not in {*keys, *used, id_name}]
    spare: dict[str, pa.Array] = {}
    if is_told(spec, id_name, id_column):
        spec = replace(spec, key=id_name)
    elif id_name is None:
        vectors = vectors.of_length(opened_views[0].view.shape[0])
        candidates = [key for key in others if key in vectors.types and key not in excluded and not is_label_key(key)]
        candidates = [key for key in candidates if arrays[key].dtype.kind in "iu" or _may_name_rows(key, arrays[key])]
        refuse_other_key(vectors, None, candidates)
        spare = spare_keys(vectors, candidates)
    left_out = {key: _reason_against(key, key in excluded, bool(chosen)) for key in others}
    views = [replace(opened, spare_keys=spare) for opened in opened_views]
    return OpenedFile([*views], spec, id_name, describe_left_out(left_out, keys))


def _may_name_rows(key: str, array: Array) -> bool:
    is_pickled = isinstance(array, PackedArray) and array.dtype.hasobject
    return is_key_name(key) and not is_pickled


def _reason_against(key: str, is_excluded: bool, has_selector: bool) -> str:
    if is_excluded or has_selector:
        return "as asked" if is_excluded else "as not selected"
    return "as labels" if is_label_key(key) else "as no matrix of numbers"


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
