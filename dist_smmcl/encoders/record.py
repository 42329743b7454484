"""What a data set keeps of its raw input: the encoders, and the features that they gave each row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
from msgspec import Struct
from scipy import sparse

from dist_smmcl.encoders.images import ImageEncoder
from dist_smmcl.encoders.sentences import SentenceEncoder
from dist_smmcl.encoders.tables import TableEncoder
from dist_smmcl.encoders.words import WordEncoder
from dist_smmcl.io.kinds import Kind
from dist_smmcl.io.values import Block
from dist_smmcl.store import ArrayWriter, Ref, SparseRef

AnyEncoder = TableEncoder | WordEncoder | SentenceEncoder | ImageEncoder


class Piece(Struct, frozen=True):
    """The rows that one task encoded."""

    key: str
    size: int
    row_keys: Ref
    values: list[Ref]
    """A matrix, or the three arrays of a sparse one."""
    thumbnails: list[Ref] = []
    """The offsets and bytes of a JPEG for each row, if they are images."""

    def matrix(self, width: int) -> Block:
        if len(self.values) == 1:
            return self.values[0].get()
        indptr, indices, data = self.values
        return SparseRef(indptr, indices, data, width).get()


class Encoding(Struct, frozen=True):
    """One encoded view."""

    name: str
    encoder: AnyEncoder
    pieces: list[Piece]
    places: Ref
    """For each row, in the user's order, its number among all the pieces' rows. -1 if it lacks the view."""

    @classmethod
    def of(
        cls, name: str, encoder: AnyEncoder, pieces: Sequence[Piece], places: np.ndarray, writer: ArrayWriter
    ) -> Encoding:
        """Return the encoding without pieces that no row uses, so that pruning frees them."""
        used, places = _used(pieces, places)
        return cls(name, encoder, used, writer.put(places))

    def reader(self, rows: np.ndarray | None = None) -> PieceReader:
        places = self.places.get()
        return PieceReader(
            self.pieces, places if rows is None else places[rows], self.encoder.width, self.encoder.sparse
        )

    def thumbnails(self, rows: np.ndarray) -> list[bytes]:
        """Return a JPEG for each of these rows, or no bytes for one without an image."""
        numbers, offsets = _located(self.pieces, self.places.get()[rows])
        found = [b""] * len(rows)
        for number in np.unique(numbers[numbers >= 0]):
            ends, content = (ref.get() for ref in self.pieces[number].thumbnails)
            for row in np.flatnonzero(numbers == number):
                found[row] = content[ends[offsets[row]] : ends[offsets[row] + 1]].tobytes()
        return found


class Input(Struct, frozen=True):
    """A view as it came. One of numbers has neither kinds nor encodings."""

    name: str
    width: int
    columns: list[str]
    """Their names, if they had any."""
    kinds: dict[str, Kind] = {}
    encodings: list[Encoding] = []


@dataclass(frozen=True)
class PieceReader:
    pieces: list[Piece]
    places: np.ndarray
    width: int
    sparse: bool

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), self.width

    def read(self, start: int, stop: int) -> Block:
        numbers, offsets = _located(self.pieces, self.places[start:stop])
        order = np.argsort(numbers, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)
        blocks = [self._rows(numbers[rows], offsets[rows]) for rows in groups]
        stacked = sparse.vstack(blocks, "csr") if self.sparse else np.concatenate(blocks)
        return stacked if (np.diff(order) > 0).all() else stacked[np.argsort(order)]

    def part(self, start: int, stop: int) -> PieceReader:
        pieces, places = _used(self.pieces, self.places[start:stop])
        return replace(self, pieces=pieces, places=places)

    def _rows(self, numbers: np.ndarray, offsets: np.ndarray) -> Block:
        """Return rows that are all of one piece, or all of none."""
        if len(numbers) and numbers[0] >= 0:
            return self.pieces[numbers[0]].matrix(self.width)[offsets]
        shape = len(numbers), self.width
        return sparse.csr_array(shape, dtype=np.float32) if self.sparse else np.full(shape, np.nan, np.float32)


def starts_of(pieces: Sequence[Piece]) -> np.ndarray:
    """Return the place of each piece's first row, and then the number of all their rows."""
    return np.array([0, *accumulate(piece.size for piece in pieces)])


def _located(pieces: Sequence[Piece], places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each place's piece, or -1, and its row in that."""
    starts = starts_of(pieces)
    numbers = np.searchsorted(starts, places, "right") - 1
    return numbers, places - starts[numbers]


def _used(pieces: Sequence[Piece], places: np.ndarray) -> tuple[list[Piece], np.ndarray]:
    """Return the pieces that have any of these places, and the places among just those."""
    numbers, offsets = _located(pieces, places)
    used = np.unique(numbers[numbers >= 0])
    kept = [pieces[number] for number in used]
    return kept, np.where(numbers < 0, -1, starts_of(kept)[np.searchsorted(used, numbers)] + offsets)
