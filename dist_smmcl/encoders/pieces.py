"""Running one encoder over all rows. Each task commits its own piece, so a job that is killed loses little."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.encoders.record import AnyEncoder, Encoding, Piece, starts_of
from dist_smmcl.io import arrow
from dist_smmcl.store import ArrayWriter, Store, digest, fingerprint

KIND = "piece"
_TASKS, _MOST_ROWS = 64, 16_384
"""Rows are cut into so many tasks, within the encoder's fewest rows and this many."""


def once[T](work: Workspace, name: str, key: str, record_type: type[T], build: Callable[[ArrayWriter], T]) -> T:
    """Run a stage that a job may ask for again, even without a store."""
    if key not in work.kept:
        work.kept[key] = work.stage(name, key, record_type, build)
    return work.kept[key]


def run_encoder(
    work: Workspace,
    name: str,
    encoder: AnyEncoder,
    cells: pa.Table,
    rows: np.ndarray,
    size: int,
    earlier: Sequence[Encoding],
) -> Encoding:
    """Encode the `cells` that no `earlier` encoding has. They are these `rows` of a collection of `size` rows."""
    keys = encoder.row_keys(work, cells)

    def build(writer: ArrayWriter) -> Encoding:
        known = {piece.key: piece for each in earlier if each.encoder.key == encoder.key for piece in each.pieces}
        pieces = list(known.values())
        found = _find(keys, pieces)
        fresh = np.flatnonzero(found < 0)
        found[fresh] = starts_of(pieces)[-1] + np.arange(len(fresh))
        pieces += _encode_rows(work, encoder, cells, keys, fresh, writer)
        places = np.full(size, -1)
        places[rows] = found
        return Encoding.of(name, encoder, pieces, places, writer)

    key = fingerprint(name, encoder.key, list(encoder.columns), size, digest(keys, rows))
    return once(work, f"encoding {name}", key, Encoding, build)


def _find(keys: np.ndarray, pieces: Sequence[Piece]) -> np.ndarray:
    """Return the place of each key among the pieces' rows, or -1. Copies keep their order, to be read in runs."""
    if not pieces:
        return np.full(len(keys), -1)
    known = np.concatenate([piece.row_keys.get() for piece in pieces])
    theirs, ours = np.argsort(known, kind="stable"), np.argsort(keys, kind="stable")
    offered, wanted = known[theirs], keys[ours]
    first, end = np.searchsorted(offered, wanted), np.searchsorted(offered, wanted, "right")
    copy = np.arange(len(keys)) - np.searchsorted(wanted, wanted)
    places = np.empty(len(keys), np.int64)
    places[ours] = np.where(first < end, theirs[np.minimum(first + copy, end - 1)], -1)
    return places


def _encode_rows(
    work: Workspace, encoder: AnyEncoder, cells: pa.Table, keys: np.ndarray, rows: np.ndarray, writer: ArrayWriter
) -> list[Piece]:
    step = int(np.clip(-(-len(rows) // _TASKS), encoder.fewest_rows, _MOST_ROWS))
    groups = [rows[start : start + step] for start in range(0, len(rows), step)]
    names = [fingerprint(encoder.key, digest(keys[group])) for group in groups]
    pieces: dict[str, Piece] = {}
    if (store := work.store) is not None:
        for name in {PurePosixPath(path).stem for path in store.paths(f"commits/{KIND}")}.intersection(names):
            if (piece := store.find(KIND, name, Piece)) is not None:
                pieces[name] = piece
    missing = {name: group for name, group in zip(names, groups, strict=True) if name not in pieces}
    made = work.map(
        partial(_encode_piece, encoder, writer),
        missing,
        [cells.take(arrow.from_numpy(group)) for group in missing.values()],
        [keys[group] for group in missing.values()],
    )
    pieces |= dict(zip(missing, made, strict=True))
    return [pieces[name] for name in names]


def _encode_piece(encoder: AnyEncoder, writer: ArrayWriter, name: str, cells: pa.Table, keys: np.ndarray) -> Piece:
    _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
    output = encoder.encode(cells.take(arrow.from_numpy(first)))
    values, thumbnails = output.values[copies], []
    arrays = [values] if isinstance(values, np.ndarray) else [values.indptr, values.indices, values.data]
    if output.thumbnails is not None:
        files = [output.thumbnails[row] for row in copies]
        thumbnails = [np.cumsum([0, *map(len, files)]), np.frombuffer(b"".join(files), np.uint8)]
    put = partial(writer.put, cached=False)
    piece = Piece(name, len(keys), put(keys), list(map(put, arrays)), list(map(put, thumbnails)))
    return piece if writer.location is None else Store(writer.location).commit(KIND, name, piece)
