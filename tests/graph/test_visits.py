from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import zarr
from scipy.spatial.distance import cdist

from dist_smmcl.config.settings import make_settings
from dist_smmcl.graph.build import GraphBuilder
from dist_smmcl.graph.distances import neighbour_distances
from dist_smmcl.graph.visits import search_cells
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.linalg.nearest import nearest
from dist_smmcl.store import ArrayWriter, cache
from dist_smmcl.store.traffic import traffic
from tests.cases import blobs, ingested, whole


@contextmanager
def uncached(work, folder):
    """Yield a workspace whose tasks pass everything through a store."""
    plan, capacity = replace(work.plan, scratch_in_memory=False, cache_bytes=0), cache.capacity
    with open_workspace(work.engine, plan, str(folder)) as stored:
        cache.resize(0)
        yield stored
    cache.resize(capacity)


def test_a_row_finds_the_nearest_of_those_that_it_visits_or_that_visit_it():
    with ingested(np.random.default_rng(0).normal(size=(1200, 6)), make_settings(block_rows=150)) as (work, dataset):
        index = dataset.index()
        held = [np.unique(cells.get()) for cells in index.cells]
        ids, squared = map(whole, search_cells(work, index, held, 20, 3, -1, np.inf, ArrayWriter()))
    points, cells = whole(index.points), whole(index.cells)
    visits = (nearest(points, index.centroids.get(), 3)[:, None] == cells[:, None]).any(2)
    distances = np.where(visits | visits.T, cdist(points, points, "sqeuclidean"), np.inf)
    np.fill_diagonal(distances, np.inf)
    np.testing.assert_allclose(squared, np.sort(distances, 1)[:, :20], rtol=1e-4)
    np.testing.assert_allclose(squared, np.take_along_axis(distances, ids, 1), rtol=1e-4)


def test_a_store_gives_the_same_lists_and_what_is_read_does_not_grow_with_the_blocks(tmp_path):
    views, read = blobs(6000, 12, (32, 32))[0], []
    for blocks in (4, 24):
        settings, folder = make_settings(search="cells", block_rows=6000 // blocks), tmp_path / f"{blocks}.zarr"
        with ingested(views, settings) as (work, dataset):
            expected = GraphBuilder(work, dataset, settings).neighbours(None, 10)
            with uncached(work, folder) as stored, stored.scratch() as scratch:
                (segment,) = dataset.segments
                features = segment.features
                features[:] = [scratch.put(block.get()) for block in features]
                start = traffic.bytes_read
                found = GraphBuilder(stored, dataset, settings).neighbours(None, 10)
                parts = [slice(5, 45), slice(50, 53)]
                squared = neighbour_distances(stored, features, dataset.bounds, found.ids, parts, lambda _, each: each)
                read.append(traffic.bytes_read - start)
                ids, points, squared = whole(found.ids), whole(features), np.concatenate(squared, 1)
                np.testing.assert_array_equal(whole(found.squared), whole(expected.squared))
        np.testing.assert_array_equal(ids, whole(expected.ids))
        gaps = np.square(points[ids] - points[:, None])
        np.testing.assert_allclose(squared, [gaps[..., part].sum(2) for part in parts], rtol=1e-4)
        assert "neighbours" in zarr.open_array(folder / found.ids[1].path, mode="r").attrs["holds"]
    assert read[1] < 1.5 * read[0], read
