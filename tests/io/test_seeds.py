from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from dist_smmcl.errors import InputError
from dist_smmcl.io import as_seeds, read_seeds

IDS = pa.array(["007", "7", "a", "b", "c"])
CLEAN = "id,label\nb,None\n007,NA\n7,-1\na,\nc,猫\n"
EXPECTED = {0: "NA", 1: "-1", 3: "None", 4: "猫"}


def labels(seeds):
    return dict(zip(seeds.rows.tolist(), seeds.classes[seeds.codes].tolist(), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace("id,label", "ID,Label").replace(",", ", "),
        "My seeds\n\n" + CLEAN + ",\n",
        CLEAN + "b,None\nunknown,\n",
        "label\nNA\n-1\n\nNone\n猫\n",
        "species\nNA\n-1\n\nNone\n猫\n\n",
    ],
)
def test_class_names_survive_as_typed(text, write):
    assert labels(read_seeds([write("seeds.csv", text)], 5, IDS)) == EXPECTED


def test_parquet_xlsx_and_arrays(write):
    frame = pd.read_csv(write("seeds.csv", CLEAN), dtype=str, keep_default_na=False)
    frame.astype({"label": "category"}).to_parquet("seeds.parquet")
    frame.to_excel("seeds.xlsx", index=False, startrow=2, startcol=1)
    np.savez("seeds.npz", id=frame["id"].to_numpy(str), y=frame["label"].to_numpy(str))
    for name in ("seeds.parquet", "seeds.xlsx", "seeds.npz"):
        assert labels(read_seeds([name], 5, IDS)) == EXPECTED
    np.save("y.npy", [2.0, -1, np.nan, 10, 2])
    assert labels(read_seeds(["y.npy"], 5, IDS)) == {0: "2", 3: "10", 4: "2"}


def test_xlsx_cells_are_read_as_shown():
    book = openpyxl.Workbook()
    for row in [("id", "label"), (7, 1), (7, "two")]:
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save("seeds.xlsx")
    assert labels(read_seeds(["seeds.xlsx"], 5, IDS)) == {0: "1", 1: "two"}
    book.active["B3"] = "=A1"
    book.save("seeds.xlsx")
    with pytest.raises(InputError, match=r"B3.*formula"):
        read_seeds(["seeds.xlsx"], 5, IDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n0,a\n\n1,b\n0,b\n", "line 5: conflicting labels for id '0'.*line 2"),
        ("id,label\n0,a\n01,b\n", "line 3: unknown id '01'"),
        ("id,label\n0,a\n5,b\n", "numbered from 0 to 4"),
        ("id,label\n0,a\n,b\n", "line 3: has a label but no id"),
        ('id,label\n0,a\n1,"b\n2,c\n', "quote is never closed"),
        ("id,label\n0,a\n1,a\n", "only one class"),
        ("id,label\n", "no seeds"),
        ("0,a\n1,b\n", "needs a header"),
        ("name,label\n0,a\n1,b\n", "no 'id' column"),
        ("label\na\nb\n", "2 labels.*5 rows"),
        ("species\na\nb\na\nb\n", "header above too few labels"),
        ("id,label,audit\n0,a,\n1,b,maybe\n", "line 3: audit is 'maybe'"),
        ("id,label,audit\n0,a,\n1,b,yes\n", "audit rows are withheld"),
    ],
)
def test_bad_seeds_are_placed(text, message, write):
    with pytest.raises(InputError, match=f"seeds.csv.*{message}"):
        read_seeds([write("seeds.csv", text)], 5, None)


def test_bad_seeds_can_be_set_aside(write):
    files = [write("a.csv", "id,label\n0,cat\n1,dog\n2,owl\n9,elk\n"), write("b.csv", "id,label\n2,cat\n3,Cat \n")]
    seeds = read_seeds(files, 5, None, set_aside_bad=True)
    assert labels(seeds) == {0: "cat", 1: "dog", 3: "Cat "}
    assert seeds.classes.tolist() == ["Cat ", "cat", "dog"]
    assert [message.partition(":")[0] for message in seeds.set_aside] == ["a.csv, line 5", "b.csv, line 2"]
    assert "'Cat ', 'cat'" in seeds.notes[0]


def test_audit_marks(write):
    seeds = read_seeds([write("a.csv", "id,label,audit\n3,c,x\n0,a,\n1,b,no\n2,a,TRUE\n")], 5, None)
    assert (seeds.audit.tolist(), seeds.classes.tolist()) == ([False, False, True, True], ["a", "b", "c"])


def test_only_what_the_user_typed_in_an_output_is_truth(write):
    write("out.csv", "id,label,status\n0,a,seed\n1,a,inferred\n2,b,Seed\n3,c,unreached\n4,,unreached\n")
    seeds = read_seeds(["out.csv"], 5, None)
    assert labels(seeds) == {0: "a", 2: "b", 3: "c"}
    assert "change its status" in seeds.notes[0]
    with pytest.raises(InputError, match="status is 'sed'"):
        read_seeds([write("out.csv", Path("out.csv").read_text().replace("Seed", "sed"))], 5, None)


@pytest.mark.parametrize(
    ("y", "classes", "kind"),
    [
        (np.array([5, -1, 2], np.int16), [2, 5], "i"),
        ([5.0, np.nan, 2.0], [2, 5], "f"),
        (pd.Series([5, None, 2], dtype="Int64"), [2, 5], "i"),
        (["b", None, "-1"], ["-1", "b"], "O"),
        (["b", np.nan, "nan"], ["b", "nan"], "O"),
        (np.array(["b", "", "a"]), ["a", "b"], "U"),
        (np.array(["b", -1, "a"], object), ["a", "b"], "O"),
        (pd.Categorical(["b", None, "a"]), ["a", "b"], "O"),
        (pd.Series(["b", None, "a"], dtype="string"), ["a", "b"], "O"),
    ],
)
def test_the_estimators_marks_for_unlabelled(y, classes, kind):
    seeds = as_seeds(y, 3)
    assert (seeds.rows.tolist(), seeds.classes.tolist(), seeds.classes.dtype.kind) == ([0, 2], classes, kind)


def test_the_estimators_audit_and_mistakes():
    y = [0, 1, -1, 1]
    for audit in ([3], np.arange(4) == 3):
        assert as_seeds(y, 4, audit).audit.tolist() == [False, False, True]
    for arguments, message in [
        ((y, 5), "5 rows"),
        ((y, 4, [2]), "no label"),
        ((y, 4, [0, 0, 0, 1]), "boolean mask"),
        (([0.5, 1], 2), "not a class"),
        ((["a", 1], 2), "mixes"),
        ((np.arange(10_001), 10_001), "limit"),
    ]:
        with pytest.raises(InputError, match=message):
            as_seeds(*arguments)
