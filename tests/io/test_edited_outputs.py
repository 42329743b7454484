"""What a person types into an output is read as a correction, and never overwritten unread."""

import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
import zarr

from dist_smmcl.errors import InputError
from dist_smmcl.io import open_collection, read_seeds
from dist_smmcl.io.output import write_table
from dist_smmcl.io.replacing import check_output

OUTPUT = pa.table(
    {
        "id": [0, 1, 2, 3, 4, 5],
        "label": ["01", "2", "3", "01", "2", None],
        "confidence": [1, 1, 1, 0.9, 0.8, 0],
        "status": ["seed"] * 3 + ["inferred"] * 2 + ["unreached"],
        "round": [0, 0, 0, 1, 1, None],
        "label_2": [None, None, None, "2", "01", None],
    }
)


def edited(row, **cells):
    write_table([OUTPUT], "out.csv")
    table = pd.read_csv("out.csv", dtype=str)
    table.loc[row, list(cells)] = list(cells.values())
    return table


@pytest.mark.parametrize("out", ["out.csv", "out.tsv", "out.parquet", "out.zarr"])
def test_an_unedited_output_is_replaced(out):
    write_table([OUTPUT], out)
    check_output(out, [])
    assert read_seeds([out], 6, None).rows.tolist() == [0, 1, 2]


def test_saving_sorting_and_filtering_are_no_edits():
    write_table([OUTPUT], "out.csv")
    pd.read_csv("out.csv").iloc[:0:-1].to_csv("out.csv", sep=";", decimal=",")
    Path("out.csv").write_text(Path("out.csv").read_text().replace(",0;", ";"))
    check_output("out.csv", [])
    assert read_seeds(["out.csv"], 6, None).rows.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("row", "cells"), [(3, {"label": "3"}), (3, {"status": "seed"}), (5, {"label": "2"}), (0, {"label": "new"})]
)
def test_an_edit_is_a_seed_and_is_kept_until_it_has_been_read(row, cells):
    table = edited(row, **cells)
    table.to_csv("out.csv", index=False)
    table.to_csv("copy.csv", index=False)
    with pytest.raises(InputError, match=f"edited: 1 typed.*line {row + 2}"):
        check_output("out.csv", [])
    check_output("out.csv", ["copy.csv"])
    seeds = read_seeds(["copy.csv"], 6, None)
    assert seeds.rows.tolist() == sorted({0, 1, 2, row})
    assert seeds.classes[seeds.codes][seeds.rows == row] == [table.label[row]]


def test_other_edits_are_kept():
    edited(3, remark="unsure").to_csv("out.csv", index=False)
    with pytest.raises(InputError, match="'remark'"):
        check_output("out.csv", [])
    edited(3, label="é").to_csv("out.csv", index=False, encoding="cp1252")
    with pytest.raises(InputError, match="would be lost"):
        check_output("out.csv", [])
    write_table([OUTPUT], "out.zarr")
    zarr.open_array("out.zarr/label")[3] = "typed"
    with pytest.raises(InputError, match="edited"):
        check_output("out.zarr", [])
    with pytest.raises(InputError, match="also an input"):
        check_output("new.csv", ["*.csv"])


@pytest.mark.parametrize("cells", [{"label": "2"}, {"label": "new"}, {"status": "seed"}])
def test_an_output_without_checks_shows_edits_that_contradict_it(cells):
    edited(3, label="01").drop(columns="check").to_csv("plain.csv", index=False)
    check_output("plain.csv", [])
    edited(3, **cells).drop(columns="check").to_csv("plain.csv", index=False)
    with pytest.raises(InputError, match="edited"):
        check_output("plain.csv", [])


def test_guesses_without_their_status_are_no_seeds():
    OUTPUT.select(["id", "label", "confidence"]).to_pandas().to_csv("guesses.csv", index=False)
    with pytest.raises(InputError, match=r"'confidence'.*'#label'"):
        read_seeds(["guesses.csv"], 6, None)
    assert len(read_seeds(["guesses.csv#label"], 6, None).rows) == 5


def test_a_column_name_stays_text():
    write_table([pa.table({"id": [0], "=1+1": [2]})], "out.csv")
    assert Path("out.csv").read_text().startswith("id,'=1+1\n")
    assert open_collection(["out.csv"]).views[0].columns == ("=1+1",)


def test_a_failure_to_write_names_the_file(monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"out.csv: cannot be written \(No space"):
        write_table([OUTPUT], "out.csv")
