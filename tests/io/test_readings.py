"""Labels stay on their rows and out of the features; where two readings differ, the job stops and names both."""

import datetime
import decimal
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dist_smmcl.cli import main
from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError
from dist_smmcl.io import as_collection, as_seeds, open_collection, read_seeds
from dist_smmcl.io.batches import matched
from dist_smmcl.jobs.inputs import open_request_views, read_request_seeds

ROWS = np.arange(30)
ORDER = np.random.default_rng(0).permutation(30)
CLASSES = ROWS % 3
NAMES = [f"r{row}" for row in ROWS]


@pytest.fixture
def frame(matrix):
    np.save("x.npy", matrix)
    return pd.DataFrame(matrix).add_prefix("f")


def read(views=(), labels=(), **options):
    """Return the collection that a job would see, and its seeds by id."""
    request = Request(views=list(views), labels=list(labels), **options)
    rows = open_request_views(request)
    seeds = read_request_seeds(request, rows.size, rows.ids)
    ids = list(map(str, range(rows.size))) if rows.ids is None else rows.ids.to_pylist()
    return rows, {ids[row]: seeds.classes[code] for row, code in zip(seeds.rows, seeds.codes, strict=True)}


def test_a_key_beats_a_saved_index_or_is_named_beside_it(frame):
    expected = {"9": "a", "4": "b"}
    for name in ("row_id", "picked"):
        pd.DataFrame({name: [9, 4], "label": ["a", "b"]}).to_csv(f"{name}.csv")
    assert read(["x.npy"], ["row_id.csv"])[1] == expected
    with pytest.raises(InputError, match=r"saved row index or 'picked'.*--id picked.*'#id='"):
        read(["x.npy"], ["picked.csv"])
    assert read(["x.npy"], ["picked.csv"], id="picked")[1] == expected
    assert read(["x.npy"], ["picked.csv#id="])[1] == {"0": "a", "1": "b"}
    pd.DataFrame({"user_id": [1, 1], "label": ["a", "b"]}, [9, 4]).to_csv("users.csv")
    assert read(["x.npy"], ["users.csv"])[1] == expected
    with pytest.raises(InputError, match="'pikked', but no file has it"):
        read(["x.npy"], ["picked.csv"], id="pikked")


@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "x.jsonl", "x.npz"])
@pytest.mark.parametrize(("key", "numbers"), [("node", ORDER * 7), ("specimen", ORDER + 1)])
def test_a_likely_key_is_not_passed_over(name, key, numbers, frame, matrix):
    table = frame.assign(**{key: numbers})
    table.to_csv("x.csv", index=False)
    table.to_parquet("x.parquet")
    table.to_json("x.jsonl", orient="records", lines=True)
    np.savez("x.npz", x=matrix, **{key: numbers})
    with pytest.raises(InputError, match=f"--id {key}.*#no-id"):
        open_collection([name])
    assert open_collection([f"{name}#no-id"]).ids is None
    rows = open_collection([name], id_column=key)
    for each in (rows, open_collection(rows.files)):
        assert (each.ids.to_pylist(), each.views[0].shape) == (list(map(str, numbers)), (30, 4))


def test_a_column_that_repeats_the_row_numbers_is_no_feature(frame):
    frame.reset_index().to_csv("x.csv", index=False)
    rows = open_collection(["x.csv"])
    assert rows.views[0].columns == tuple(frame)
    assert "as a row index: 'index'" in rows.description[2]


def test_files_that_share_a_column_of_names_are_not_matched_by_position(matrix):
    for name, order in ("a", ROWS), ("b", ORDER):
        pq.write_table(pa.table({name: list(matrix[order]), "path": np.array(NAMES)[order]}), f"{name}.parquet")
    with pytest.raises(InputError, match="--id path"):
        open_collection(["a.parquet", "b.parquet"])
    assert open_collection(["a.parquet", "b.parquet"], id_column="path").views[1].rows.tolist() == ORDER.tolist()


