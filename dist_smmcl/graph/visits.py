"""The search in cells. A row visits its nearest cells, and each comparison serves both rows' lists.

A block first makes the visits to its own cells. It sends each other block the rows that visit there, with the distance
that a neighbour must beat, and gets back the few that do. The steps are the same in memory and through a store.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from dist_smmcl.cluster.blocks import by_block
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.dataset.cells import Index
from dist_smmcl.graph.sending import Rows, batches, by_receiver, received_rows, send_rows
from dist_smmcl.linalg.grouping import group_by
from dist_smmcl.linalg.kmeans import nearest_cells
from dist_smmcl.linalg.nearest import Nearest, nearest
from dist_smmcl.store import ArrayWriter, Ref
from dist_smmcl.store.parcels import Parcel, put_parcels, unpack, unpack_all

type Lists = tuple[list[Ref], list[Ref]]
"""For each block, its rows' neighbours and their squared distances."""


def search_cells(
    work: Workspace,
    index: Index,
    held: Sequence[np.ndarray],
    count: int,
    visits: int,
    twin: float,
    deviations: float,
    writer: ArrayWriter,
) -> Lists:
    """Let each row visit its `visits` nearest cells. `held` has the cells that each block has rows of."""
    blocks, cells = len(held), len(index.centroids.get())
    starts = np.cumsum([0, *map(len, held)])
    holders = sparse.csc_array((np.ones(starts[-1], bool), np.concatenate(held), starts), (cells, blocks)).tocsr()

    def lists_of(block: int, points: np.ndarray, so_far: Parcel | None = None) -> Nearest:
        found = Nearest(points, count, index.rows[block].get(), twin, deviations)
        if so_far is not None:
            found.ids[:], found.squared[:] = unpack(so_far)
        return found

    def at_home(block: int) -> tuple[Parcel, dict[int, Rows]]:
        points, own_cells, rows = index.points[block].get(), index.cells[block].get(), index.rows[block].get()
        found, members = lists_of(block, points), _by_cell(own_cells[:, None], cells)
        # Its own cell comes first, so that a row soon has neighbours that most later candidates cannot beat.
        for some in members.values():
            found.offer(points[some], rows[some], some)
        centroids = index.centroids.get()
        wanted = nearest_cells(points, own_cells, centroids, centroids, visits)
        _receive(found, members, found, np.where(wanted == own_cells[:, None], -1, wanted))
        starts = np.arange(0, wanted.size + 1, visits)
        goes = (sparse.csr_array((np.ones(wanted.size, bool), wanted.ravel(), starts), (len(rows), cells)) @ holders).T
        goes = goes.tocsr()
        leaving = {other: some for other, some in enumerate(np.split(goes.indices, goes.indptr[1:-1])) if len(some)}
        leaving.pop(block, None)
        sent = send_rows(scratch, points, leaving, beside=(rows, found.squared[:, -1], wanted))
        return put_parcels(scratch, [(found.ids, found.squared)])[0], sent

    def as_host(block: int, so_far: Parcel, arrivals: dict[int, Rows]) -> tuple[Parcel, dict[int, Parcel]]:
        if not arrivals:
            return so_far, {}
        found = lists_of(block, index.points[block].get(), so_far)
        members, replies = _by_cell(index.cells[block].get()[:, None], cells), {}
        # A block of popular cells has many times its rows as guests.
        sizes = {sender: size for sender, (size, _, _) in arrivals.items()}
        for senders in batches(sizes, len(found.queries)):
            received = received_rows({sender: arrivals[sender] for sender in senders}, index.points)
            numbers, points, rows, limits, wanted = map(np.concatenate, zip(*received, strict=True))
            guests = Nearest(points, count, rows, twin, deviations)
            guests.squared[:] = limits[:, None]
            _receive(found, members, guests, wanted)
            places = np.nonzero(guests.ids >= 0)
            reply = numbers[places[0]], guests.ids[places], guests.squared[places]
            parts = by_block(places[0], np.cumsum([0, *(sizes[sender] for sender in senders)]).tolist())
            for sender, part in zip(senders, parts, strict=True):
                if len(part):
                    replies[sender] = [array[part] for array in reply]
        own, *others = put_parcels(scratch, [(found.ids, found.squared), *replies.values()])
        return own, dict(zip(replies, others, strict=True))

    def merge(block: int, so_far: Parcel, replies: dict[int, Parcel]) -> tuple[Ref, Ref]:
        no_columns = np.empty((len(index.rows[block].get()), 0), index.centroids.get().dtype)
        found = lists_of(block, no_columns, so_far)
        for reply in unpack_all(replies.values()):
            found.merge(*reply)
        return put_lists(writer, block, found.ids, found.squared)

    with work.scratch() as scratch:
        so_far, sent = zip(*work.map(at_home, range(blocks)), strict=True)
        so_far, replies = zip(*work.map(as_host, range(blocks), so_far, by_receiver(sent)), strict=True)
        return by_kind(work.map(merge, range(blocks), so_far, by_receiver(replies)))


