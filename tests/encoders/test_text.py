"""These tests download the real model."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import hf_hub_download
from numpy.testing import assert_allclose, assert_array_equal

from dist_smmcl import SMMCL, Recipe
from dist_smmcl.cluster.engine import open_engine
from dist_smmcl.config.settings import make_settings
from dist_smmcl.encoders import sentences
from dist_smmcl.jobs.class_names import class_name_scores
from dist_smmcl.jobs.label import plan_job
from dist_smmcl.jobs.workspace import open_workspace
from dist_smmcl.runs.record import Run
from dist_smmcl.store import ArrayWriter, Store

RECIPE = Recipe().encoders
THINGS = {
    "animals": ["dog", "cat", "horse", "rabbit", "sheep", "goat"],
    "vehicles": ["car", "truck", "bus", "van", "motorbike", "tractor"],
}
FORMS = ["a {}", "my old {}", "the {} is here", "what a fine {}", "we saw a {} today", "is that your {}?"]
TEXTS = pd.DataFrame(
    [(form.format(thing), label) for label, things in THINGS.items() for thing, form in product(things, FORMS)],
    columns=["note", "label"],
).rename(index="t{}".format)
LABEL = "label --labels seeds.csv --store s.zarr --out out.csv"


@pytest.fixture(autouse=True)
def _files(_in_a_new_folder):
    TEXTS.note.to_csv("notes.csv", index_label="id")
    TEXTS.label[::7].to_csv("seeds.csv", index_label="id")


def test_embeddings_are_the_mean_of_the_models_tokens_whatever_the_batch():
    encoder = sentences.sentence_encoder(RECIPE.text_model, {}, RECIPE)
    texts = ["This is an example sentence", "Each sentence is converted", "", "word " * 5000, *TEXTS.note]
    embeddings = encoder.embed(texts)
    tokenizer, session = sentences._load(encoder.model)
    padded = tokenizer.encode_batch(texts[:2])
    ids, mask = (np.array([getattr(each, name) for each in padded]) for name in ("ids", "attention_mask"))
    states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
    sums = (states * mask[:, :, None]).sum(1)
    assert_allclose(embeddings[:2], sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-5)
    assert np.isnan(embeddings[2]).all() and np.isfinite(embeddings[3]).all()
    assert_array_equal(np.vstack([encoder.embed([text]) for text in texts[4:14]]), embeddings[4:14])


def test_text_is_labelled_and_its_embeddings_are_kept(run, encoded):
    assert "text: 'note'" in run(f"{LABEL} --view notes.csv")
    assert (pd.read_csv("out.csv", index_col="id").label == TEXTS.label).mean() > 0.9
    run(f"{LABEL} --view notes.csv")
    assert encoded == {"sentences": 72, "words": 72}
    Path("new.csv").write_text("id,note\nn1,a puppy\nn2,a lorry\n")
    assert "encoded with --text-model Xenova" in run(f"{LABEL} --view new.csv --append --text-model none", 2)
    run("predict --store s.zarr --view new.csv --out predicted.csv")
    assert pd.read_csv("predicted.csv").label.tolist() == ["animals", "vehicles"]


def test_class_names_are_compared_with_the_rows_as_they_are_now(run, monkeypatch):
    def cosines(*spans):
        dataset = Store("s.zarr").run(Run).dataset
        with (
            open_engine() as engine,
            open_workspace(engine, plan_job(dataset, 2, make_settings(), engine), None) as work,
        ):
            read = class_name_scores(work, dataset, list(THINGS), ArrayWriter())
            return np.concatenate([read(*span) for span in spans])

    run(f"{LABEL} --view notes.csv")
    whole = cosines((0, 72))
    assert (np.array(list(THINGS))[whole.argmax(1)] == TEXTS.label).mean() > 0.9
    Path("new.csv").write_text("id,note\nt71,a lorry\nn1,a puppy\nn2,\n")
    run(f"{LABEL} --view new.csv --upsert")
    monkeypatch.setattr("dist_smmcl.jobs.class_names._TASK_ROWS", 10)
    changed = cosines((0, 5), (5, 30), (30, 74))
    assert_allclose(changed[:71], whole[:71], atol=1e-6)
    assert changed[[71, 72]].argmax(1).tolist() == [1, 0] and np.isnan(changed[73]).all()


def test_a_source_of_text_guesses_the_targets_classes_and_no_text_is_embedded_twice(encoded):
    source, target = TEXTS[::2], TEXTS[1::2]
    model = SMMCL().fit(target[["note"]], None, X_source=source[["note"]], y_source=source.label)
    assert (model.transduction_ == target.label).mean() > 0.9
    assert encoded["sentences"] == 72


def test_words_alone_need_no_model(monkeypatch):
    monkeypatch.delattr(sentences.Model, "find")
    names = [
        f"{stem}{ending} {row}" for row in range(40) for stem, ending in (("python", row % 7), ("golang", row % 5))
    ]
    model = SMMCL(text_model="none").fit(pd.Series(names), [0, 1, 0, 1] + [-1] * 76)
    assert list(model.view_weights_) == ["view0.words"]
    assert model.predict(pd.Series(["pythonic", "golangs"])).tolist() == [0, 1]


def test_a_model_may_be_a_folder_and_must_not_change(run, monkeypatch):
    Path("model").mkdir()
    assert "it has no tokenizer.json" in run(f"{LABEL} --view notes.csv --text-model model", 2)
    shutil.copy(hf_hub_download(RECIPE.text_model, "tokenizer.json"), "model")
    Path("model/model.onnx").write_text("not a model")
    assert "cannot be used" in run(f"{LABEL} --view notes.csv --text-model model", 2)
    shutil.copy(hf_hub_download(RECIPE.text_model, "onnx/model.onnx"), "model")
    run(f"{LABEL} --view notes.csv --text-model model")
    monkeypatch.setattr(sentences, "_loaded", {})
    Path("model/tokenizer.json").write_text("{}")
    assert "has changed" in run("predict --store s.zarr --view notes.csv --out predicted.csv", 2)


def test_a_model_that_cannot_be_had_stops_the_job(run, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    message = run(f"{LABEL} --view notes.csv --text-model nobody/nothing", 2)
    assert "nobody/nothing cannot be used" in message and "`none`" in message
    assert not Path("out.csv").exists()
