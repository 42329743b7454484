"""A table as people save it gives the clean result, or a message that names the cause."""

import numpy as np
import pytest

from dist_smmcl.errors import InputError
from dist_smmcl.io import open_collection

CLEAN = "id,height,mass\n007,1.5,20\n7,-0.25,3\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n") + ",,\n  \n",
        CLEAN.replace("id", "ID"),
        CLEAN.replace("id", "sample_id"),
        CLEAN.replace("id", '""'),
        CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"'),
        CLEAN.replace("height,mass", "400,410"),
        "Survey of 2024, north\n\n" + CLEAN,
        "Survey,,\n,,\n" + CLEAN,
        "# " + CLEAN,
        ",height,id,mass,label\n0,1.5,007,20,1\n1,-0.25,7,3,2\n",
    ],
)
def test_ordinary_forms_give_the_clean_result(text, write, values):
    collection = open_collection([write("x.csv", text)])
    assert collection.ids.to_pylist() == ["007", "7"]
    assert values(collection.views[0]).tolist() == [[1.5, 20], [-0.25, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\n8,1\n", "line 5: has 2 cells"),
        (CLEAN + "8,,1\n9,inf,1\n", "line 5, column 'height': inf"),
        (CLEAN + "8,,1\nTotal,1.25,24\n", "line 5.*totals"),
        (CLEAN + "8,inf,1\n", "line 4, column 'height': inf"),
        (CLEAN + "8,1e39,1\n", "line 4.*too large"),
        (CLEAN + "8,tall,1\n", "line 4, column 'height': 'tall'.*#-height"),
        (CLEAN + '8,1,"2,5"\n', "line 4.*decimals or thousands"),
        ("id;mass\na;1,234\nb;17\n", "line 2.*decimals or thousands"),
        ("mass\n1,5\n2,5\n3,5\n", "line 1: is not a header"),
        (CLEAN + "7,1,1\n", "line 4: duplicate id '7'.*line 3"),
        (CLEAN + ",1,1\n", "line 4: the id is empty"),
        (CLEAN + "Total,1.25,23\n", "line 4.*totals"),
        ("id,a,a\n1,2,3\n", "2 columns are called 'a'"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ((CLEAN + "é,1,1\n").encode("cp1252"), "UTF-8"),
        ("id,a\n", "no rows"),
        ("", "empty"),
    ],
)
def test_other_forms_name_the_place_and_cause(text, message, write):
    with pytest.raises(InputError, match=f"x.csv.*{message}"):
        open_collection([write("x.csv", text)])


@pytest.mark.parametrize(("selector", "row"), [("f*", [1, 2]), ("f2,f1", [2, 1]), ("-note", [1, 2])])
def test_a_selector_picks_columns(selector, row, write, values):
    collection = open_collection([write("x.csv", "id,f1,note,f2\na,1,fine,2\n") + f"#{selector}"])
    assert collection.ids.to_pylist() == ["a"]
    assert values(collection.views[0]).tolist() == [row]


def test_empty_rows_lack_the_view_unless_they_trail_past_every_view(write):
    write("x.csv", "a,b\n1,2\n,\n3,4\n,\n,\n")
    np.save("four.npy", np.ones((4, 2)))
    assert open_collection(["x.csv"]).size == 3
    assert open_collection(["x.csv", "four.npy"]).views[0].read(0, 9)[1].tolist() == [True, False, True, False]


def test_a_line_may_be_very_long(write):
    line = ",".join(["0." + "5" * 200] * 1000)
    assert open_collection([write("x.csv", f"{line}\n{line}\n")]).views[0].shape == (2, 1000)
