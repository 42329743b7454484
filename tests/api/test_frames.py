"""DataFrames in `fit`, `predict`, `label` and `show`."""

import numpy as np
import pandas as pd
import pytest

import dist_smmcl
from dist_smmcl import SMMCL, Features, InputError
from tests.cases import blobs, seeded

(FIRST, SECOND), TRUTH = blobs(120, noise=0.3)
Y = seeded(TRUTH, 4)
INDEX = pd.Index([f"r{row}" for row in range(120)], name="sku")
FRAME = pd.DataFrame(FIRST, INDEX).add_prefix("f")


def test_embedding_columns_are_views_and_the_index_comes_back():
    frame = pd.DataFrame({"image": list(FIRST), "text": SECOND.tolist(), "title": INDEX.str.upper()}, INDEX)
    with pytest.warns(UserWarning, match="beside embeddings: 'title'"):
        model = SMMCL().fit(frame, Y)
    assert list(model.view_weights_) == ["image", "text"]
    assert model.to_frame().index.equals(INDEX)
    predicted = model.result_.predict(frame[["text", "image"]][::-1])
    assert (predicted.label.astype(int)[INDEX] == TRUTH).mean() > 0.9
    batch = model.result_.suggest(5, show=frame[["title"]][::-1])
    assert batch.title.tolist() == batch.index.str.upper().tolist()


def test_columns_are_matched_by_name_and_unlabelled_rows_are_not_scored():
    other = pd.DataFrame(SECOND, INDEX).add_prefix("g")
    model = SMMCL().fit([FRAME, other], Y)
    assert model.feature_names_in_.tolist() == [*FRAME, *other]
    np.testing.assert_array_equal(model.predict(FRAME.join(other).iloc[:, ::-1]), model.predict([FRAME, other]))
    with pytest.raises(InputError, match="lacks 'f0' and has 'F0'"):
        model.predict([FRAME.rename(columns={"f0": "F0"}), other])
    expected = (model.predict([FRAME, other]) == Y)[Y >= 0].mean()
    assert model.score([FRAME, other], Y) == model.score([FRAME, other], np.ma.masked_array(TRUTH, Y < 0)) == expected
    names = pd.Series(Y, dtype="string").mask(Y < 0)
    assert model.fit([FRAME, other], names).score([FRAME, other], names) == expected
    assert not hasattr(model.fit(FIRST, Y), "feature_names_in_")


def test_labels_among_the_columns_and_reordered_indexes():
    with pytest.raises(InputError, match="'species' gives the class"):
        SMMCL().fit(FRAME.assign(species=TRUTH), Y)
    assert SMMCL().fit(Features(FRAME.assign(label=TRUTH)), Y).n_features_in_ == FRAME.shape[1] + 1
    with pytest.raises(InputError, match="same index in different orders"):
        SMMCL().fit(FRAME, pd.Series(Y, INDEX)[::-1])


def test_a_frame_stands_for_a_file():
    seeds = pd.Series(TRUTH, INDEX, name="kind")[Y >= 0]
    result = dist_smmcl.label(views=FRAME, labels=seeds[::-1], quiet=True)
    assert (result.to_frame().set_index("id").label.astype(int)[INDEX] == TRUTH).mean() > 0.9
    assert result.predict(FRAME[5:8]).id.tolist() == ["r5", "r6", "r7"]
    batch = result.suggest(3, show=pd.DataFrame({"title": INDEX.str.upper()}, INDEX)[::-1])
    assert batch.title.tolist() == batch.id.str.upper().tolist()
