import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

from dist_smmcl import GSL, SMMCL, Features
from dist_smmcl.cluster.engine import Engine
from dist_smmcl.config.settings import make_settings
from dist_smmcl.encoders.tables import TableEncoder
from dist_smmcl.errors import InputError
from dist_smmcl.io import as_collection, open_collection
from dist_smmcl.io.cells import cells_of
from dist_smmcl.jobs.label import plan_job
from dist_smmcl.learners.priors import Priors
from dist_smmcl.learners.score_scale import ScoreScale
from dist_smmcl.store import Store
from dist_smmcl.store.pruning import prune

LABEL = "label --labels seeds.csv --store s.zarr --out out.csv"


def shop(size=400, start=0):
    """Return a table in which the colour tells one class from the others, and the price tells those apart."""
    rng, truth = np.random.default_rng(start), np.arange(size) % 3
    frame = pd.DataFrame(
        {
            "price": np.round(1000 + 600 * (truth == 2) + rng.normal(0, 60, size), 2),
            "colour": np.where(truth == 0, "red", "navy blue"),
            "weight": np.where(rng.random(size) < 0.1, np.nan, np.round(truth + rng.normal(0, 0.3, size), 3)),
        },
        pd.Index([f"r{row}" for row in range(start, start + size)], name="id"),
    )
    return frame, truth


def few(truth):
    return np.where(np.arange(len(truth)) < 15, truth, -1)


def write_shop():
    frame, truth = shop()
    frame.to_csv("shop.csv")
    pd.Series(truth, frame.index, name="label")[:15].to_csv("seeds.csv")
    return frame, truth


def features(model):
    return model.run_.dataset.inputs[0].encodings[0].reader().read(0, 10**6)


def test_the_features_are_those_of_the_plain_formulas():
    frame, truth = shop()
    frame.iloc[20] = None
    model = SMMCL().fit(frame, few(truth))
    numbers = frame[["price", "weight"]].fillna(frame[["price", "weight"]].median())
    scores = np.arcsinh((numbers - numbers.mean()) / numbers.std(ddof=0))
    expected = np.hstack([scores, pd.get_dummies(frame.colour.fillna(""))]).astype(float)
    expected[20] = np.nan
    assert_allclose(features(model), expected, atol=1e-5)
    assert (model.transduction_ == truth).mean() > 0.95
    assert "    categories: 'colour'" in model.description_


def test_the_order_of_rows_and_a_cluster_change_nothing():
    frame, truth = shop()
    model = SMMCL().fit(frame, few(truth))
    with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None, n_workers=1):
        other = SMMCL().fit(frame[::-1], few(truth)[::-1])
    assert_array_equal(features(other)[::-1], features(model))
    assert_array_equal(other.transduction_[::-1], model.transduction_)


@pytest.mark.parametrize("form", ["csv", "parquet", "jsonl", "frame"])
def test_each_column_is_taken_for_its_kind(form):
    rows = np.arange(60)
    frame = pd.DataFrame(
        {
            "size": np.where(rows % 7, rows / 2, np.nan),
            "sold": rows % 2 == 0,
            "day": pd.date_range("2026-01-01", periods=60).strftime("%Y-%m-%d"),
            "town": np.array(["New York", "Oslo", None])[rows % 3],
            "note": [f"it broke after {row} days" for row in rows],
            "order": [f"A-{row}" for row in rows],
            "spare": None,
        }
    )
    frame.to_csv("t.csv", index=False)
    frame.assign(day=pd.to_datetime(frame.day)).to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    cells = cells_of((as_collection(frame) if form == "frame" else open_collection([f"t.{form}"])).views[0])
    assert list(cells.kinds.values()) == ["number", "number", "date", "category", "text", "name", "empty"]
    converted = cells.converted(cells.kinds).to_pandas()
    assert_array_equal(converted[["size", "sold"]], frame[["size", "sold"]].astype(float))
    assert_allclose(converted.day, 1767225600 + 86400 * rows, rtol=1e-12)


def test_dates_tell_weekends_from_weekdays():
    days = pd.date_range("2026-01-01", periods=350)
    weekend = (days.day_of_week >= 5).astype(int)
    model = SMMCL().fit(pd.DataFrame({"day": days}), np.where(np.arange(350) % 5 == 0, weekend, -1))
    assert (model.transduction_ == weekend).mean() > 0.9


