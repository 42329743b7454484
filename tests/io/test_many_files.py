"""Folders, patterns, Arrow's types and files that are read in several blocks."""

import pickle
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from dist_smmcl.errors import InputError
from dist_smmcl.io import open_collection, read_seeds, spool
from dist_smmcl.io.formats import delimited

NAMES = [f"{row:03}" for row in range(30)]


@pytest.fixture
def frame(matrix):
    return pd.DataFrame(matrix).add_prefix("f").assign(id=NAMES)


@pytest.mark.parametrize("by_url", [False, True])
def test_a_partitioned_folder_with_stray_files(frame, matrix, values, by_url, tmp_path):
    frame.assign(label=["a b", "007", "c/d"] * 10, day=1).to_parquet("t", partition_cols=["day", "label"])
    Path("t/README").write_text("Features")
    Path("t/day=1_$folder$").touch()
    path = f"memory://{tmp_path.name}/t" if by_url else "t"
    if by_url:
        fsspec.filesystem("memory").put("t", path, recursive=True)
    rows = open_collection([path])
    order = list(map(int, rows.ids.to_pylist()))
    assert_array_equal(values(rows.views[0]), matrix[order])
    assert all(name in " ".join(rows.description) for name in ("README", "'day'", "'label'"))
    seeds = read_seeds([path], 30, rows.ids)
    assert seeds.classes[seeds.codes].tolist() == [["a b", "007", "c/d"][row % 3] for row in order]


def test_folders_that_would_be_misread_are_refused(frame):
    frame.drop(columns="id").assign(day=[1, 2] * 15).to_parquet("t", partition_cols=["day"])
    with pytest.raises(InputError, match=r"order of its rows.*#no-id"):
        open_collection(["t"])
    assert open_collection(["t#no-id"]).size == 30
    Path("t/_delta_log").mkdir()
    Path("t/_delta_log/0.json").write_text("{}")
    with pytest.raises(InputError, match="Delta"):
        open_collection(["t"])


@pytest.mark.parametrize("by_url", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "feather", "jsonl", "npy"])
def test_a_pattern_stacks_files_in_their_natural_order(suffix, by_url, frame, matrix, values, tmp_path):
    Path("parts").mkdir()
    for number, part in (2, frame[:10]), (10, frame[10:].iloc[:, ::-1].reset_index(drop=True)):
        part.to_csv(f"parts/{number}.csv", index=False)
        part.to_parquet(f"parts/{number}.parquet")
        part.to_feather(f"parts/{number}.feather")
        part.to_json(f"parts/{number}.jsonl", orient="records", lines=True)
        np.save(f"parts/{number}.npy", part[frame.columns[:4]])
    folder = f"memory://{tmp_path.name}/parts" if by_url else "parts"
    if by_url:
        fsspec.filesystem("memory").put("parts", folder, recursive=True)
    rows = open_collection(open_collection([f"{folder}/*.{suffix}"]).files)
    assert_allclose(values(pickle.loads(pickle.dumps(rows.views[0].part(5, 25)))), matrix[5:25], rtol=1e-6)
    assert suffix == "npy" or rows.ids.to_pylist() == NAMES
    with pytest.raises(InputError, match="no file matches"):
        open_collection([f"{folder}/*.tsv"])


def spark_vectors(matrix):
    dense = [{"type": 1, "size": None, "indices": None, "values": row} for row in matrix.tolist()]
    return pa.array(
        [{"type": 0, "size": 4, "indices": [3, 0, 1, 2], "values": np.roll(matrix[0], 1).tolist()}, *dense[1:]]
    )


@pytest.mark.parametrize(
    "column",
    [
        lambda x: pa.FixedShapeTensorArray.from_numpy_ndarray(x.reshape(-1, 2, 2)),
        lambda x: pa.array(x.reshape(-1, 2, 2).tolist()),
        lambda x: pa.array(x.tolist(), pa.list_view(pa.float32())),
        spark_vectors,
    ],
)
def test_embeddings_of_any_type(column, matrix, values):
    table = pa.table({"e": column(matrix)})
    with pa.ipc.new_stream("x.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=7)
    assert_array_equal(values(open_collection(["x.arrow"]).views[0]), matrix)


def test_a_wrong_type_is_named_in_a_short_message():
    pq.write_table(pa.table({"id": [0, 1], "label": [["a", "b"], ["a"]], "note": [["x" * 9000]] * 2}), "t.parquet")
    pd.DataFrame({"f": [1, 2, 3], "note": [4, 5, "x" * 9000]}).to_csv("t.csv")
    for read, cause in [
        (lambda: read_seeds(["t.parquet"], 2, None), "list"),
        (lambda: open_collection(["t.parquet"]), "string"),
        (lambda: open_collection(["t.csv"]), "not a plain number"),
    ]:
        with pytest.raises(InputError, match=cause) as error:
            read()
        assert len(str(error.value)) < 300 and "damaged" not in str(error.value)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_zarr_array_that_grew_after_consolidation(matrix):
    zarr.open_group("x.zarr").create_array("x", data=matrix)
    zarr.consolidate_metadata("x.zarr")
    zarr.open_array("x.zarr/x").append(matrix)
    assert open_collection(["x.zarr"]).size == 60


def test_a_text_table_in_many_blocks(frame, matrix, values, write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(spool, "_MEMORY_BYTES", 100)
    frame.assign(note='two\n"lines"').to_csv("x.csv", index=False, lineterminator="\r\n")
    rows = open_collection(["x.csv#-note"])
    assert rows.ids.to_pylist() == NAMES
    assert_allclose(values(rows.views[0].part(3, 29)), matrix[3:29], rtol=1e-6)
    for text, message in [
        ("a;b\n" + "1,5;2\n" * 60 + "1.5;2\n", "line 2.*decimals or thousands"),
        ("a,b\n" + "1.5,2\n" * 60 + "1,x\n", "line 62, column 'b'"),
        ("a,b,\n" + "1.5,2,\n" * 60 + "1,2,3\n", "line 62: column 3 has a value but no name"),
    ]:
        with pytest.raises(InputError, match=message):
            open_collection([write("bad.csv", text)])
