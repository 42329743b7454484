import os
from pathlib import Path

import pyarrow as pa
import pytest
import zarr

from dist_smmcl.errors import InputError
from dist_smmcl.io import read_seeds
from dist_smmcl.io.output import check_target, write_table

TEXTS = ["=1+1", "'=1+1", "-1", "'-1", "@a", "+", "cat", 'a "b", c;\td', "two\nlines", "NA", "007", "guess", "none"]
TARGETS = ["out.csv", "out.tsv", "out.parquet", "out.zarr"]


def batches(texts=TEXTS):
    table = pa.table(
        {
            "id": texts,
            "label": pa.array([*texts[:-1], None]).dictionary_encode(),
            "confidence": pa.array([0.5] * (len(texts) - 1) + [None], pa.float32()),
            "status": ["seed"] * (len(texts) - 2) + ["inferred", "unreached"],
            "round": pa.array([0] * (len(texts) - 1) + [None], pa.int16()),
            "audit": [True] + [False] * (len(texts) - 1),
        }
    )
    return table.to_batches(4)


@pytest.mark.parametrize("by_url", [False, True])
@pytest.mark.parametrize("target", TARGETS)
def test_seeds_survive_the_round_trip_and_guesses_do_not(target, by_url, tmp_path):
    target = f"memory://{tmp_path.name}/{target}" if by_url else target
    write_table(batches(["an", "earlier", "run"]), target)
    write_table(batches(), target)
    seeds = read_seeds([target], len(TEXTS), pa.array(TEXTS))
    assert seeds.classes[seeds.codes].tolist() == TEXTS[:-2]
    assert seeds.audit.nonzero()[0].tolist() == [0]


def test_only_formulas_are_changed_for_spreadsheets():
    write_table([pa.table({"id": [0, 1, 2, 3], "label": ["=1+1", "-1", "cat", None]})], "out.csv")
    assert Path("out.csv").read_text() == "id,label\n0,'=1+1\n1,-1\n2,cat\n3,\n"


@pytest.mark.parametrize("target", TARGETS)
def test_a_failure_leaves_the_previous_table_and_nothing_else(target):
    def failing():
        yield batches(["a", "b", "c"])[0]
        raise KeyboardInterrupt

    write_table(batches(), target)
    with pytest.raises(KeyboardInterrupt):
        write_table(failing(), target)
    assert [path.name for path in Path().iterdir()] == [target]
    assert len(read_seeds([target], len(TEXTS), pa.array(TEXTS)).rows) == len(TEXTS) - 2


@pytest.mark.parametrize("target", TARGETS)
def test_permissions_follow_the_umask(target):
    previous = os.umask(0o022)
    try:
        write_table(batches(), target)
    finally:
        os.umask(previous)
    assert Path(target).stat().st_mode & 0o666 == 0o644


def test_bad_targets_are_refused_early():
    Path("folder.csv").mkdir()
    zarr.open_group("theirs.zarr")
    write_table(batches(), "added-to.zarr")
    Path("added-to.zarr/notes.txt").touch()
    for target in ("out.json", "absent/out.csv", "folder.csv", "theirs.zarr", "added-to.zarr"):
        with pytest.raises(InputError, match=target):
            check_target(target)
