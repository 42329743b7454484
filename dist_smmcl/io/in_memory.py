"""The estimator's arguments as a collection and its seeds. Rows are matched by position."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from dist_smmcl.errors import InputError
from dist_smmcl.io.collection import Collection, describe_views, join
from dist_smmcl.io.dask_arrays import computed_readers, is_dask
from dist_smmcl.io.formats.tables import MemoryTable
from dist_smmcl.io.frames import (
    embedding_columns,
    feature_columns,
    frame_cells,
    is_frame,
    is_pandas,
    needs_encoding,
    shared_index,
)
from dist_smmcl.io.markers import find_markers
from dist_smmcl.io.opened import OpenedView
from dist_smmcl.io.readers import Array, reader_of
from dist_smmcl.io.seeds import Seeds, look_alikes, require_classes
from dist_smmcl.io.views import Reader, View


@dataclass(frozen=True)
class Graph:
    """Marks a square matrix as edge weights between the rows.

    Parameters
    ----------
    adjacency : array-like or sparse matrix of shape (n_samples, n_samples)
        The weights, none of them negative.

    Examples
    --------
    >>> import numpy as np
    >>> from dist_smmcl import SMMCL, Graph
    >>> two_cliques = np.kron(np.eye(2), np.ones((3, 3)))
    >>> SMMCL().fit(Graph(two_cliques), [0, -1, -1, 1, -1, -1]).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    adjacency: Any


@dataclass(frozen=True)
class Features:
    """Marks a matrix as features, even if it looks like a graph or has a column that looks like ids or labels.

    Parameters
    ----------
    matrix : array-like or sparse matrix of shape (n_samples, n_features)
        The view.
    kinds : dict, default=None
        For a DataFrame, what some of its columns are to be taken for: "number", "category", "date", "text" or "image".

    Examples
    --------
    >>> import numpy as np
    >>> from dist_smmcl import SMMCL, Features
    >>> square = np.kron(np.eye(25), np.ones((2, 2)) - np.eye(2))
    >>> SMMCL().fit(Features(square), np.arange(50) % 2).n_features_in_
    50
    """

    matrix: Any
    kinds: Mapping[str, str] | None = None


def as_collection(X: Any, name: str = "X") -> Collection:
    """Return one array or DataFrame, or a list or a dictionary of them, as views. A list of rows is one view."""
    index_of(X, name=name)
    opened_views: list[OpenedView] = []
    remarks: list[str] = []
    arguments = [(key, origin, view, _used(view, origin, remarks)) for key, origin, view in _arguments(X, name)]
    readers = computed_readers(
        {
            origin: data
            for _, origin, view, data in arguments
            if is_dask(data) and data.ndim > 1 and not _is_raw(view, data, origin)
        }
    )
    for number, (key, origin, view, data) in enumerate(arguments):
        if origin in readers:
            opened_views.append(_opened_reader(view, data, readers[origin], key or f"view{number}", origin))
        else:
            opened_views += _opened(view, data, key or f"view{number}", origin)
    collection = join(opened_views)
    lines = (*describe_views(collection.views), *remarks)
    return replace(collection, description=(f"{name}: {collection.size:,} rows", *(f"  {line}" for line in lines)))


def index_of(X: Any, y: Any = None, name: str = "X") -> Any:
    """Return the index of the first DataFrame in `X`, or None. The others, and `y`, must not have it reordered."""
    views = {origin: _unwrapped(view) for _, origin, view in _arguments(X, name)}
    index = shared_index(views | {"y": y})
    return index if any(map(is_pandas, views.values())) else None


def feature_names(X: Any) -> np.ndarray | None:
    """Return the columns of `X` if all its views of features are DataFrames whose columns are named by text."""
    views = [_unwrapped(view) for _, _, view in _arguments(X, "X") if not isinstance(view, Graph)]
    names = [name for view in views for name in (view.columns if is_frame(view) else [None])]
    return np.array(names, object) if names and all(isinstance(name, str) for name in names) else None


def _arguments(X: Any, name: str) -> list[tuple[str, str, Any]]:
    """Return each view's own name if it has one, what messages call it, and the view."""
    if isinstance(X, Mapping) and not sparse.issparse(X):
        return [(str(key), f"{name}[{key!r}]", view) for key, view in X.items()]
    if isinstance(X, list | tuple) and (not X or any(map(_is_matrix, X))):
        return [("", f"{name}[{number}]", view) for number, view in enumerate(X)]
    return [("", name, X)]


