"""Which encoders a raw table gets, and fitting them on a sample of its rows."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dist_smmcl.cluster.plan import Shape
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import EncoderRecipe
from dist_smmcl.config.settings import Settings
from dist_smmcl.encoders import tables
from dist_smmcl.encoders.images import ImageEncoder, image_encoder
from dist_smmcl.encoders.models import full_name
from dist_smmcl.encoders.pieces import once
from dist_smmcl.encoders.protocol import table_digests
from dist_smmcl.encoders.record import AnyEncoder, Input, PieceReader
from dist_smmcl.encoders.sentences import SentenceEncoder, sentence_encoder
from dist_smmcl.encoders.words import WordEncoder, fit_words
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, View, arrow
from dist_smmcl.io.cells import Cells, cells_of
from dist_smmcl.io.kinds import Kind
from dist_smmcl.linalg.row_digests import mix
from dist_smmcl.store import digest, fingerprint

AUTO, NONE = "auto", "none"
_USUAL_WIDTH = 768
"""What the memory plan allows for an embedding, before its model is fetched."""
_KEY_BYTES, _WORD_BYTES = 48, 16
"""And for finding a row among an encoder's pieces, and for the terms that one byte of text gives."""
_LIBRARY_MIB: dict[tuple[Kind, ...], int] = {tables.KINDS: 150, (Kind.TEXT,): 250, (Kind.IMAGE,): 900}
"""And for dask-ml, ONNX Runtime and PyTorch, with the default models."""


def fit_encoders(work: Workspace, view: View, cells: Cells, settings: Settings) -> dict[str, AnyEncoder]:
    """Return the encoders by the names of their views."""
    recipe, models = settings.recipe.encoders, model_names(settings)
    encoders: dict[str, AnyEncoder] = {}
    if columns := _of_kind(cells, *tables.KINDS):
        rows, key = _sample(cells, columns, recipe.table_rows, settings)
        encoders[view.name] = once(
            work, f"encoder {view.name}", key, tables.TableEncoder, lambda _: tables.fit_table(rows, columns, recipe)
        )
    if texts := _of_kind(cells, Kind.TEXT):
        if models[Kind.TEXT] != NONE:
            encoders[f"{view.name}.text"] = sentence_encoder(models[Kind.TEXT], texts, recipe)
        for name, own in _word_views(view.name, texts, recipe).items():
            encoders[name] = _fit_words(work, name, cells, own, settings)
    for column in cells.of_kind(Kind.IMAGE):
        paths = sorted(cells.converted({column: Kind.IMAGE}).column(0).to_pylist())
        spread = [paths[row] for row in np.random.default_rng(settings.random_state).permutation(len(paths))]
        encoders[f"{view.name}.{column}"] = image_encoder(models[Kind.IMAGE], column, spread, recipe)
    if not encoders:
        raise InputError(f"{view.origin}: has nothing to learn from ({'; '.join(cells.describe())}). Leave it out.")
    return encoders


def _word_views(name: str, texts: dict[str, Kind], recipe: EncoderRecipe) -> dict[str, dict[str, Kind]]:
    """Return the columns of each view of words. In a view of its own, a column is weighed by its own worth."""
    if not 1 < len(texts) <= recipe.word_views:
        return {f"{name}.words": texts}
    return {f"{name}.{column}.words": {column: kind} for column, kind in texts.items()}


def _fit_words(work: Workspace, name: str, cells: Cells, columns: dict[str, Kind], settings: Settings) -> WordEncoder:
    recipe = settings.recipe.encoders
    rows, key = _sample(cells, columns, recipe.text_rows, settings)
    return once(work, f"encoder {name}", key, WordEncoder, lambda writer: fit_words(rows, columns, recipe, writer))


def model_names(settings: Settings) -> dict[Kind, str]:
    recipe = settings.recipe.encoders
    text = recipe.text_model if settings.text_model == AUTO else settings.text_model
    image = recipe.image_model if settings.image_model == AUTO else settings.image_model
    return {Kind.TEXT: text if text == NONE else full_name(text), Kind.IMAGE: full_name(image)}


