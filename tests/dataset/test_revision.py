"""Revised data sets and mended neighbour lists, against the rows themselves and an exact search."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

from dist_smmcl.cluster.engine import open_engine
from dist_smmcl.config.settings import make_settings
from dist_smmcl.dataset.census import census_of
from dist_smmcl.dataset.ingest import ingest, reduce_whole
from dist_smmcl.dataset.update import catch_up
from dist_smmcl.graph import build
from dist_smmcl.io import Collection, as_collection
from dist_smmcl.jobs.label import plan_job
from dist_smmcl.jobs.workspace import open_workspace
from tests.cases import blobs, whole

(POINTS, _), _ = blobs(700)
POINTS[[5, 650]] = np.nan
SETTINGS = make_settings(block_rows=150)


def collection(ids, rows):
    return Collection(as_collection([POINTS[rows]]).views, len(ids), pa.array(map(str, ids), pa.large_string()))


@pytest.fixture
def work(tmp_path):
    with open_engine() as engine:
        plan = plan_job(collection(range(600), np.arange(600)), 2, SETTINGS, engine)
        with open_workspace(engine, plan, tmp_path / "s.zarr") as work:
            yield work


def assert_sound(dataset, found, present):
    ids, squared, features = whole(found.ids), whole(found.squared), whole(dataset.features)
    true = cdist(features, features, "sqeuclidean")
    true[:, ~present] = np.inf
    np.fill_diagonal(true, np.inf)
    assert (ids[~present] < 0).all()
    assert ((ids[present] >= 0).sum(1) >= 9).all()
    assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in ids)
    np.testing.assert_array_equal(squared, np.sort(squared, 1))
    np.testing.assert_allclose(squared[ids >= 0], np.take_along_axis(true, ids, 1)[ids >= 0], atol=1e-4)
    assert (squared[present, :5] <= np.sort(true[present], 1)[:, 4:5] + 1e-4).mean() > 0.99


def test_changes_of_every_kind_are_mended_without_a_new_search(work, monkeypatch):
    rng, ids = np.random.default_rng(0), np.arange(600)
    content = np.arange(700)
    monkeypatch.delattr(build, "build_index")
    dataset = ingest(work, collection(ids, ids), SETTINGS)
    build.GraphBuilder(work, dataset, SETTINGS).neighbours(None, 12)
    monkeypatch.delattr(build, "find_neighbours")
    for step in range(3):
        first_block = ids[dataset.rows()[: dataset.bounds[1]]]
        gone = first_block if step == 2 else rng.choice(ids, 10, replace=False)
        ids = rng.permutation(np.append(np.setdiff1d(ids, gone), 600 + 10 * step + np.arange(10)))
        content[ids[:5]] = 648 + 5 * step + np.arange(5)
        rows = collection(ids, content[ids])
        dataset = catch_up(work, [dataset], rows, SETTINGS)
        assert dataset.ids().to_pylist() == list(map(str, ids))
        reduced, present = reduce_whole(rows.views[0], dataset.reductions[0], len(ids))
        expected = dataset.joining.apply([reduced], present[:, None])
        np.testing.assert_allclose(whole(dataset.features)[dataset.positions()], expected, atol=1e-5)
        if step == 2:  # with a whole block gone, a full search is due
            monkeypatch.undo()
        assert_sound(dataset, build.GraphBuilder(work, dataset, SETTINGS).neighbours(None, 12), present[dataset.rows()])


def test_a_copy_joins_the_search_when_its_original_is_removed(work, monkeypatch):
    def originals_only(builder, view):
        census = census_of(builder.work, builder.dataset, 0)
        return census.copies.left_out(census.featured)

    monkeypatch.setattr(build.GraphBuilder, "_present", originals_only)
    ids, content = np.arange(600), np.r_[:570, 10:40]
    dataset = ingest(work, collection(ids, content), SETTINGS)
    build.GraphBuilder(work, dataset, SETTINGS).neighbours(None, 12)
    monkeypatch.delattr(build, "find_neighbours")
    ids = np.r_[:10, 30:600]
    builder = build.GraphBuilder(work, catch_up(work, [dataset], collection(ids, content[ids]), SETTINGS), SETTINGS)
    assert_sound(builder.dataset, builder.neighbours(None, 12), originals_only(builder, None))