def test_a_kind_can_be_told():
    frame = pd.DataFrame({"zip": [1000, 2000, 1000, 3000], "rooms": ["1", "2", "4+", "1"]})
    frame.to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=r"line 4, column 'rooms': '4\+'.*#rooms:category"):
        open_collection(["t.csv"])
    told = open_collection(["t.csv#*:category,zip:number"])
    assert cells_of(open_collection(told.files).views[0]).kinds == {"zip": "number", "rooms": "category"}
    assert cells_of(as_collection(Features(frame[["zip"]], {"zip": "category"})).views[0]).kinds == {"zip": "category"}
    with pytest.raises(InputError, match="no kind of column"):
        as_collection(Features(frame, {"zip": "postcode"}))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_only_a_gap_sends_numbers_to_the_encoder(form):
    for name, last in ("whole", [np.nan, np.nan]), ("gap", [np.nan, 5]):
        getattr(pd.DataFrame([[1.5, 2], last, [3, 4]], columns=["a", "b"]), f"to_{form}")(f"{name}.{form}", index=False)
    assert cells_of(open_collection([f"whole.{form}"]).views[0]) is None
    assert cells_of(open_collection([f"gap.{form}"]).views[0]).kinds == {"a": "number", "b": "number"}


def test_the_encoders_libraries_are_imported_only_when_needed():
    code = "import sys, dist_smmcl.jobs.request; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"dask_ml", "onnxruntime", "tokenizers", "huggingface_hub", "PIL", "torch", "pandas"} & set(loaded)


def test_a_category_that_spells_out_the_classes_is_refused():
    frame, truth = shop()
    with pytest.raises(InputError, match="'target' gives the class"):
        SMMCL().fit(frame.assign(target=np.array(["x", "y", "z"])[truth]), few(truth))


def test_new_rows_are_read_by_the_stored_kinds():
    frame, truth = shop()
    model, (new, expected) = SMMCL().fit(frame, few(truth)), shop(30, 400)
    assert (model.predict(new) == expected).mean() > 0.9
    assert_allclose(
        model.predict_proba(new[["weight", "colour", "price"]][:1]), model.predict_proba(new)[:1], atol=1e-5
    )
    assert model.predict(pd.DataFrame({"price": [1600], "colour": ["unheard of"], "weight": [None]})) == [2]
    with pytest.raises(InputError, match="column 'price': 'dear'"):
        model.predict(new.assign(price="dear"))
    with pytest.raises(InputError, match="lacks 'colour'"):
        model.predict(new.drop(columns="colour"))

    coded = SMMCL().fit(frame.assign(colour=np.where(truth == 0, "007", "n")), few(truth))
    numbers = pd.DataFrame({"price": [1000.0], "colour": [7], "weight": [0.5]})
    assert_allclose(coded.predict_proba(numbers), coded.predict_proba(numbers.assign(colour="007", weight="0.5")))


def test_a_model_of_numbers_refuses_raw_cells():
    frame, truth = shop()
    with pytest.raises(InputError, match="has gaps"):
        SMMCL().fit(frame[["price", "weight"]].fillna(0), few(truth)).predict(frame[["price", "weight"]])
    with pytest.raises(InputError, match="has gaps"):
        GSL().fit(frame[["price", "weight"]].fillna(0), truth).predict(frame[["price", "weight"]])


def test_the_plan_counts_the_table_and_the_guesses_that_the_driver_holds():
    def driver_bytes(rows, sources=0):
        return plan_job(as_collection(rows), 10, make_settings(), Engine(memory=2**36), sources=sources).driver_bytes

    numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 30))).add_prefix("x")
    raw = numbers.mask(numbers > 2)
    per_row = driver_bytes(raw) - driver_bytes(raw[:10_000]) - driver_bytes(numbers) + driver_bytes(numbers[:10_000])
    assert 3 * 8 * 30 <= per_row / 10_000 < 4 * 8 * 30
    kept = Priors.of_scores("", list("abcdefghij"), lambda a, b: numbers.to_numpy()[a:b, :10], 20_000, ScoreScale(1.0))
    size = sum(each.get().nbytes for each in (kept.guesses, kept.top, kept.probabilities))
    assert size <= driver_bytes(numbers, 2) - driver_bytes(numbers, 1) < 2 * size


def test_gsl_encodes_both_domains_as_the_source_suggests():
    (source, labels), (target, truth) = shop(), shop(300, start=1000)
    target = target.assign(price=1.2 * target.price, colour=target.colour.mask(np.arange(300) < 6, "green")).iloc[
        :, ::-1
    ]
    model = GSL().fit(source, labels, X_target=target)
    assert (model.transduction_ == truth).mean() > 0.95
    assert_array_equal(model.predict(target[7:8]), model.transduction_[7:8])
    assert_array_equal(model.predict(target), model.transduction_)
    assert model.adaptation_.inputs[0].encodings[0].encoder.categories == {"colour": ["navy blue", "red"]}
    numbers = ["price", "weight"]
    complete = source[numbers].fillna(source[numbers].mean())
    assert (GSL().fit(complete, labels, X_target=target[numbers]).transduction_ == truth).mean() > 0.85


