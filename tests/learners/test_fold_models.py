import numpy as np
import pytest
from sklearn.datasets import make_circles

from dist_smmcl import SMMCL, Recipe
from dist_smmcl.learners.ensemble import Ensemble
from dist_smmcl.learners.fold_models import FoldModels
from dist_smmcl.learners.imitation import LinearModel, with_stand_ins
from dist_smmcl.learners.protocol import TrainingLabels
from dist_smmcl.store import ArrayWriter
from tests.cases import blobs, posed, seeded

RECIPE = Recipe().with_values({"curriculum.stand_in_rows": 0})
POINTS, RINGS = make_circles(600, noise=0.1, factor=0.3, random_state=0)


@pytest.mark.parametrize(("views", "truth", "linear"), [(*blobs(), True), ([POINTS], RINGS, False)])
def test_a_linear_map_stands_in_only_where_it_labels_as_well(views, truth, linear):
    with posed(views, seeded(truth, 30), recipe=RECIPE) as (work, problem):
        models = FoldModels(Ensemble(work, problem, ArrayWriter())).stand_in(["ridge"])
    assert isinstance(models.by_name["ridge"], LinearModel) == linear
    labels = np.concatenate(
        [scores[0].argmax(1) for block in range(len(models.bounds) - 1) for _, scores, _ in models.score(block)]
    )
    assert (labels == truth[problem.dataset.rows()]).mean() > 0.9


@pytest.mark.parametrize(("views", "truth", "linear"), [(*blobs(), True), ([POINTS], RINGS, False)])
def test_without_withheld_seeds_a_stand_in_must_agree_with_its_model(views, truth, linear):
    with posed(views, seeded(truth, 15), recipe=RECIPE.with_values({"curriculum.stand_in_seeds": 0})) as (
        work,
        problem,
    ):
        ensemble, writer = Ensemble(work, problem, ArrayWriter()), ArrayWriter()
        (models,) = ensemble.fit([TrainingLabels.of_seeds(problem.seeds)], ensemble.geometry(None, writer), writer)
        assert isinstance(with_stand_ins(ensemble, models).by_name["ridge"], LinearModel) == linear


def test_a_job_that_resumes_after_the_cross_validation_gives_the_same_labels(tmp_path):
    views, truth = blobs(noise=2.5)
    y, store = seeded(truth, 30), tmp_path / "s.zarr"
    first = SMMCL(recipe=RECIPE, store=store).fit(views, y).label_distributions_
    for pattern in ("runs/*", "commits/round/*", "commits/result/*"):
        for path in store.glob(pattern):
            path.unlink()
    np.testing.assert_array_equal(SMMCL(recipe=RECIPE, store=store).fit(views, y).label_distributions_, first)
