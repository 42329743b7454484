"""Every format gives the same rows, by blocks, locally and by URL."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import fsspec
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from dist_smmcl.errors import InputError
from dist_smmcl.io import open_collection, read_seeds
from tests.cases import shared_path


def save_hdf5(path, x):
    with h5py.File(path, "w") as file:
        file["group/x"] = x


def save_parts(path, x):
    Path(path).mkdir()
    (Path(path) / "_SUCCESS").touch()
    for number, part in enumerate(np.array_split(x, 12)):
        pd.DataFrame(part).add_prefix("f").to_parquet(f"{path}/part.{number}.parquet")


def cell(*members):
    array = np.empty(len(members), object)
    for number, member in enumerate(members):
        array[number] = member
    return array


SAVERS = {
    "x.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "big-endian.npy": lambda path, x: np.save(path, x.astype(">f8")),
    "images.npy": lambda path, x: np.save(path, x.reshape(-1, 2, 2)),
    "x.npz": lambda path, x: np.savez(path, y=np.arange(len(x)), x=x),
    "packed.npz": np.savez_compressed,
    "sparse.npz": lambda path, x: sparse.save_npz(path, sparse.csc_array(x)),
    "x.zarr": lambda path, x: zarr.create_array(path, data=x, chunks=(7, 4)),
    "x.h5": save_hdf5,
    "x.mat": lambda path, x: scipy.io.savemat(path, {"X": cell(x.T), "gt": np.arange(len(x))}),
    "lists.parquet": lambda path, x: pq.write_table(pa.table({"e": list(x), "n": x[:, 0]}), path, row_group_size=7),
    "parts": save_parts,
    "bare.csv": lambda path, x: np.savetxt(path, x, delimiter=","),
    "spaces.txt": np.savetxt,
    "pandas.csv": lambda path, x: pd.DataFrame(x).to_csv(path, index=False),
    "indexed.tsv.gz": lambda path, x: pd.DataFrame(x).to_csv(path, sep="\t"),
    "x.xlsx": lambda path, x: pd.DataFrame(x).add_prefix("f").to_excel(path, index=False),
}


@pytest.mark.parametrize("by_url", [False, True])
@pytest.mark.parametrize("name", SAVERS)
def test_blocks_and_pickled_parts_hold_the_saved_rows(name, by_url, matrix, values, tmp_path):
    SAVERS[name](name, matrix)
    if by_url:
        url = f"memory://{tmp_path.name}/{name}"
        fsspec.filesystem("memory").put(name, url, recursive=Path(name).is_dir())
    (view,) = open_collection([url if by_url else name]).views
    os.chdir("..")
    assert view.shape == matrix.shape
    assert view.sparse == (name == "sparse.npz")
    assert_allclose(values(view), matrix, rtol=1e-6)
    assert_allclose(values(pickle.loads(pickle.dumps(view.part(5, 25).part(3, 99)))), matrix[8:25], rtol=1e-6)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "packed.npz", "x.h5", "x.mat", "lists.parquet", "x.xlsx"])
def test_a_truncated_file_is_named(name, matrix, write):
    SAVERS[name](name, matrix)
    write(name, Path(name).read_bytes()[:-150])
    with pytest.raises(InputError, match=f"{name}.*truncated"):
        open_collection([name])


def test_nothing_is_unpickled():
    objects = np.array([[{}, {}], [{}, {}]])
    np.save("x.npy", objects)
    np.savez("x.npz", x=objects)
    for name in ("x.npy", "x.npz"):
        with pytest.raises(InputError, match="pickled"):
            open_collection([name])


def test_a_container_gives_its_views_and_keeps_labels_out(matrix):
    y = np.arange(30) % 3
    np.savez("all.npz", view0=matrix, view1=matrix[:, :1], y=y, labels=np.eye(3)[y], view_names=["image", "text"])
    assert [view.name for view in open_collection(["all.npz"]).views] == ["image", "text"]
    assert [view.name for view in open_collection(["all.npz#text", "b=all.npz#view0"]).views] == ["text", "b"]
    assert [view.name for view in open_collection(["all.npz#-image"]).views] == ["text"]
    with pytest.raises(InputError, match=r"'sound'.*'image'"):
        open_collection(["all.npz#sound"])


def test_a_matlab_mask_marks_missing_views(matrix):
    mask = np.ones((30, 2))
    mask[3, 1] = 0
    scipy.io.savemat("x.mat", {"V1": matrix, "V2": sparse.csc_array(matrix), "ind": mask})
    block, present = open_collection(["x.mat#V2"]).views[0].part(2, 5).read(0, 3)
    assert present.tolist() == [True, False, True]
    assert block[[1]].nnz == 0


def test_matlab_7_3_cells_and_sparse_matrices(matrix, values):
    with h5py.File("x.mat", "w", userblock_size=512) as file:
        dense = file.create_dataset("#refs#/a", data=matrix.T)
        dense.attrs["MATLAB_class"] = np.bytes_("single")
        columns, group = sparse.csc_array(matrix.T), file.create_group("#refs#/b")
        group.update(data=columns.data, ir=columns.indices.astype("u8"), jc=columns.indptr.astype("u8"))
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=4)
        file.create_dataset("X", data=[[dense.ref, group.ref]], dtype=h5py.ref_dtype)
        file["X"].attrs["MATLAB_class"] = np.bytes_("cell")
    with Path("x.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    views = open_collection(["x.mat"]).views
    assert [view.sparse for view in views] == [False, True]
    for view in views:
        assert_array_equal(values(view), matrix)


def test_parquet_nulls_are_missing_views_and_ragged_lists_are_refused():
    pq.write_table(pa.table({"e": [None, [1, 2], [3, 4]], "ragged": [[1, 2], [1, 2], [3]]}), "x.parquet")
    whole, ragged = open_collection(["x.parquet"]).views
    assert whole.read(0, 3)[1].tolist() == [False, True, True]
    with pytest.raises(InputError, match=r"row 2.*1 values"):
        ragged.read(0, 3)


@pytest.mark.parametrize("index", [pd.RangeIndex(1, 4), pd.Index([9, 1, 5], name="image"), pd.Index(["a", "b", "c"])])
def test_the_index_of_a_data_frame_gives_the_ids(index):
    pd.DataFrame({"f": [1.0, 2.0, 3.0], "label": [1, 2, 1]}, index).to_parquet("x.parquet")
    collection = open_collection(["x.parquet"])
    assert collection.ids.to_pylist() == list(map(str, index))
    assert collection.views[0].shape == (3, 1)
    assert read_seeds(["x.parquet"], 3, collection.ids).codes.tolist() == [0, 1, 0]


def test_a_rewritten_parquet_file_is_read_afresh(values):
    for number in (1.0, 2.0):
        pq.write_table(pa.table({"f": [number]}), "x.parquet")
        assert values(open_collection(["x.parquet"]).views[0]) == number


@pytest.mark.parametrize(
    "url", ["memory://me:SECRET@b/x.npy", "memory://b/x.csv?to=a@b&sig=SECRET", "nowhere://me:SE/CRET#1@b/x.zarr"]
)
def test_credentials_stay_out_of_messages(url):
    with pytest.raises(InputError) as error:
        open_collection([url])
    assert "CRET" not in str(error.value)
    assert "b/x." in str(error.value)


def test_hdf5_links_that_lead_nowhere_are_passed_over(matrix):
    with h5py.File("other.h5", "w") as file:
        file["elsewhere"] = matrix
    with h5py.File("x.h5", "w") as file:
        file["x"], file["linked"] = matrix, h5py.ExternalLink("other.h5", "/elsewhere")
        file["soft"], file["external"] = h5py.SoftLink("/gone"), h5py.ExternalLink("gone.h5", "/x")
        file["loop"], file["type"] = h5py.SoftLink("/loop"), np.dtype("f4")
        file.create_group("group")["up"] = file["/"]
    views = open_collection(["x.h5"]).views
    assert [view.name for view in views] == ["linked", "x"]
    for view in views:
        assert_allclose(view.read(0, len(matrix))[0], matrix)
    with pytest.raises(InputError, match="nothing in it is called 'soft'"):
        open_collection(["x.h5#soft"])


def test_paths_may_contain_the_separators(matrix):
    Path("day=1").mkdir()
    np.save("day=1/a#2.npy", matrix)
    assert [view.name for view in open_collection(["day=1/a#2.npy", "b=day=1/a#2.npy"]).views] == ["a_2", "b"]


def test_the_common_path_imports_no_heavy_reader(matrix, write):
    np.save("x.npy", matrix)
    write("seeds.csv", "id,label\n0,a\n1,b\n")
    script = """