def models_used(inputs: list[Input]) -> dict[Kind, str]:
    """Return the model for each kind of column that these inputs have."""
    used = {Kind.TEXT: NONE} if any(Kind.TEXT in each.kinds.values() for each in inputs) else {}
    for encoder in (encoding.encoder for each in inputs for encoding in each.encodings):
        if isinstance(encoder, SentenceEncoder | ImageEncoder):
            used[Kind.TEXT if isinstance(encoder, SentenceEncoder) else Kind.IMAGE] = encoder.model.name
    return used


def refuse_other_models(inputs: list[Input], settings: Settings) -> None:
    """Stop if the settings name a model, and stored rows were encoded with another."""
    given = {Kind.TEXT: settings.text_model, Kind.IMAGE: settings.image_model}
    for kind, name in models_used(inputs).items():
        if given[kind] != AUTO and model_names(settings)[kind] != name:
            raise InputError(
                f"the stored rows were encoded with --{kind}-model {name}. Leave that option out, or give all rows "
                "as --view to encode them anew."
            )


def as_planned(rows: Collection, settings: Settings) -> Collection:
    """Return the collection with stand-ins, as wide as they may be, for the views that encoding will give."""
    views, recipe = [], settings.recipe.encoders
    for view in rows.views:
        if (cells := cells_of(view)) is None:
            views.append(view)
            continue
        width = len(cells.of_kind(Kind.NUMBER)) + (1 + 2 * len(tables.PERIODS)) * len(cells.of_kind(Kind.DATE))
        width += sum(min(len(cells.columns[name].unique()), recipe.categories) for name in cells.of_kind(Kind.CATEGORY))
        shapes = [(width, False)] if width else []
        shapes += [(_USUAL_WIDTH, False)] * len(cells.of_kind(Kind.IMAGE))
        if texts := _of_kind(cells, Kind.TEXT):
            shapes += [(recipe.terms, True)] * len(_word_views(view.name, texts, recipe))
            shapes += [(_USUAL_WIDTH, False)] * (settings.text_model != NONE)
        views += [replace(view, reader=PieceReader([], np.zeros(0, int), *shape)) for shape in shapes]
    return replace(rows, views=views)


def with_encoding[T: Shape](shape: T, settings: Settings, *collections: Collection) -> T:
    """Return a job's shape with the memory that the collections' raw tables take, as they are and once encoded."""
    held, encoded, kinds = shape.held, 0, set[Kind]()
    for rows in collections:
        raw = replace(rows, views=[view for view in rows.views if cells_of(view)])
        for cells in filter(None, map(cells_of, raw.views)):
            kinds.update(cells.kinds.values())
            # As it came, converted, and cut up for the tasks. A converted cell takes at least a double.
            held += sum(each.nbytes + 2 * max(each.nbytes, 8 * len(each)) for each in cells.columns.values())
            encoded += _WORD_BYTES * sum(cells.columns[name].nbytes for name in cells.of_kind(Kind.TEXT))
        for view in as_planned(raw, settings).views:
            held += _KEY_BYTES * rows.size
            encoded += 0 if view.sparse else 4 * rows.size * view.shape[1]
    libraries = sum(mib * 2**20 for own, mib in _LIBRARY_MIB.items() if kinds.intersection(own))
    return replace(shape, held=held, encoded=encoded, libraries=libraries)


def _of_kind(cells: Cells, *kinds: Kind) -> dict[str, Kind]:
    return {name: cells.kinds[name] for name in cells.of_kind(*kinds)}


def _sample(cells: Cells, columns: dict[str, Kind], count: int, settings: Settings) -> tuple[pa.Table, str]:
    """Return rows that are drawn and ordered by their content, and the key of what is fitted on them."""
    table = cells.converted(columns)
    digests = np.sort(unsorted := table_digests(table))
    copy = (np.arange(len(digests)) - np.searchsorted(digests, digests)).astype(np.uint64)
    draws = mix(digests + mix(copy + np.uint64(settings.random_state + 1)))  # each copy has its own chance
    rows = np.argsort(unsorted, kind="stable")[np.argsort(draws, kind="stable")[:count]]
    key = fingerprint(list(columns.items()), digest(unsorted[rows]), settings.recipe.encoders)
    return table.take(arrow.from_numpy(rows)), key
