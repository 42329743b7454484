"""The ingest stage: users' views become a data set."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec import structs

from dist_smmcl.cluster.blocks import even_bounds, exchange
from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.settings import Settings
from dist_smmcl.dataset.cells import fit_cells, sample_size
from dist_smmcl.dataset.given import given_graph
from dist_smmcl.dataset.joining import Joining, fit_joining
from dist_smmcl.dataset.record import Dataset, Segment, id_arrays, put_segment_array
from dist_smmcl.dataset.reduction import Reduction, fit_reduction
from dist_smmcl.dataset.sample import Sample, read_sample, sample_by_content
from dist_smmcl.dataset.scan import Part, Scan, batch_of, digests_by_block, read_pieces, scan_all
from dist_smmcl.dataset.terms import has_terms, keep_terms
from dist_smmcl.encoders.stage import encode, encoder_keys, inputs_of, refuse_raw
from dist_smmcl.errors import InputError
from dist_smmcl.io import Collection, View
from dist_smmcl.linalg.kmeans import assign_cells
from dist_smmcl.store import ArrayWriter, Ref, Vector, digest, fingerprint

SAMPLE_VALUES = 1 << 26
"""The most values in the sample of one view, so that it fits in a task."""


def ingest(work: Workspace, collection: Collection, settings: Settings) -> Dataset:
    """Return the data set for these views: from the store if their content is there, else built and committed."""
    collection = encode(work, collection, settings)
    with work.scratch() as scratch:
        return ingest_scanned(work, collection, scan_all(work, collection, work.plan.blocks, scratch), settings)


def ingest_scanned(work: Workspace, collection: Collection, scans: Sequence[Scan], settings: Settings) -> Dataset:
    """Do the same for views that have been scanned in the plan's blocks."""
    size, blocks = collection.size, work.plan.blocks
    views = [each.key for each in scans] + encoder_keys(inputs_of(collection))
    algorithm = fingerprint(settings.recipe)
    key = fingerprint(algorithm, views, digest(*id_arrays(collection.ids)), blocks, reduction_settings(settings))

    def build(writer: ArrayWriter) -> Dataset:
        featured = [each for each in scans if not each.view.is_graph]
        count = sample_rows(collection, blocks, settings)
        bounds = even_bounds(size, blocks)
        sampled = sample_by_content(work, digests_by_block(featured, bounds), bounds, count, settings.random_state)
        with work.scratch() as scratch:
            samples = [read_sample(work, each, sampled, scratch) for each in featured]
            reductions, joining, centroids, cuts = _fit(work, samples, sampled, size, settings, scratch, writer)
            # Beside given edges they would only dilute those.
            like_text = len(featured) == len(scans) and work.call(
                partial(has_terms, samples, reductions, len(sampled) / size, settings.recipe.graph)
            )
        numbers, terms = Vector.counting(bounds), []
        if like_text:
            terms = keep_terms(work, featured, reductions, np.full(size, -1), numbers.get(), [], writer)
        empty = Dataset(
            key=key,
            algorithm=algorithm,
            settings=reduction_settings(settings),
            names=[each.view.name for each in featured],
            reductions=reductions,
            joining=joining,
            centroids=centroids,
            segments=[],
            given=[],
            batches=[batch_of(collection, scans, blocks)],
            id_arrays=list(map(writer.put, id_arrays(collection.ids))),
            column_names=[list(each.view.columns) for each in featured],
            inputs=inputs_of(collection),
            terms=terms,
        )
        segment = reduce_rows(work, featured, empty, cuts, numbers, bounds, writer)
        # Later stages work with positions, and another machine's rounding can order the rows differently.
        ordered = fingerprint(key, order_of(work, segment))
        dataset = structs.replace(empty, key=ordered, segments=[segment])
        dataset.given.extend(given_graph(work, each, dataset, settings, writer) for each in scans if each.view.is_graph)
        return dataset

    return work.stage("dataset", key, Dataset, build)


def widest(collection: Collection) -> int:
    return max((view.shape[1] for view in collection.views if not view.sparse), default=1)


