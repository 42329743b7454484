import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import dist_smmcl
from dist_smmcl import SMMCL, InputError
from dist_smmcl.cli import main
from dist_smmcl.config.recipe import PriorRecipe
from dist_smmcl.io.guess_files import read_guesses
from dist_smmcl.learners.label_noise import LabelNoise
from dist_smmcl.learners.score_scale import similarity_scale
from tests.cases import blobs, seeded

SIZE = 400
(POINTS,), TRUTH = blobs(SIZE, 4, (12,), noise=0.8)
NAMES = np.array(["ant", "bee", "cat", "dog"], object)
IDS = np.array([f"row{number}" for number in range(SIZE)], object)
RNG = np.random.default_rng(0)
RANDOM = RNG.integers(4, size=SIZE)
NOISY = np.where(RNG.random(SIZE) < 0.4, RNG.integers(4, size=SIZE), TRUTH)
LOGITS = 1.5 * np.eye(4)[TRUTH] + RNG.normal(size=(SIZE, 4))
JOB = "--store s.zarr --out out.csv --quiet"


def run(line):
    return main(line.split())


def written_accuracy():
    labels = pd.read_csv("out.csv", index_col="id").label
    return (labels == pd.Series(NAMES[TRUTH], IDS)[labels.index]).mean()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(POINTS, pd.Index(IDS, name="id")).add_prefix("x").to_csv("rows.csv")
    pd.DataFrame({"id": IDS, "label": NAMES[NOISY]})[::-1].to_csv("noisy.csv", index=False)


@pytest.mark.parametrize(
    ("kind", "scores"), [("logits", LOGITS), ("probabilities", softmax(LOGITS, 1)), ("similarities", LOGITS / 30 + 0.2)]
)
def test_scores_of_each_kind_label_rows_without_seeds(kind, scores):
    guesses = pd.DataFrame(scores, columns=NAMES).iloc[:, ::-1].mask(np.tile(np.arange(SIZE)[:, None] < 100, 4))
    model = SMMCL(block_rows=150).fit(POINTS, None, guesses=guesses)
    assert f"guesses: {kind} of 4 classes for 300 rows" in model.description_
    assert (LOGITS.argmax(1) == TRUTH).mean() < 0.8 < 0.95 < (model.transduction_ == NAMES[TRUTH]).mean()
    assert model.to_frame().guess.tolist()[100:] == NAMES[LOGITS.argmax(1)].tolist()[100:]
    assert (model.predict(POINTS) == NAMES[TRUTH]).mean() > 0.95


@pytest.mark.parametrize("seeds", [0, 8])
def test_weak_views_leave_good_guesses_standing(seeds):
    (points,), truth = blobs(3000, 6, (20,), noise=3)
    rng = np.random.default_rng(0)
    guesses = np.where(rng.random(3000) < 0.1, rng.integers(6, size=3000), truth)
    model = SMMCL(block_rows=1000).fit(points, seeded(truth, seeds) if seeds else None, guesses=guesses)
    accuracy = (model.transduction_ == truth).mean()
    assert (SMMCL().fit(points, seeded(truth, 10)).transduction_ == truth).mean() < 0.6
    assert accuracy > (guesses == truth).mean() - 0.005 > 0.9
    assert model.confidence_.mean() == pytest.approx(accuracy, abs=0.15 if seeds else 0.1)  # 48 seeds are few to go by
    assert not seeds or model.estimate_.accuracy.value > 0.8


def test_scattered_mistakes_are_told_from_the_learners_own_doubt():
    rng = np.random.default_rng(0)
    scores = 2 * rng.normal(size=(20_000, 5))
    truth = (1.5 * scores + rng.gumbel(size=scores.shape)).argmax(1)
    for share in 0.0, 0.3:
        guesses = np.where(rng.random(len(truth)) < share, rng.integers(5, size=len(truth)), truth)
        noise = LabelNoise.fit(scores, guesses, 0.1, 20)
        assert noise.wrong == pytest.approx((guesses != truth).mean(), abs=0.02)
        assert noise.factor == pytest.approx(1.5, abs=0.1)
        posterior = noise.posterior(scores, guesses)
        assert posterior.max(1).mean() == pytest.approx((posterior.argmax(1) == truth).mean(), abs=0.02)


