from pathlib import Path

import numpy as np
import pytest
from scipy import sparse


@pytest.fixture(autouse=True)
def _work_in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write():
    def write(name, text):
        Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
        return name

    return write


@pytest.fixture
def values():
    """A whole view as a dense matrix."""

    def values(view):
        block, _ = view.read(0, view.shape[0])
        return block.toarray() if sparse.issparse(block) else block

    return values


@pytest.fixture
def matrix():
    return np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