def test_raw_files_are_adapted_once_and_predicted_by_the_stored_encoders(run, encoded):
    (source, labels), (target, truth) = shop(), shop(300, start=1000)
    source.assign(label=labels).to_csv("old.csv")
    target.to_parquet("new.parquet")
    job = "--source old.csv --source-labels old.csv --view new.parquet --out out.csv"
    run(f"adapt {job} --store s.zarr")
    prune(Store("s.zarr"), 1)
    assert "Nothing is new" in run(f"adapt {job} --store s.zarr")
    assert encoded == {"table": 700}
    run("predict --store s.zarr --view new.parquet --out predicted.csv")
    assert_array_equal(pd.read_csv("predicted.csv").label, pd.read_csv("out.csv").label)
    run(f"label {job}")
    for file in "out.csv", "predicted.csv":
        assert (pd.read_csv(file).label == truth).mean() > 0.95


def test_only_rows_that_changed_are_encoded_again(run, encoded):
    frame, truth = write_shop()
    assert "categories: 'colour'" in run("check --view shop.csv --labels seeds.csv")
    run(f"{LABEL} --view shop.csv")
    assert "Nothing is new" in run(f"{LABEL} --view shop.csv")
    assert encoded == {"table": 400}

    new, more = shop(21, 400)
    new.to_parquet("new.parquet")
    run(f"{LABEL} --view new.parquet --append")
    assert "Nothing is new" in run(f"{LABEL} --view new.parquet --append")
    assert encoded == {"table": 421}

    frame.loc["r100", ["price", "colour", "weight"]] = 1601.0, "navy blue", 2.0
    frame[99:102].to_csv("changed.csv")
    pd.Series(["r50"], name="id").to_csv("gone.csv", index=False)
    run(f"{LABEL} --view changed.csv --upsert --remove gone.csv")
    assert encoded == {"table": 422}
    labels = pd.read_csv("out.csv", index_col="id").label
    assert labels["r100"] == 2 and (labels[new.index] == more).mean() > 0.9

    prune(Store("s.zarr"), 1)
    pd.concat([frame.drop("r60"), new, shop(3, 500)[0]])[::-1].drop("r50").to_csv("shop.csv")
    run(f"{LABEL} --view shop.csv")
    assert encoded == {"table": 425}
    run("predict --store s.zarr --view changed.csv --out predicted.csv")
    assert pd.read_csv("predicted.csv").label.tolist() == [truth[99], 2, truth[101]]


def test_other_rows_get_encoders_of_their_own(run):
    frame, truth = write_shop()
    run(f"{LABEL} --view shop.csv")
    frame.assign(price=frame.price + 1e4, colour=frame.colour.str.upper()).to_csv("shop.csv")
    run(f"{LABEL} --view shop.csv --force")
    run("predict --store s.zarr --view shop.csv --out predicted.csv")
    assert (pd.read_csv("predicted.csv").label == truth).mean() > 0.95


def test_drift_rebuilds_from_the_raw_files(run, encoded):
    write_shop()
    run(f"{LABEL} --view shop.csv")
    new = shop(200, 400)[0]
    new.assign(price=new.price * 30).to_csv("new.csv")
    assert "rebuilt" in run(f"{LABEL} --view new.csv --append")
    assert encoded == {"table": 600} and len(pd.read_csv("out.csv")) == 600


def test_an_interrupted_job_keeps_its_finished_pieces(monkeypatch, encoded):
    frame, truth = shop()
    encode = TableEncoder.encode

    def interrupted(self, cells):
        if encoded["table"] >= 100:
            raise RuntimeError("interrupted")
        return encode(self, cells)

    monkeypatch.setattr(TableEncoder, "fewest_rows", 20)
    with monkeypatch.context() as patch:
        patch.setattr(TableEncoder, "encode", interrupted)
        with pytest.raises(RuntimeError, match="interrupted"):
            SMMCL(store="s.zarr").fit(frame, few(truth))
    resumed = SMMCL(store="s.zarr").fit(frame, few(truth))
    assert encoded == {"table": 400}
    assert_array_equal(features(resumed), features(SMMCL().fit(frame, few(truth))))