def test_random_guesses_are_ignored_beside_seeds():
    y = seeded(TRUTH, 12)
    beside = SMMCL().fit(POINTS, y, guesses=RANDOM)
    np.testing.assert_array_equal(beside.transduction_, SMMCL().fit(POINTS, y).transduction_)
    assert "ignored" in repr(beside.result_)


def test_a_stated_confidence_decides_between_guesses():
    wrong = np.arange(SIZE) < 0.6 * SIZE
    guesses = pd.DataFrame({"label": (TRUTH + wrong) % 4, "confidence": np.where(wrong, 0.26, 0.99)})
    assert (SMMCL().fit(POINTS, None, guesses=guesses).transduction_ == TRUTH).mean() > 0.9


def test_audit_rows_that_judge_the_sources_do_not_score_the_run():
    audit = np.arange(SIZE) < 90
    sources = {"shifted": (TRUTH + 1) % 4, "noisy": NOISY}
    model = SMMCL().fit(POINTS, np.where(audit, TRUTH, -1), audit=audit, guesses=sources)
    assert [source.trust > 0 for source in model.run_.priors] == [False, True]
    assert model.estimate_.rows == model.to_frame().audit.sum() == 60
    assert (model.transduction_ == TRUTH).mean() > 0.95


@pytest.mark.parametrize(("sizes", "offset"), [([100, 100, 100], 2.0), ([260, 20, 20], 0.0)])
def test_similarities_are_evened_out_only_if_neighbours_bear_that_out(sizes, offset):
    truth, rng = np.repeat(np.arange(3), sizes), np.random.default_rng(0)
    scores = (3 * np.eye(3)[truth] + rng.normal(size=(300, 3)) + [offset, 0, 0]) / 20
    pairs = np.stack([np.arange(299), np.arange(1, 300)])
    chosen, *fixed = (
        (similarity_scale(scores, pairs, recipe)(scores).argmax(1) == truth).mean()
        for recipe in (PriorRecipe(), PriorRecipe(evenness=(0.0,)), PriorRecipe(evenness=(0.9,)))
    )
    assert chosen >= max(fixed) > min(fixed)


def test_noisy_labels_are_cleaned_and_the_overruled_ones_listed(folder, capsys):
    assert run("check --view rows.csv --guesses noisy.csv") == 0
    assert "noisy.csv: 400 guessed labels of 4 classes" in capsys.readouterr().out
    assert run(f"label --view rows.csv --guesses noisy.csv {JOB}") == 0
    out = pd.read_csv("out.csv")
    assert written_accuracy() > 0.97
    assert out.guess.tolist() == NAMES[NOISY].tolist()
    assert out.overruled.tolist() == (out.guess != out.label).tolist()
    assert run("diff --store s.zarr --out changed.csv") == 0
    assert f"{out.overruled.sum()} of 400 guesses were overruled" in capsys.readouterr().out
    assert set(pd.read_csv("changed.csv").id) == set(out.id[out.overruled])
    assert run(f"label --view rows.csv --guesses noisy.csv {JOB}") == 0
    summary = capsys.readouterr().out
    assert "Nothing is new" in summary
    assert "No labelled row has checked" in summary
    assert run("report --store s.zarr --out report.html") == 0


def test_the_store_keeps_guesses_and_takes_more_with_appended_rows(folder):
    rows, scores = pd.read_csv("rows.csv"), pd.DataFrame(LOGITS, columns=NAMES).assign(id=IDS)
    for name, part in ("old", slice(300)), ("new", slice(300, None)):
        rows[part].to_csv(f"{name}.csv", index=False)
        scores[part].to_parquet(f"{name}.parquet", index=False)
    assert run(f"label --view old.csv --guesses model=old.parquet {JOB}") == 0
    assert run(f"label --append --view new.csv --guesses model=new.parquet {JOB}") == 0
    pd.DataFrame({"id": IDS[:1], "label": NAMES[TRUTH[:1]]}).to_csv("seeds.csv", index=False)
    assert run(f"label --labels seeds.csv {JOB} --keep-runs 1") == 0
    assert pd.read_csv("out.csv").guess.tolist() == NAMES[LOGITS.argmax(1)].tolist()
    assert written_accuracy() > 0.95
    assert dist_smmcl.open_run("s.zarr").diff("guesses").changed == pd.read_csv("out.csv").overruled.sum()