def sample_rows(collection: Collection, blocks: int, settings: Settings) -> int:
    """Return the size of the sample that reductions and cells are fitted on."""
    wanted = max(settings.recipe.scaling.pca_rows, sample_size(collection.size, blocks, settings))
    return min(collection.size, wanted, max(SAMPLE_VALUES // widest(collection), 500))


def reduction_settings(settings: Settings) -> dict[str, str | int]:
    """Return the settings that a data set's features depend on."""
    return {name: getattr(settings, name) for name in ("scaling", "dimensions", "dtype", "random_state")}


def _fit(
    work: Workspace,
    samples: Sequence[Sample],
    sampled: np.ndarray,
    size: int,
    settings: Settings,
    scratch: ArrayWriter,
    writer: ArrayWriter,
) -> tuple[list[Reduction], Joining, Ref, list[int]]:
    """Fit all that is fixed for a data set on the sample: reductions, their joining, and the cells."""
    blocks = work.plan.blocks

    def fit_view(sample: Sample) -> tuple[Reduction, Ref, np.ndarray, np.ndarray]:
        if not len(sample.rows):
            raise InputError(f"{sample.origin}: nearly every row is empty or zero. Leave this view out.")
        order = np.argsort(sampled)
        by_key = np.argsort(order[np.searchsorted(sampled, sample.rows, sorter=order)])
        reduction = fit_reduction(sample.values(by_key[: settings.recipe.scaling.pca_rows]), settings, writer)
        reduced = np.concatenate([reduction.apply(piece.get()) for piece in sample.pieces])
        present = np.isin(sampled, sample.rows)
        reduced = _scattered(reduced[by_key], present)
        return reduction, scratch.put(reduced), reduced[: settings.recipe.joining.rows], present

    fitted = work.map(fit_view, samples)
    views, present = [each[1] for each in fitted], _side_by_side([each[3] for each in fitted], len(sampled))
    joining = fit_joining(work, [each[2] for each in fitted], present, settings, writer)

    def cells() -> tuple[Ref, list[int]]:
        if not views:  # graphs alone: one cell per block, by row number
            return writer.put(np.zeros((blocks, 0), settings.dtype)), list(range(blocks + 1))
        joined = joining.apply([view.get() for view in views], present)[present.any(1)]
        centroids, cuts = fit_cells(joined, size, blocks, settings)
        return writer.put(centroids), cuts

    return [each[0] for each in fitted], joining, *work.call(cells)


def reduce_rows(
    work: Workspace,
    scans: Sequence[Scan],
    dataset: Dataset,
    cuts: list[int],
    numbers: Vector,
    bounds: list[int],
    writer: ArrayWriter,
) -> Segment:
    """Reduce and join every row as the data set does, and move it to the block of its cell. Blocks cut at `cuts`.

    `numbers` has the data set's row number for each scanned row, in the scans' blocks, which have these `bounds`.
    """
    reductions, joining, centroids = dataset.reductions, dataset.joining, dataset.centroids

    def send(
        sender: tuple[int, list[Callable[[], tuple[np.ndarray, np.ndarray]]], Ref, Ref],
    ) -> tuple[np.ndarray, ...]:
        block, readers, numbers, digests = sender
        rows, views = numbers.get(), [read() for read in readers]
        present = _side_by_side([mask for _, mask in views], len(rows))
        features = joining.apply([values for values, _ in views], present)
        cells = assign_cells(features, centroids.get()) if views else np.full(len(rows), block, np.int32)
        return cells, rows, features, present, digests.get()

    def receive(block: int, *arrays: np.ndarray) -> tuple[int, list[Ref]]:
        cells, digests = arrays[0], arrays[-1]
        order = np.lexsort((digests, cells))  # so that the order of the input does not matter
        named = zip(("cells", "rows", "features", "present", "digests"), arrays, strict=True)
        own = writer.named(f"{block:04}")
        return len(order), [put_segment_array(own, name, array.take(order, axis=0)) for name, array in named]

    with work.scratch() as scratch:
        readers = [block_readers(work, *each, bounds, scratch) for each in zip(scans, reductions, strict=True)]
        blocks = enumerate(zip(numbers.blocks, digests_by_block(scans, bounds).blocks, strict=True))
        senders = [(block, [view[block] for view in readers], *vectors) for block, vectors in blocks]
        placed = [block for block in exchange(work, senders, send, cuts, receive) if block[0]]
    cells, rows, features, present, digests = (
        list(column) for column in zip(*(refs for _, refs in placed), strict=True)
    )
    return Segment([count for count, _ in placed], rows, features, cells, present, digests)


def order_of(work: Workspace, segment: Segment) -> list[str]:
    """Return digests of the order of a segment's rows."""
    return work.map(lambda rows: digest(rows.get()), segment.rows)


def block_readers(
    work: Workspace, scan: Scan, reduction: Reduction, bounds: list[int], writer: ArrayWriter
) -> list[Callable[[], tuple[np.ndarray, np.ndarray]]]:
    """Return, for each block of the collection's rows, a function for their reduced values and who has them."""
    if isinstance(scan.parts[0].rows, slice):
        return [partial(_reduced, part, reduction) for part in scan.parts]

    def send(part: Part) -> tuple[np.ndarray, np.ndarray]:
        values, present = _reduced(part, reduction)
        return np.asarray(part.rows)[present], values[present]

    def receive(block: int, rows: np.ndarray, values: np.ndarray) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
        present = np.isin(np.arange(bounds[block], bounds[block + 1]), rows)
        aligned = writer.put(_scattered(values, present), cached=False)
        return lambda: (aligned.get(), present)

    return exchange(work, scan.parts, send, bounds, receive)


def reduce_whole(view: View, reduction: Reduction, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a view's reduced rows at their places among `size` rows, and a mask of the rows that have it."""
    refuse_raw(view)
    full, present = np.zeros((size, reduction.width), reduction.factors.get().dtype), np.zeros(size, bool)
    places = np.arange(view.shape[0]) if view.rows is None else view.rows
    for values, has in read_pieces(view):
        at, places = places[: len(has)], places[len(has) :]
        full[at], present[at] = reduction.apply(values), has
    return full, present


def _reduced(part: Part, reduction: Reduction) -> tuple[np.ndarray, np.ndarray]:
    values, present = zip(*((reduction.apply(values), present) for values, present in part.read()), strict=True)
    return np.concatenate(values), np.concatenate(present)


def _scattered(values: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return `values` at the rows that `present` marks, and zeros at the others."""
    full = np.zeros((len(present), values.shape[1]), values.dtype)
    full[present] = values
    return full


def _side_by_side(masks: Sequence[np.ndarray], rows: int) -> np.ndarray:
    return np.array(masks, bool).reshape(len(masks), rows).T