def _unwrapped(view: Any) -> Any:
    return view.adjacency if isinstance(view, Graph) else view.matrix if isinstance(view, Features) else view


def as_seeds(y: Any, size: int, audit: Any = None, optional: bool = False, name: str = "y") -> Seeds:
    """Return the labelled rows of `y`. `audit` is a mask, or row numbers, of those to withhold.

    Seeds that are `optional` may be few or none.
    """
    if y is None and optional:
        y = np.full(size, -1)
    if y is None:
        raise InputError(
            f"This estimator requires {name} to be passed, but the target {name} is None. Give one label per row."
        )
    values, labelled = labels_of(y)
    if values.shape != (size,):
        raise InputError(
            f"{name} has shape {values.shape}, but the views have {size:,} rows. Give one label for each row."
        )
    markers = _markers(values, labelled)
    for marker in markers:
        labelled = labelled & (values.astype(str) != marker)
    rows = np.flatnonzero(labelled)
    try:
        classes, codes = np.unique(values[rows], return_inverse=True)
    except TypeError:
        raise InputError(f"{name} mixes text and numbers. Use one kind, with None for unlabelled rows.") from None
    seeds = Seeds(rows, codes.astype(np.int32), classes, _audit_mask(audit, labelled)[rows], [], look_alikes(classes))
    if not optional:
        require_classes(seeds, name)
    line = f"{name}: {len(rows):,} labels" + "".join(f", unlabelled if {marker!r}" for marker in markers)
    return replace(seeds, description=(line,))


def _markers(values: np.ndarray, labelled: np.ndarray) -> list[str]:
    """Return the labels that mean none by the rule for files, spelled as text."""
    if values.dtype.kind == "O":
        counts = Counter(map(str, values[labelled]))
    else:
        names, totals = np.unique(values[labelled], return_counts=True)
        counts = Counter(dict(zip(names.astype(str).tolist(), totals.tolist(), strict=True)))
    return find_markers(counts, len(values), len(values))


def _is_matrix(item: Any) -> bool:
    if isinstance(item, list | tuple):
        return bool(item) and np.ndim(item[0]) > 0
    return isinstance(item, Graph | Features) or len(getattr(item, "shape", ())) > 1


def _used(view: Any, origin: str, remarks: list[str]) -> Any:
    """Return an argument's data, without the columns that are no features."""
    data = _unwrapped(view)
    if is_pandas(data) and data.ndim == 1 and data.dtype.kind == "O":  # embeddings, text or paths
        data = data.to_frame()
    if not is_frame(data) or isinstance(view, Graph | Features):
        return data
    used, lines = feature_columns(data, origin)
    remarks += lines
    return data[used] if lines else data


def _opened(view: Any, data: Any, name: str, origin: str) -> list[OpenedView]:
    """Return an argument's views: one, or one for each column of embeddings."""
    if not is_frame(data):
        return [_opened_matrix(view, data, name, origin)]
    if is_pandas(data) and data.shape[0] == data.shape[1] and data.index.is_unique and set(data.index) == set(data):
        data = data[data.index] if isinstance(view, Graph) or data.index.dtype.kind == "O" else data
    if not (embeddings := embedding_columns(data)):
        return [_opened_matrix(view, data, name, origin)]
    table = MemoryTable.of_frame(origin, data[embeddings].reset_index(drop=True))
    views = [View(key, f"{origin}#{key}", table.reader([key], table.width(key))) for key in table.names]
    opened_views = [OpenedView(each, may_be_graph=False) for each in views]
    if len(embeddings) < data.shape[1]:
        opened_views.append(_opened_matrix(view, data.drop(columns=embeddings), name, origin))
    return opened_views


def _kinds(view: Any) -> Mapping[str, str]:
    return (view.kinds or {}) if isinstance(view, Features) else {}


def _is_raw(view: Any, data: Any, origin: str) -> bool:
    """Whether this is a table to encode."""
    if _kinds(view) and not is_frame(data):
        raise InputError(f"{origin}: has no named columns to give kinds to. Give a DataFrame.")
    return is_frame(data) and not isinstance(view, Graph) and bool(_kinds(view) or needs_encoding(data))