def test_a_label_vector_follows_numbers_or_stops(frame):
    np.save("y.npy", CLASSES)
    by_number = {str(row): str(row % 3) for row in ROWS}
    pd.DataFrame({"source": ORDER, "target": np.roll(ORDER, 1)}).to_csv("edges.csv", index=False)
    frame.assign(id=ROWS).iloc[ORDER].to_csv("shuffled.csv", index=False)
    assert read([], ["y.npy"], graphs=["edges.csv"])[1] == by_number
    assert read(["shuffled.csv", "x.npy"], ["y.npy"])[1] == by_number
    with pytest.raises(InputError, match=r"#by-number.*#by-position"):
        read(["shuffled.csv"], ["y.npy"])
    assert read(["shuffled.csv"], ["y.npy#by-number"])[1] == by_number
    assert list(read(["shuffled.csv"], ["y.npy#by-position"])[1].values()) == list(by_number.values())

    frame.assign(id=NAMES).to_csv("a.csv", index=False)
    frame.assign(id=NAMES).iloc[ORDER].to_csv("b.csv", index=False)
    pd.DataFrame({"source": NAMES, "target": NAMES[::-1]}).to_csv("named.csv", index=False)
    for views, message in (["a.csv", "b.csv"], "different orders"), (["named.csv"], "no order"):
        with pytest.raises(InputError, match=message):
            read(views, ["y.npy"])


@pytest.mark.parametrize("header", [[400, 410, 420, 430], [1.5, 2.0, 2.5, 3.0], [2019, 2017, 2021, 2020]])
def test_a_header_of_numbers_is_no_row(header, frame):
    frame.set_axis(header, axis=1).to_csv("x.csv", index=False)
    with pytest.raises(InputError, match=r"'#header' or '#no-header'"):
        open_collection(["x.csv"])
    assert [open_collection([f"x.csv#{flag}"]).size for flag in ("header", "no-header")] == [30, 31]


def test_headers_with_numbered_columns_or_without_a_corner(frame):
    frame.set_axis(NAMES).to_csv("corner.tsv", sep="\t", index_label=False)
    frame.set_axis(NAMES).to_csv("corner.csv", index_label=False)
    frame.set_axis(pd.Index(NAMES, name="image_id")).set_axis(range(4), axis=1).to_csv("numbered.csv")
    for name in ("corner.tsv", "corner.csv", "numbered.csv"):
        rows = open_collection([name])
        assert (rows.ids.to_pylist(), rows.views[0].shape) == (NAMES, (30, 4))


def test_the_columns_of_a_square_table_are_matched_with_its_rows(values):
    adjacency = np.eye(30, k=1)
    pd.DataFrame(adjacency, NAMES, NAMES).iloc[:, ORDER].to_csv("a.csv")
    assert values(open_collection([], ["a.csv"]).views[0]).tolist() == adjacency.tolist()


KEY = uuid.UUID(int=7919**9)


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        (pa.array([KEY.bytes], pa.uuid()), str(KEY)),
        (pa.array([KEY.bytes], pa.binary(16)), str(KEY)),
        (pa.array([b"\xff\x01"]), "ff01"),
        (pa.array([1234567890123456.0]), "1234567890123456"),
        (pa.array([decimal.Decimal("120.00")]), "120"),
        (pa.array([datetime.datetime(2024, 5, 1, 8)]), "2024-05-01 08:00:00"),
        (pa.array(["007"]).dictionary_encode(), "007"),
    ],
)
def test_ids_of_any_type_match_their_text(ids, text):
    pq.write_table(pa.table({"id": ids, "f": [1.0]}), "x.parquet")
    assert open_collection(["x.parquet"]).ids.to_pylist() == [text]


def test_a_column_of_labels_is_never_a_feature(frame):
    pd.DataFrame({"id": ROWS[:12], "label": np.array(list("abc"))[CLASSES[:12]]}).to_csv("seeds.csv", index=False)
    for name in ("class", "species"):
        frame.assign(**{name: CLASSES}).to_csv(f"{name}.csv")
    for views, labels in (["class.csv"], ["seeds.csv"]), (["species.csv"], ["species.csv#species"]):
        rows, _ = read(views, labels)
        assert rows.views[0].columns == open_collection(rows.files).views[0].columns == tuple(frame)
    with pytest.raises(InputError, match=r"'species' gives the class of all 12 seeds.*#-species.*#\*,species"):
        read(["species.csv"], ["seeds.csv"])
    assert read(["species.csv#*,species"], ["seeds.csv"])[0].views[0].shape == (30, 5)
    frame.assign(legs=CLASSES, wings=ROWS % 2).to_csv("honest.csv")
    assert read(["honest.csv"], ["seeds.csv"])[0].views[0].shape == (30, 6)