def search_all(work: Workspace, index: Index, count: int, twin: float, writer: ArrayWriter) -> Lists:
    """Compare every row with all others. Each block needs all the rows, so it reads them where they are."""

    def search_block(block: int) -> tuple[Ref, Ref]:
        found = Nearest(index.points[block].get(), count, index.rows[block].get(), twin)
        for other in np.roll(np.arange(len(index.points)), -block):
            found.offer(index.points[other].get(), index.rows[other].get())
        return put_lists(writer, block, found.ids, found.squared)

    return by_kind(work.map(search_block, range(len(index.points))))


def probe_cells(found: Nearest, index: Index, probes: int) -> None:
    """Offer a few queries the points in their `probes` nearest cells, reading the blocks that have those in turn."""
    centroids = index.centroids.get()
    if probes < len(centroids):
        visitors = _by_cell(nearest(found.queries, centroids, probes), len(centroids))
    else:
        visitors = dict.fromkeys(range(len(centroids)), np.arange(len(found.queries)))
    for block, cells in enumerate(index.cells):
        members = _by_cell(cells.get()[:, None], len(centroids))
        if visited := [cell for cell in members if cell in visitors]:
            points, rows = index.points[block].get(), index.rows[block].get()
            for cell in visited:
                found.offer(points[members[cell]], rows[members[cell]], visitors[cell])


def put_lists(writer: ArrayWriter, block: int, ids: np.ndarray, squared: np.ndarray) -> tuple[Ref, Ref]:
    """Write one block's neighbour lists."""
    own = writer.named(f"{block:04}", block=block)
    return (
        own.named("neighbours", holds="the positions of each row's neighbours, nearest first; -1 pads").put(ids),
        own.named("squared", holds="the squared distance to each neighbour").put(squared),
    )


def by_kind(blocks: Sequence[tuple[Ref, Ref]]) -> Lists:
    return [ids for ids, _ in blocks], [squared for _, squared in blocks]


def _by_cell(cells: np.ndarray, count: int) -> dict[int, np.ndarray]:
    """Return the rows of `cells`, shape (rows, any), that name each cell. -1 names none."""
    order, starts = group_by(cells.ravel() + 1, count + 1)
    rows = order // cells.shape[1]
    return {cell: rows[starts[cell + 1] : starts[cell + 2]] for cell in np.flatnonzero(np.diff(starts[1:])).tolist()}


def _receive(hosts: Nearest, members: dict[int, np.ndarray], guests: Nearest, wanted: np.ndarray) -> None:
    """Let each guest meet the `members` of those of its `wanted` cells that the hosts have."""
    for cell, visitors in _by_cell(wanted, int(wanted.max()) + 1).items():
        if cell in members:
            guests.meet(visitors, hosts, members[cell])