import sys, pyarrow as pa
from dist_smmcl.io import arrow, open_collection, read_seeds
from dist_smmcl.io.output import write_table
open_collection(["x.npy"]).views[0].read(0, 30)
from dist_smmcl.io.replacing import check_output
check_output("out.csv", ["x.npy"])
write_table([pa.table({"label": arrow.from_strings(read_seeds(["seeds.csv"], 30, None).classes)})], "out.csv")
print(*{"pandas", "h5py", "sklearn", "openpyxl", "fsspec", "botocore"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize(
    ("views", "labels", "size", "widths", "classes"),
    [
        (["MSRC-v5.mat"], "MSRC-v5.mat", 210, [24, 576, 512, 256, 254], 7),
        (["BBCSport.mat"], "BBCSport.mat#Y", 544, [3183, 3203], 5),
        (["Cora.mat"], "Cora.mat", 2708, ["graph", 1433, 2706, 2706], 7),
        (["Handwritten_fea.mat"], "Handwritten_fea.mat", 2000, [216, 76, 64, 6, 240, 47], 10),
        (["Data_3Sources.mat"], "Data_3Sources.mat", 416, [3560, 3631, 3068], 6),
        (["nutrimouse_csv/gene.csv", "nutrimouse_csv/lipid.csv"], "nutrimouse_csv/diet.csv", 40, [120, 21], 5),
    ],
)
def test_published_files_open_with_their_labels(views, labels, size, widths, classes):
    os.chdir(shared_path("files"))
    collection = open_collection(views)
    seeds = read_seeds([labels], collection.size, collection.ids)
    assert ["graph" if view.is_graph else view.shape[1] for view in collection.views] == widths
    assert (collection.size, len(seeds.rows), len(seeds.classes)) == (size, size, classes)