def test_check_describes_every_column(matrix, write, capsys):
    pq.write_table(pa.table({"id": NAMES, "e": list(matrix), "price": matrix[:, 0], "label": CLASSES}), "x.parquet")
    write("seeds.csv", "id,label,note\nr0,a,\nr1,b,\n")
    assert main(["check", "--view", "x.parquet", "--labels", "seeds.csv"]) == 0
    assert capsys.readouterr().out.splitlines()[:6] == [
        "x.parquet: 30 rows, ids from 'id'",
        "  view 'e': 4 numbers",
        "  left out beside embeddings: 'price' (to use one: #e,price)",
        "  left out as labels: 'label' (to use one: #e,label)",
        "seeds.csv: 2 labels from 'label', ids from 'id'",
        "  not read for seeds: 'note' (name a label column after '#', or ids with --id)",
    ]
    assert [view.shape[1] for view in open_collection(["x.parquet#e,price"]).views] == [4, 1]


def test_views_and_columns_are_matched_by_name(frame, values, matrix):
    other = frame.add_prefix("other_") + 1
    model = ["a", "b"], [4, 4], [list(frame), list(other)]
    rows = matched(as_collection([other, frame.iloc[:, ::-1]]), *model)
    assert values(rows.views[0]).tolist() == matrix.tolist()
    with pytest.raises(InputError, match="lacks 'f3' and has 'F3'"):
        matched(as_collection([frame.rename(columns={"f3": "F3"}), other]), *model)
    np.savez("new.npz", p=matrix, q=matrix)
    with pytest.raises(InputError, match="NAME=FILE"):
        matched(open_collection(["new.npz"]), ["a", "b"], [4, 4], [[], []])


def test_a_square_batch_is_no_graph_where_features_are_expected():
    (view,) = matched(as_collection(np.eye(60, k=1)), ["a"], [60], [[]]).views
    assert not view.is_graph


@pytest.mark.parametrize("marker", ["-1", "-1.0", "-1.000e+00", "NA", "#N/A", "?", "nan"])
def test_a_marker_on_most_rows_is_unlabelled_in_every_container(marker):
    labels = ["a", "b", *[marker] * 28]
    pd.DataFrame({"id": ROWS, "label": labels}).to_csv("y.csv", index=False)
    pd.DataFrame({"label": labels}).to_parquet("y.parquet")
    Path("y.txt").write_text("label\n" + "\n".join(labels))
    np.save("y.npy", labels)
    for seeds in (
        *(read_seeds([f"y.{kind}"], 30, None) for kind in ("csv", "parquet", "txt", "npy")),
        as_seeds(labels, 30),
    ):
        assert seeds.rows.tolist() == [0, 1]
        assert f"unlabelled if {marker!r}" in seeds.description[0]
    assert len(read_seeds(["y.csv"], 30, None, unlabelled=[""]).rows) == 30


def test_classes_that_look_like_markers(write):
    def classes(labels, size, **options):
        pd.DataFrame({"id": range(len(labels)), "label": labels}).to_csv("y.csv", index=False)
        return read_seeds(["y.csv"], size, None, **options).classes.tolist()

    assert classes([-1] * 20 + [1] * 10, 30) == ["-1", "1"]
    assert classes(["NA", "EU", "AS"] * 10, 30) == classes(["NA"] * 8 + ["EU", "AS"], 500) == ["AS", "EU", "NA"]
    assert classes([0] * 20 + [1, 2], 30, unlabelled=["0"]) == ["1", "2"]
    with pytest.raises(InputError, match=r"--unlabelled=-1.*--unlabelled ''"):
        classes([-1] * 26 + [0, 1], 30)
    assert as_seeds(np.ma.masked_array([0, 0, 1], [False, True, False]), 3).rows.tolist() == [0, 2]


def test_a_later_file_may_correct_an_earlier_one(write):
    Path("batches").mkdir()
    write("batches/2.csv", "id,label\n0,a\n1,a\n2,b\n")
    write("batches/10.csv", "id,label\n1,b\n")
    with pytest.raises(InputError, match="--later-seeds-win"):
        read_seeds(["batches/*.csv"], 5, None)
    assert read_seeds(["batches/*.csv"], 5, None, later_wins=True).codes.tolist() == [0, 1, 1]
    write("batches/11.csv", "id,label\n1,a\n1,b\n")
    with pytest.raises(InputError, match="conflicting"):
        read_seeds(["batches/*.csv"], 5, None, later_wins=True)


@pytest.mark.parametrize(("columns", "value"), [(slice(None), 1e20), (slice(None), -99999), (2, 9.97e36)])
def test_a_fill_value_is_placed(columns, value, matrix):
    matrix[17, columns] = value
    with pytest.raises(InputError, match=r"row 17.*fill value"):
        as_collection(matrix).views[0].read(0, 30)


def test_a_column_of_huge_values_is_no_fill(matrix):
    matrix[1:, 0] = 1.7e18
    assert as_collection(matrix).views[0].read(0, 30)[1].all()
