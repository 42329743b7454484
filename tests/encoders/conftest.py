from collections import Counter

import pytest

from dist_smmcl.cli import main
from dist_smmcl.encoders import pieces


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def encoded(monkeypatch):
    """The rows that each kind of encoder has been given."""
    counts, encode_piece = Counter(), pieces._encode_piece

    def counting(encoder, writer, name, cells, keys):
        piece = encode_piece(encoder, writer, name, cells, keys)
        counts[encoder.__struct_config__.tag] += len(cells)
        return piece

    monkeypatch.setattr(pieces, "_encode_piece", counting)
    return counts


@pytest.fixture
def run(capsys):
    """Run a command, check its status, and return all that it printed."""

    def run(command, status=0):
        returned = main(command.split())
        printed = "".join(capsys.readouterr())
        assert returned == status, printed
        return printed

    return run
