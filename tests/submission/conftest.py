import pytest

from dist_smmcl.cli import main
from tests.cases import blobs, seeded, write_inputs

VIEWS, TRUTH = blobs(2000, 4)


@pytest.fixture
def options(tmp_path, monkeypatch):
    """Work in a folder that holds a small collection, and return the options that label it, by relative paths."""
    monkeypatch.chdir(tmp_path)
    inputs = [option.removeprefix(f"{tmp_path}/") for option in write_inputs(tmp_path, VIEWS, seeded(TRUTH, 5))]
    return [*inputs, "--store", "store.zarr", "--out", "labels.csv"]


@pytest.fixture
def labels_are_right(options, tmp_path):
    """Return a check that the output is, byte for byte, what `label` writes on this process's threads."""

    def check():
        assert main(["label", *options[:-4], "--out", "expected.csv", "--quiet"]) == 0
        return (tmp_path / "labels.csv").read_bytes() == (tmp_path / "expected.csv").read_bytes()

    return check


@pytest.fixture
def cli(capsys):
    """Return a function that runs a command, checks its exit status, and returns its answer or its complaint."""

    def run(*arguments, status=0):
        capsys.readouterr()
        found = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert found == status, printed.err
        return (printed.err if status else printed.out).strip()

    return run
