import numpy as np
import pytest

from dist_smmcl import StoreError
from dist_smmcl.store import ArrayWriter
from dist_smmcl.store.parcels import put_parcels, unpack

CONTENTS = [[np.arange(rows, dtype=np.int16), np.ones((rows, 3), bool), np.full((rows, 2), 0.5)] for rows in (3, 0, 7)]


def test_a_senders_parcels_are_one_object_and_arrive_whole(tmp_path):
    parcels = put_parcels(ArrayWriter(str(tmp_path), "scratch/a"), CONTENTS)
    assert len(list(tmp_path.glob("scratch/a/*"))) == 1
    for parcel, arrays in zip(parcels, CONTENTS, strict=True):
        for taken, array in zip(unpack(parcel), arrays, strict=True):
            np.testing.assert_array_equal(taken, array, strict=True)


@pytest.mark.parametrize("spoil", [lambda content: content[:-1] + b"!", lambda content: content[:-9]])
def test_a_damaged_parcel_is_an_error(tmp_path, spoil):
    parcels = put_parcels(ArrayWriter(str(tmp_path), "scratch/a"), CONTENTS)
    (path,) = tmp_path.glob("scratch/a/*")
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(StoreError, match="damaged"):
        unpack(parcels[-1])
