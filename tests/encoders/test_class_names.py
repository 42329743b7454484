"""These tests download the real model."""

from pathlib import Path

import pandas as pd
import pytest

from dist_smmcl import SMMCL, InputError
from dist_smmcl.io.class_names import read_class_names
from tests.encoders.test_text import TEXTS

JOB = "--classes names.txt --store s.zarr --out out.csv"


def test_names_alone_label_text_and_appended_rows(run):
    TEXTS.note[:-6].to_csv("notes.csv", index_label="id")
    TEXTS.note[-6:].to_csv("more.csv", index_label="id")
    Path("names.txt").write_text("vehicles: cars and other road vehicles\n\nanimals\n")
    assert "names.txt: 2 classes" in run(f"label --view notes.csv {JOB}")
    run(f"label --append --view more.csv {JOB}")
    out = pd.read_csv("out.csv", index_col="id")
    assert out.guess.notna().all()
    assert (out.label == TEXTS.label).mean() > 0.95
    run("suggest --view notes.csv --count 4 --out first.csv")
    assert len(pd.read_csv("first.csv")) == 4


def test_names_give_the_same_labels_on_a_worker_process(run):
    TEXTS.note.to_csv("notes.csv", index_label="id")
    Path("names.txt").write_text("vehicles\nanimals\n")
    run(f"label --view notes.csv {JOB} --block-rows 40 --workers 1")
    run("label --view notes.csv --classes names.txt --block-rows 40 --out expected.csv")
    assert Path("out.csv").read_bytes() == Path("expected.csv").read_bytes()


def test_a_description_follows_a_colon_and_any_space():
    Path("names.txt").write_text("a:\u00a0an ant\nb:\n\nc:d\ne: f\tg: h\n", "utf-8")
    names = read_class_names(["names.txt"])
    assert dict(zip(names.classes, names.texts, strict=True)) == {"a": "an ant", "b": "b", "c:d": "c:d", "e: f": "g: h"}


def test_the_estimator_takes_descriptions_by_class():
    model = SMMCL().fit(TEXTS[["note"]], None, class_names={7: "vehicles", 3: "animals"})
    assert (model.transduction_ == TEXTS.label.map({"vehicles": 7, "animals": 3})).mean() > 0.95


@pytest.mark.parametrize(
    ("names", "message"), [("ab", "list of names"), (["a"], "at least two"), (["a", "b", "a"], "'a' 2 times")]
)
def test_bad_names_are_refused(names, message):
    with pytest.raises(InputError, match=message):
        SMMCL().fit(TEXTS[["note"]], None, class_names=names)


def test_names_need_a_text_model(run):
    TEXTS.note.to_csv("notes.csv", index_label="id")
    Path("names.csv").write_text("label,description\na,animals\nv,vehicles\n")
    assert "--text-model none" in run("label --view notes.csv --classes names.csv --text-model none --out o.csv", 2)
