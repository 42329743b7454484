"""The stages that turn a data set into graphs. None depends on seeds, so every run on the data set shares them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.blocks import exchange, gathered, spans, take
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.adjacency import Adjacency, Quality, build_adjacency
from dist_smmcl.dataset.cells import Index, build_index, restricted
from dist_smmcl.dataset.census import census_of
from dist_smmcl.dataset.record import Dataset
from dist_smmcl.graph.distances import neighbour_distances
from dist_smmcl.graph.laplacian import combine
from dist_smmcl.graph.mending import mend_neighbours
from dist_smmcl.graph.neighbours import Neighbours, find_neighbours
from dist_smmcl.graph.term_search import joined_terms, nearest_by_terms
from dist_smmcl.graph.visits import put_lists
from dist_smmcl.graph.weights import adaptive_weights, fit_bandwidths, gaussian_edges
from dist_smmcl.linalg.edges import Edges
from dist_smmcl.store import ArrayWriter, Ref, SparseRef, Vector, fingerprint
from dist_smmcl.store.parcels import Parcel, put_parcels, unpack

JOINT, TERMS = "joint", "shared terms"
VIEWS_AT_ONCE = 4
"""Those whose distances one pass over the features measures. A task holds them all."""


class GraphBuilder:
    """A space is one view, by its number, or the joined views (None)."""

    def __init__(self, work: Workspace, dataset: Dataset, settings: Settings) -> None:
        self.work, self.dataset, self.settings, self.bounds = work, dataset, settings, dataset.bounds
        self.recipe = settings.recipe.graph
        self._built: dict[tuple[type, str], Any] = {}

    def neighbours(self, view: int | None, count: int) -> Neighbours:
        """Search a space. The result is in the data set's blocks; a row that lacks the view has no neighbours."""

        def build(writer: ArrayWriter) -> Neighbours:
            dataset, work, bounds, settings = self.dataset, self.work, self.bounds, self.settings
            features, columns, present = dataset.features, self._columns(view), self._present(view)
            with work.scratch() as scratch:
                if view is None:
                    return self._joint_neighbours(present, count, scratch, writer)
                index = build_index(
                    work,
                    lambda block: features[block].get()[:, columns],
                    present,
                    census_of(work, dataset, settings.random_state).keys,
                    bounds,
                    scratch,
                    settings,
                )
                return _by_position(work, index, find_neighbours(work, index, count, settings, scratch), bounds, writer)

        return self._stage(f"neighbours {self._name(view)}", self._key(view, count), Neighbours, build)

    def searched(self, view: int | None, count: int) -> Adjacency:
        """Return the graph of a space's own neighbours: the nearest `n_neighbors` of the `count` searched for."""
        settings = self.settings
        key = fingerprint(self._key(view, count), settings.edge_weights)
        neighbours, k, decay = self.neighbours(view, count), settings.n_neighbors, self.recipe.decay

        def build(writer: ArrayWriter) -> Adjacency:
            if settings.edge_weights == "adaptive":
                return self._adaptive(view, neighbours, writer)

            def weigh(block: int) -> tuple[np.ndarray, np.ndarray]:
                return gaussian_edges(
                    neighbours.ids[block].get()[:, :k], neighbours.squared[block].get()[:, :k], k, decay
                )

            return graph_of(self.work, self._name(view), weigh, self.bounds, neighbours.quality, writer)

        return self._stage(f"graph {self._name(view)}", key, Adjacency, build)

    def joint(self, count: int) -> Adjacency:
        """Return the graph of the joined views, with the `further` edges."""
        graphs = ([self.searched(None, count)] if self.dataset.names else []) + self.further()
        if len(graphs) == 1:
            return graphs[0]
        key = fingerprint(self._key(None, count), self.settings.edge_weights, "with given")
        return self._stage("graph with given edges", key, Adjacency, lambda writer: combine(self.work, graphs, writer))

    def further(self) -> list[Adjacency]:
        """Return the graphs that the features cannot show: those that were given, or that of the unreduced views."""
        dataset, recipe, bounds, count = self.dataset, self.recipe, self.bounds, self.settings.n_neighbors
        dtype = self.settings.dtype

        def build(writer: ArrayWriter) -> Adjacency:
            def index(present: np.ndarray) -> tuple[list[SparseRef], SparseRef]:
                # A row that is left out is emptied, so that it neither has neighbours nor is one.
                mask = sparse.diags_array(present, dtype=np.float32)
                views = [mask @ each.get()[dataset.rows()] for each in dataset.terms]
                rows = joined_terms(views, dataset.joining.weights, recipe.term_products)
                return [scratch.put_sparse(rows[own]) for own in spans(bounds)], scratch.put_sparse(rows.T.tocsr())

            def weigh(block: int) -> tuple[np.ndarray, np.ndarray]:
                ids, squared = nearest_by_terms(queries[block].get(), bounds[block], inverted.get(), count)
                return gaussian_edges(ids, squared.astype(dtype), count, recipe.decay)

            with self.work.scratch() as scratch:
                queries, inverted = self.work.call(partial(index, self._present(None)))
                return graph_of(self.work, TERMS, weigh, bounds, Quality("exact"), writer)

        if not dataset.terms:
            return dataset.given
        return [self._stage("graph of terms", self._key(None, 0), Adjacency, build)]

    def reranked(self, views: Sequence[int], count: int) -> list[Adjacency]:
        """Return each view's graph over the `count` neighbours that were found in the joined views."""
        ranked: dict[int, list[Parcel]] = {}

        def build(place: int, writer: ArrayWriter) -> Adjacency:
            if views[place] not in ranked:
                ranked.update(self._rank(views[place : place + VIEWS_AT_ONCE], count, scratch))
            lists, name = ranked.pop(views[place]), self._name(views[place])
            return graph_of(
                self.work, name, lambda block: unpack(lists[block]), self.bounds, Quality("reranked"), writer
            )

        with self.work.scratch() as scratch:
            return [
                self._stage(
                    f"graph {self._name(view)}",
                    fingerprint(self._key(None, count), view),
                    Adjacency,
                    partial(build, place),
                )
                for place, view in enumerate(views)
            ]

    def _rank(self, views: Sequence[int], count: int, scratch: ArrayWriter) -> dict[int, list[Parcel]]:
        """Return, for each view and block, the rows' nearest among the joined views' neighbours, and their weights."""
        ids, bounds = self.neighbours(None, count).ids, self.bounds
        k, decay = self.settings.n_neighbors, self.recipe.decay
        present = [None if has.all() else scratch.put(has) for has in map(self._present, views)]

        def rank(block: int, distances: np.ndarray) -> list[Parcel]:
            listed = ids[block].get()
            for squared, has in zip(distances, present, strict=True):
                if has is not None:
                    squared[~(has.get()[listed] & has.get()[bounds[block] : bounds[block + 1], None])] = np.inf
            return put_parcels(scratch, (gaussian_edges(listed, squared, k, decay) for squared in distances))

        columns = [self._columns(view) for view in views]
        blocks = neighbour_distances(self.work, self.dataset.features, bounds, ids, columns, rank)
        return dict(zip(views, map(list, zip(*blocks, strict=True)), strict=True))

    def _joint_neighbours(
        self, present: np.ndarray, count: int, scratch: ArrayWriter, writer: ArrayWriter
    ) -> Neighbours:
        """Search the joined views in the data set's own cells, unless an earlier version's lists can be mended."""
        work, dataset, settings = self.work, self.dataset, self.settings
        index = dataset.index() if present.all() else restricted(work, dataset.index(), present, self.bounds, scratch)
        # A mended list can miss a row, so the exact search starts anew.
        if settings.search != "exact" and (known := self._inherited(count)) is not None:
            mended = mend_neighbours(work, dataset, index, present, known, settings.recipe.append, writer)
            if mended is not None:
                return mended
        if present.all():
            return find_neighbours(work, index, count, settings, writer)
        return _by_position(work, index, find_neighbours(work, index, count, settings, scratch), self.bounds, writer)

    def _adaptive(self, view: int | None, neighbours: Neighbours, writer: ArrayWriter) -> Adjacency:
        work, features, bounds, columns = self.work, self.dataset.features, self.bounds, self._columns(view)
        k, rows = self.settings.n_neighbors, np.flatnonzero(self._present(view))
        size = min(self.recipe.adaptive_rows, (1 << 24) // (k * (columns.stop - columns.start)) + 1)
        rows = rows[np.argsort(census_of(work, self.dataset, self.settings.random_state).keys[rows])[:size]]
        ids = take(work, lambda block: neighbours.ids[block].get()[:, :k], bounds, rows)
        both = np.column_stack([rows, np.where(ids >= 0, ids, rows[:, None])])
        sample = take(work, lambda block: features[block].get()[:, columns], bounds, both.ravel()).reshape(
            *both.shape, -1
        )
        factors, floor = fit_bandwidths(sample[:, 0], sample[:, 1:], self.recipe), self.recipe.adaptive_floor
        listed = Vector(neighbours.ids).map(lambda ids: ids[:, :k])

        def weigh(block: int, scaled: np.ndarray) -> Parcel:
            weights = adaptive_weights(scaled[0], neighbours.squared[block].get()[:, :k], floor)
            return put_parcels(scratch, [(listed.block(block), weights)])[0]

        with work.scratch() as scratch:
            points = work.map(lambda block: scratch.put(block.get()[:, columns] * factors), features)
            lists = neighbour_distances(work, points, bounds, listed.blocks, [slice(0, len(factors))], weigh)
            return graph_of(
                work, self._name(view), lambda block: unpack(lists[block]), bounds, neighbours.quality, writer
            )

    def _stage[T](self, name: str, key: str, record_type: type[T], build: Callable[[ArrayWriter], T]) -> T:
        if (record_type, key) not in self._built:
            self._built[record_type, key] = self.work.stage(name, key, record_type, build)
        return self._built[record_type, key]

    def _inherited(self, count: int) -> Neighbours | None:
        """Return the store's neighbours in the joined views, from before the last change of rows."""
        if self.dataset.appended is None or self.work.store is None:
            return None
        return self.work.store.find("neighbours", self._key(None, count, self.dataset.appended.parent), Neighbours)

    def _key(self, view: int | None, count: int, dataset_key: str = "") -> str:
        settings = self.settings
        search = settings.search, settings.n_neighbors, settings.recall, settings.stretch, settings.recipe
        return fingerprint(dataset_key or self.dataset.key, view, count, *search)

    def _name(self, view: int | None) -> str:
        return JOINT if view is None else self.dataset.names[view]

    def _columns(self, view: int | None) -> slice:
        return slice(0, self.dataset.columns[-1].stop) if view is None else self.dataset.columns[view]

    def _present(self, view: int | None) -> np.ndarray:
        """Return which rows take part in a space. In the joined views, the first of identical rows stands for all."""
        work, dataset = self.work, self.dataset
        views = dataset.joining.weights > 0 if view is None else [view]
        present = gathered(work, dataset.present().map(lambda has: has[:, views].any(1)))
        return (
            present
            if view is not None
            else census_of(work, dataset, self.settings.random_state).copies.left_out(present)
        )


def graph_of(
    work: Workspace,
    name: str,
    weigh: Callable[[int], Sequence[np.ndarray]],
    bounds: Sequence[int],
    quality: Quality,
    writer: ArrayWriter,
) -> Adjacency:
    """Return the graph in which `weigh(block)` gives each row's neighbours and their weights, both (rows, k)."""

    def edges(block: int) -> Edges:
        ids, weights = weigh(block)
        rows = np.arange(bounds[block], bounds[block + 1], dtype=np.int32)
        return np.repeat(rows, ids.shape[1]), ids.ravel(), weights.ravel()

    return build_adjacency(work, name, range(len(bounds) - 1), edges, bounds, quality, writer)


def _by_position(
    work: Workspace, index: Index, found: Neighbours, bounds: Sequence[int], writer: ArrayWriter
) -> Neighbours:
    """Move neighbour lists from the blocks of an index to those of the data set."""

    def receive(block: int, rows: np.ndarray, *arrays: np.ndarray) -> tuple[Ref, Ref]:
        lists = []
        for array, padding in zip(arrays, (-1, np.inf), strict=True):
            full = np.full((bounds[block + 1] - bounds[block], array.shape[1]), padding, array.dtype)
            full[rows - bounds[block]] = array
            lists.append(full)
        return put_lists(writer, block, *lists)

    senders = zip(index.rows, found.ids, found.squared, strict=True)
    ids, squared = zip(*exchange(work, senders, lambda refs: [ref.get() for ref in refs], bounds, receive), strict=True)
    return Neighbours(list(ids), list(squared), found.quality)
