"""Numbers, dates and categories as one view: z-scores with their tails pulled in, beside one-hot columns.

dask-ml fits the imputing and scaling on a Dask DataFrame. Only what it learned is kept, so nothing is pickled.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
import pyarrow as pa

from dist_smmcl.config.recipe import EncoderRecipe
from dist_smmcl.encoders.protocol import Encoder, Output
from dist_smmcl.importing import IMPORTING
from dist_smmcl.io.cells import blank_rows
from dist_smmcl.io.kinds import Kind
from dist_smmcl.store import content_hash

if TYPE_CHECKING:
    import pandas as pd

KINDS = Kind.NUMBER, Kind.DATE, Kind.CATEGORY
PERIODS = np.array([1, 7, 365.2425]) * 86_400
"""The seconds of a day, a week and a year. A date is also a point on a circle for each."""
_PARTITION_ROWS = 2**15


class TableEncoder(Encoder, frozen=True, tag="table"):
    medians: list[float]
    means: list[float]
    scales: list[float]
    """Of the numbers and dates."""
    categories: dict[str, list[str]]
    """Those that have a column. Any other is all zeros."""
    cycle_radius: float

    def encode(self, cells: pa.Table) -> Output:
        parts = []
        if self.means:
            numbers = self._imputed(_numbers(cells, self.columns))
            dates = numbers[[name for name in numbers if self.columns[name] == Kind.DATE]].to_numpy()
            angles = 2 * np.pi * (dates[:, :, None] % PERIODS / PERIODS).reshape(len(dates), -1)
            parts += [np.arcsinh(self._scaled(numbers)), self.cycle_radius * np.cos(angles)]
            parts.append(self.cycle_radius * np.sin(angles))
        if self.categories:
            parts.append(self._one_hot(cells))
        values = np.hstack(parts, dtype=np.float32)
        values[blank_rows(cells.columns)] = np.nan
        return Output(values)

    def _imputed(self, numbers: "pd.DataFrame") -> "pd.DataFrame":
        with IMPORTING:
            from dask_ml.impute import SimpleImputer

        imputer = SimpleImputer()
        imputer.statistics_ = dict(zip(numbers.columns, self.medians, strict=True))
        return imputer.transform(numbers)

    def _scaled(self, numbers: "pd.DataFrame") -> np.ndarray:
        with IMPORTING:
            from dask_ml.preprocessing import StandardScaler

        scaler = StandardScaler()
        scaler.mean_, scaler.scale_ = np.array(self.means), np.array(self.scales)
        return scaler.transform(numbers.to_numpy(copy=True))

    def _one_hot(self, cells: pa.Table) -> np.ndarray:
        with IMPORTING:
            import pandas as pd
            from dask_ml.preprocessing import OneHotEncoder

        columns = {}
        for number, (name, known) in enumerate(self.categories.items()):
            codes = pd.Index(known).get_indexer(cells[name].to_pandas())
            columns[str(number)] = pd.Categorical.from_codes(codes, known)
        frame = pd.DataFrame(columns)
        encoder = OneHotEncoder(sparse_output=False, dtype=np.float32)
        encoder.dtypes_, encoder.categories_ = list(frame.dtypes), list(self.categories.values())
        return encoder.transform(frame).to_numpy()


def fit_table(sample: pa.Table, columns: dict[str, Kind], recipe: EncoderRecipe) -> TableEncoder:
    """Fit on a sample of the rows."""
    with IMPORTING:
        import dask.dataframe as dd
        from dask_ml.impute import SimpleImputer
        from dask_ml.preprocessing import StandardScaler

    medians: list[float] = []
    means: list[float] = []
    scales: list[float] = []
    numbers = _numbers(sample, columns)
    if len(numbers.columns):
        numbers.loc[:, numbers.isna().all()] = 0.0
        # The sample is small, and on this thread its sums have one order on any cluster.
        with dask.config.set(scheduler=dask.get):
            imputer = SimpleImputer(strategy="median").fit(dd.from_pandas(numbers, npartitions=1))
            scaler = StandardScaler().fit(imputer.transform(dd.from_pandas(numbers, chunksize=_PARTITION_ROWS)))
        medians, means = imputer.statistics_.tolist(), scaler.mean_.tolist()
        scales = np.where(numbers.max() > numbers.min(), scaler.scale_, 1).tolist()  # or rounding would be blown up
    categories = {name: _commonest(sample[name], recipe) for name, kind in columns.items() if kind == Kind.CATEGORY}
    dates = list(columns.values()).count(Kind.DATE)
    width = len(means) + 2 * len(PERIODS) * dates + sum(map(len, categories.values()))
    fitted = medians, means, scales, categories, recipe.cycle_radius
    return TableEncoder(content_hash(list(columns.items()), fitted), columns, width, *fitted)


def _numbers(cells: pa.Table, columns: Mapping[str, Kind]) -> "pd.DataFrame":
    return cells.select([name for name, kind in columns.items() if kind != Kind.CATEGORY]).to_pandas().copy()


def _commonest(column: Any, recipe: EncoderRecipe) -> list[str]:
    counts = column.to_pandas().value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return sorted(counts.index[: recipe.categories])