def test_guesses_for_rows_that_are_removed_are_passed_over(folder):
    pd.DataFrame(LOGITS, pd.Index(IDS, name="id"), NAMES).to_csv("scores.csv")
    pd.DataFrame({"id": IDS[:50]}).to_csv("gone.csv", index=False)
    assert run(f"label --view rows.csv --remove gone.csv --guesses scores.csv --guesses noisy.csv {JOB}") == 0
    assert len(pd.read_csv("out.csv")) == 350
    assert written_accuracy() > 0.97


def test_a_spreadsheets_empty_rows_are_passed_over(tmp_path):
    (tmp_path / "labels.csv").write_text("id,label\n2,bee\n,\n0,ant\n,\n")
    (tmp_path / "scores.csv").write_text("id,ant,bee\n2,0.25,0.75\n,,\n0,1,0\n,,\n")
    labels, scores = read_guesses([f"{tmp_path}/labels.csv", f"{tmp_path}/scores.csv"], 3, None)
    assert labels.codes.tolist() == [0, -1, 1]
    assert scores.rows[scores.present].tolist() == [2, 0]
    assert scores.read(0, 4)[scores.present].tolist() == [[0.25, 0.75], [1, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,label\nrow1,ant\n,\n,bee\n", "line 4: the id is empty"),
        ("id,label\nrow1,ant\nnobody,bee\n", "line 3"),
        ("id,label\nrow1,ant\nrow1,bee\n", "row1"),
        ("id,label,confidence\nrow1,ant,90\nrow2,bee,80\n", "from 0 to 1"),
        ("id,ant,bee\nrow1,0.5,\n", "missing or infinite"),
        ("id,ant\nrow1,0.5\nrow2,0.7\n", "fractions"),
        ("label\nant\nbee\n", "no ids"),
        ("id,label\nrow1,\n", "no row has a guess"),
        ("id,label\nrow1,ant\nrow2,ant\n", "only one class"),
    ],
)
def test_a_bad_file_is_refused(folder, tmp_path, capsys, content, message):
    (tmp_path / "bad.csv").write_text(content)
    assert run(f"label --view rows.csv --guesses bad.csv {JOB}") == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("guesses", "message"),
    [(NOISY[:5], "has shape"), ([NOISY, NOISY], "as a dict"), (NAMES[NOISY], "no class in common")],
)
def test_bad_guesses_in_memory_are_refused(guesses, message):
    with pytest.raises(InputError, match=message):
        SMMCL().fit(POINTS, seeded(TRUTH, 2), guesses=guesses)


def test_a_frame_of_guesses_is_matched_by_its_index():
    guesses = pd.Series(NOISY, IDS)[::-2]
    model = SMMCL().fit(pd.DataFrame(POINTS, IDS), None, guesses=guesses)
    assert (model.transduction_ == TRUTH).mean() > 0.95


def test_the_first_batch_needs_only_views_and_skipped_rows_wait(folder):
    assert run("suggest --view rows.csv --store s.zarr --count 60 --out first.csv --quiet") == 0
    batch = pd.read_csv("first.csv")
    truth = pd.Series(NAMES[TRUTH], IDS)[batch.id].to_numpy()
    assert set(truth[:6]) == set(NAMES)
    assert dist_smmcl.suggest(60, views="rows.csv", quiet=True).id.tolist() == batch.id.tolist()
    batch.assign(label=np.where(np.arange(60) < 10, truth, None)).to_csv("first.csv", index=False)
    assert run(f"label --view rows.csv --labels first.csv {JOB}") == 0
    result = dist_smmcl.open_run("s.zarr")
    second = result.suggest(300).id.tolist()
    assert not set(second) & set(batch.id)
    assert result.suggest(300).id.tolist() == second
    assert set(result.suggest(390).id[-50:]) == set(batch.id[10:])
    assert run("suggest --view rows.csv --store s.zarr --out again.csv") == 2
