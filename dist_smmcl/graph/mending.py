"""Neighbour lists after a change of rows, from those before it.

Rows that left are struck from every list. Rows that joined are searched for, and offered in turn to the neighbours that
they find. A row that has lost many neighbours is searched for again.
"""

from bisect import bisect_right

import numpy as np

from dist_smmcl.cluster.blocks import by_block, exchange
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import AppendRecipe
from dist_smmcl.dataset.cells import Index
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.graph.neighbours import Neighbours, twin_distance
from dist_smmcl.graph.visits import probe_cells, put_lists
from dist_smmcl.linalg.nearest import Nearest
from dist_smmcl.store import ArrayWriter, Ref


def mend_neighbours(
    work: Workspace,
    dataset: Dataset,
    index: Index,
    present: np.ndarray,
    known: Neighbours,
    recipe: AppendRecipe,
    writer: ArrayWriter,
) -> Neighbours | None:
    """Return the lists of the `present` rows, which are those in the `index`, from the `known` lists of the parent.

    Return None if so much has changed that a full search is due.
    """
    assert dataset.appended is not None
    assert dataset.appended.kept is not None
    kept, bounds, features = dataset.appended.kept, dataset.bounds, dataset.features
    origins = np.flatnonzero(kept.get())
    moved = np.full(len(kept.get()) + 1, -1, np.int32)  # the last entry takes a list's padding to itself
    moved[origins] = np.where(present[: len(origins)], np.arange(len(origins)), -1)

    with work.scratch() as scratch:
        moves = scratch.put(moved)
        widths, lengths = zip(*work.map(lambda ids: _lengths(ids.get(), moves.get()), known.ids), strict=True)
        count, known_bounds = widths[0], np.cumsum([0, *map(len, lengths)]).tolist()
        before = np.concatenate(lengths)
        had, has = np.pad(before[origins], ((0, dataset.size - len(origins)), (0, 0))).T
        joined = present & (had == 0)
        left = (before[:, 0] > 0) & (moved[:-1] < 0)
        mended = known.mended + int(max(joined.sum(), left.sum()))
        if mended > recipe.most_mended * dataset.size:
            return None
        searched = joined | (present & (has < had) & (has < (1 - recipe.most_lost) * count))
        is_new, stands = scratch.put(joined), scratch.put(present & ~searched)
        twin, probes = twin_distance(index), known.probes or len(index.centroids.get())
        # Rows keep their order, and blocks only shrink or gain new rows, so a block has the old rows of one block.
        sources = [bisect_right(known_bounds, origins[start]) - 1 for start in bounds if start < len(origins)]

        def search(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            parts = [(block, rows[own] - bounds[block]) for block, own in enumerate(by_block(rows, bounds))]
            queries = [features[block].get()[own] for block, own in parts if len(own)]
            found = Nearest(np.concatenate(queries or [index.centroids.get()[:0]]), count, rows, twin)
            if len(rows):
                probe_cells(found, index, probes)
            exists = found.ids >= 0
            own, others, squared = np.repeat(rows, count)[exists.ravel()], found.ids[exists], found.squared[exists]
            back = is_new.get()[own] & stands.get()[others] & (squared > twin)
            return np.append(own, others[back]), np.append(others, own[back]), np.append(squared, squared[back])

        def merge(block: int, rows: np.ndarray, others: np.ndarray, distances: np.ndarray) -> tuple[Ref, Ref]:
            start, stop = bounds[block], bounds[block + 1]
            ids, squared = (
                np.full((stop - start, count), -1, np.int32),
                np.empty((stop - start, count), distances.dtype),
            )
            if block < len(sources):
                source = sources[block]
                stayed = kept.get()[known_bounds[source] : known_bounds[source + 1]]
                ids[: stayed.sum()] = moves.get()[known.ids[source].get()[stayed]]
                squared[: stayed.sum()] = known.squared[source].get()[stayed]
            ids[~stands.get()[start:stop]] = -1
            squared[ids < 0] = np.inf
            _insert(ids, squared, rows - start, others, distances)
            return put_lists(writer, block, ids, squared)

        wanted = np.flatnonzero(searched).astype(np.int32)
        shares = np.array_split(wanted, len(wanted) // int(np.diff(bounds).max()) + 1)
        ids, squared = zip(*exchange(work, shares, search, bounds, merge), strict=True)
    return Neighbours(list(ids), list(squared), known.quality, known.probes, mended)


def _lengths(ids: np.ndarray, moved: np.ndarray) -> tuple[int, np.ndarray]:
    """Return the width of the lists, and how many neighbours each had and still has, shape (rows, 2)."""
    return ids.shape[1], np.column_stack([(ids >= 0).sum(1), (moved[ids] >= 0).sum(1)]).astype(np.int16)


def _insert(ids: np.ndarray, squared: np.ndarray, rows: np.ndarray, others: np.ndarray, distances: np.ndarray) -> None:
    """Offer `others[i]` to the list of `rows[i]`, and close the lists' gaps, in place."""
    count = ids.shape[1]
    order = np.lexsort((distances, rows))
    ranks = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    order, ranks = order[ranks < count], ranks[ranks < count]
    touched = np.union1d(rows, np.flatnonzero(((ids[:, :-1] < 0) & (ids[:, 1:] >= 0)).any(1)))
    room = (0, 0), (0, int(ranks.max(initial=0)) + 1)
    wide_ids = np.pad(ids[touched], room, constant_values=-1)
    wide_squared = np.pad(squared[touched], room, constant_values=np.inf)
    places = np.searchsorted(touched, rows[order]), count + ranks
    wide_ids[places], wide_squared[places] = others[order], distances[order]
    best = np.argsort(wide_squared, axis=1, kind="stable")[:, :count]
    ids[touched], squared[touched] = np.take_along_axis(wide_ids, best, 1), np.take_along_axis(wide_squared, best, 1)
