"""The encoding stage: a collection with raw tables becomes one of numbers, by new encoders or by stored ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.engine import Engine
from dist_smmcl.cluster.machine import available_memory
from dist_smmcl.cluster.plan import Shape, make_plan
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.encoders.fitting import fit_encoders, model_names, models_used
from dist_smmcl.encoders.pieces import run_encoder
from dist_smmcl.encoders.record import AnyEncoder, Encoding, Input, starts_of
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, View, limits
from dist_smmcl.io.cells import Cells, cells_of
from dist_smmcl.io.kinds import Kind
from dist_smmcl.io.quoting import listed
from dist_smmcl.store import ArrayWriter


@dataclass(frozen=True)
class Encoded(Collection):
    """A collection in which raw tables have given way to their encoded views."""

    raw: Collection | None = None
    inputs: list[Input] = field(default_factory=list)
    """One for each raw view that is no graph."""


def inputs_of(rows: Collection) -> list[Input]:
    return rows.inputs if isinstance(rows, Encoded) else []


def encoder_keys(inputs: Sequence[Input]) -> list[str]:
    return [encoding.encoder.key for each in inputs for encoding in each.encodings]


def encode(work: Workspace, rows: Collection, settings: Settings, earlier: Sequence[Input] = ()) -> Collection:
    """Fit encoders and run them. Where one turns out the same as an `earlier` one, its features are reused."""
    if not any(map(cells_of, rows.views)):
        return rows
    encoders = [fit_encoders(work, view, cells, settings) if (cells := cells_of(view)) else {} for view in rows.views]
    return _run(work, rows, encoders, earlier)


def can_replay(inputs: list[Input], rows: Collection, settings: Settings) -> bool:
    """Whether a whole collection has the columns of these inputs, of the same kinds, and asks for the same models."""
    stored = [(each.name, each.columns, list(each.kinds.items())) for each in inputs]
    given = [(each.name, each.columns, list(each.kinds.items())) for each in map(_as_input, rows.views)]
    return stored == given and models_used(inputs).items() <= model_names(settings).items()


def replay(work: Workspace | None, inputs: list[Input], rows: Collection, earlier: Sequence[Input] = ()) -> Collection:
    """Encode rows as the stored ones were. Their views have been matched with the `inputs`.

    The features of those and of `earlier` ones are reused. Without a workspace it runs on this process's threads, and
    keeps nothing.
    """
    if not inputs:
        return rows
    views = [_as_stored(view, each) for view, each in zip(rows.views, inputs, strict=True)]
    encoders = [{encoding.name: encoding.encoder for encoding in each.encodings} for each in inputs]
    if work is None:
        engine = Engine(memory=available_memory())
        work = Workspace(engine, make_plan(Shape(rows.size, 1, 0, 0, 0, 0, 0, 0, 0), engine.capacity))
        inputs = []  # a few new rows are not worth reading the keys of all the others
    return replace(_run(work, replace(rows, views=views), encoders, [*inputs, *earlier]), raw=rows)


def encode_alike(
    work: Workspace, first: Collection, second: Collection, settings: Settings, earlier: Sequence[Input] = ()
) -> tuple[Collection, Collection]:
    """Fit encoders on the `first` collection, and run them on both. Their views have been matched."""
    views = [
        replace(own, reader=Cells.of_numbers(own)) if cells_of(other) and not cells_of(own) else own
        for own, other in zip(first.views, second.views, strict=True)
    ]
    first = encode(work, replace(first, views=views), settings, earlier)
    return first, replay(work, inputs_of(first), second, earlier)


def only_encoders(inputs: Sequence[Input], writer: ArrayWriter) -> list[Input]:
    """Return the inputs without any row's features, which is enough to encode new rows."""
    none = writer.put(np.zeros(0, int))
    return [
        structs.replace(each, encodings=[structs.replace(own, pieces=[], places=none) for own in each.encodings])
        for each in inputs
    ]


def revised_inputs(
    stored: Sequence[Input], kept: np.ndarray, batch: Sequence[Input], numbers: np.ndarray, writer: ArrayWriter
) -> list[Input]:
    """Return the inputs whose row i is the stored row `kept[i]`, but for the rows `numbers`, which are the batch's."""
    added = {encoding.name: encoding for each in batch for encoding in each.encodings}

    def revised(old: Encoding) -> Encoding:
        pieces, places = list(old.pieces), old.places.get()[kept]
        if (new := added.get(old.name)) is not None:
            known = {piece.key for piece in pieces}
            pieces += {piece.key: piece for piece in new.pieces if piece.key not in known}.values()
            starts = dict(zip((piece.key for piece in pieces), starts_of(pieces), strict=False))
            moved = [starts[piece.key] + np.arange(piece.size) for piece in new.pieces]
            places[numbers] = np.concatenate([*moved, [-1]])[new.places.get()]
        return Encoding.of(old.name, old.encoder, pieces, places, writer)

    return [structs.replace(each, encodings=list(map(revised, each.encodings))) for each in stored]


def refuse_raw(view: View) -> None:
    """Stop at a raw table where there are no encoders for it."""
    if (cells := cells_of(view)) is not None:
        names = [name for name, kind in cells.kinds.items() if kind != Kind.NUMBER]
        fault = f"has cells that are not numbers in {listed(names, 4)}" if names else "has gaps"
        raise InputError(
            f"{view.origin}: {fault}, but the model was fitted on complete numbers. Correct the cells; or give all "
            "rows in one job, which encodes them."
        )


def _as_input(view: View) -> Input:
    cells = cells_of(view)
    return Input(view.name, view.shape[1], list(view.columns), {} if cells is None else cells.kinds)


def _as_stored(view: View, stored: Input) -> View:
    """Give a batch's columns the stored kinds, whatever its own few rows suggest."""
    if not stored.kinds:
        refuse_raw(view)
        return view
    cells = cells_of(view) or Cells.of_numbers(view)
    cells = cells.renamed(dict(zip(cells.columns, stored.kinds, strict=True)))
    return replace(view, reader=replace(cells, kinds=stored.kinds))


def _run(work: Workspace, rows: Collection, encoders: list[dict[str, AnyEncoder]], earlier: Sequence[Input]) -> Encoded:
    known = [encoding for each in earlier for encoding in each.encodings]
    names = [name for view, own in zip(rows.views, encoders, strict=True) for name in own or [view.name]]
    limits.enforce("The encoded collection", len(names), limits.MAX_VIEWS, "views", "Join some of the tables.")
    if len(set(names)) < len(names):
        raise InputError(f"two of the encoded views have one name: {listed(names)}. Give the files as NAME=FILE.")
    views, inputs = [], []
    for view, own in zip(rows.views, encoders, strict=True):
        if (cells := cells_of(view)) is None:
            views.append(view)
            inputs += [] if view.is_graph else [_as_input(view)]
            continue
        numbers = np.arange(view.shape[0]) if view.rows is None else view.rows
        encodings = [
            run_encoder(work, name, encoder, cells.converted(encoder.columns), numbers, rows.size, known)
            for name, encoder in own.items()
        ]
        for each in encodings:
            views.append(View(each.name, view.origin, each.reader(numbers), rows=view.rows, mask=view.mask))
        inputs.append(structs.replace(_as_input(view), encodings=encodings))
    plain = {each.name: getattr(rows, each.name) for each in fields(Collection)}
    return replace(Encoded(**plain), views=views, raw=rows, inputs=inputs)