def _opened_matrix(view: Any, data: Any, name: str, origin: str) -> OpenedView:
    if _is_raw(view, data, origin):
        cells = frame_cells(data, _kinds(view), origin)
        names = tuple(cells.columns)
        return OpenedView(View(name, origin, cells, columns=names, unasked=() if isinstance(view, Features) else names))
    array = _as_array(data, origin)
    if len(array.shape) < 2:
        raise InputError(
            f"{origin}: has shape {array.shape}, but a view is a 2D array with one row for each item. "
            "Reshape your data with `.reshape(-1, 1)` if it has a single feature."
        )
    return _opened_reader(view, data, reader_of(array, origin), name, origin)


def _opened_reader(view: Any, data: Any, reader: Reader, name: str, origin: str) -> OpenedView:
    columns = tuple(map(str, getattr(data, "columns", ())))
    is_vetted = is_pandas(data) and not isinstance(view, Features) and all(isinstance(key, str) for key in data)
    return OpenedView(
        View(name, origin, reader, isinstance(view, Graph), columns=columns, unasked=columns if is_vetted else ()),
        may_be_graph=not isinstance(view, Features),
    )


def _as_array(data: Any, origin: str) -> Array:
    library = type(data).__module__.partition(".")[0]
    if library == "zarr" or sparse.issparse(data):
        return data
    try:
        if library == "pandas":
            if hasattr(data, "sparse") and data.ndim == 2 and all(kind.fill_value == 0 for kind in data.dtypes):
                return data.sparse.to_coo()
            array = data.to_numpy()
            return data.to_numpy(float, na_value=np.nan) if array.dtype == object else array
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
        return array.astype(float) if array.dtype == object else array
    except ValueError as error:
        raise InputError(
            f"{origin}: is not a table of numbers ({str(error)[:200]}). Leave out ids, text and ragged rows."
        ) from None


def labels_of(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return `y` as an array, and a mask of its labelled rows."""
    if np.ma.isMaskedArray(y):
        values, labelled = labels_of(y.filled(y.compressed()[0]) if y.count() else y.filled())
        return values, labelled & ~np.ma.getmaskarray(y).reshape(labelled.shape)
    values = np.asarray(y)
    if values.dtype.kind == "U" and isinstance(y, list | tuple):  # NumPy would spell a NaN among text as 'nan'.
        values = values if all(isinstance(label, str) for label in y) else np.array(y, object)
    if values.ndim == 2 and values.shape[1] == 1:
        from sklearn.utils import column_or_1d

        values = column_or_1d(values, warn=True)
    if values.dtype.kind in "iu":
        return values, values != -1
    if values.dtype.kind == "f":
        labelled = ~np.isnan(values) & (values != -1)
        if (odd := labelled & (np.isinf(values) | (values != np.round(values)))).any():
            raise InputError(
                f"y, row {odd.argmax()}: {values.flat[odd.argmax()]} is not a class (Unknown label type: continuous). "
                "Use whole numbers or text."
            )
        nullable = getattr(y, "dtype", None)  # pandas hands over integers with gaps as floats.
        if nullable is not None and nullable.kind in "iu":
            values = np.where(labelled, values, 0).astype(getattr(nullable, "numpy_dtype", np.int64))
        return values, labelled
    if values.dtype.kind in "USb":
        return values, np.ones(values.shape, bool) if values.dtype == bool else np.strings.str_len(values) > 0

    import pandas as pd

    if lists := [label for label in values.flat[:1000] if isinstance(label, list | tuple | set | np.ndarray)]:
        raise InputError(
            f"y holds lists, such as {str(lists[0])[:60]}, but a row has one label. Keep one class for each."
        )
    labelled = ~pd.isna(values)
    labelled[labelled] = (values[labelled] != "") & (values[labelled] != -1)
    return values, labelled


def _audit_mask(audit: Any, labelled: np.ndarray) -> np.ndarray:
    size = len(labelled)
    mask = np.zeros(size, bool)
    marks = np.asarray([] if audit is None else audit)
    if marks.dtype == bool and marks.shape == (size,):
        mask = marks
    elif marks.dtype.kind in "iu" and ((marks >= 0) & (marks < size)).all() and len(np.unique(marks)) == marks.size:
        mask[marks] = True
    elif marks.size:
        raise InputError(
            f"audit must be a boolean mask of {size:,} rows, or distinct row numbers from 0 to {size - 1}."
        )
    if (unlabelled := mask & ~labelled).any():
        raise InputError(f"audit marks row {unlabelled.argmax()}, which has no label in y. Label it, or unmark it.")
    return mask
