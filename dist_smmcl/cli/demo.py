"""The demo: scikit-learn's copy of the UCI handwritten digits (Alpaydin and Kaynak), as two views."""

import csv
import tempfile
from contextlib import nullcontext
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from msgspec import structs

from dist_smmcl.api.result import open_run
from dist_smmcl.cli.commands import label
from dist_smmcl.config.request import Request
from dist_smmcl.errors import InputError

SEEDS_PER_CLASS = 3
DIGITS = "sklearn/datasets/data/digits.csv.gz"


def demo(request: Request, folder: Path | None = None) -> None:
    """Write the inputs as a user would have them, label them, and compare with the digits' true labels."""
    if folder is not None and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is in use. Give --folder a new or empty folder.")
    pixels, truth = digits()
    rng = np.random.default_rng(0)
    seeds = np.concatenate(
        [rng.choice(np.flatnonzero(truth == digit), SEEDS_PER_CLASS, replace=False) for digit in range(10)]
    )
    print(
        f"Labelling {len(truth):,} handwritten digits from {len(seeds)} seeds; the views are their two halves.",
        flush=True,
    )

    with nullcontext(str(folder)) if folder else tempfile.TemporaryDirectory(prefix="dist-smmcl-") as name:
        top, bottom, seeds_file, store, out = (
            Path(name, file) for file in ("top.npy", "bottom.npy", "seeds.csv", "store.zarr", "labels.csv")
        )
        Path(name).mkdir(parents=True, exist_ok=True)
        np.save(top, pixels[:, :32])
        np.save(bottom, pixels[:, 32:])
        seeds_file.write_text("id,label\n" + "".join(f"{row},{truth[row]}\n" for row in np.sort(seeds)))
        label(
            structs.replace(
                request, views=[str(top), str(bottom)], labels=[str(seeds_file)], store=str(store), out=str(out)
            )
        )
        with out.open() as file:
            right = np.array([row["label"] for row in csv.DictReader(file)]) == truth.astype(str)
        print(f"True accuracy on the rows that were not seeds: {np.delete(right, seeds).mean():.1%}", flush=True)
        page = folder / "report.html" if folder else _new_page()
        open_run(store).report().save(page)
    print(f"The report is {page}. " + ("" if folder else "Add --folder NAME to keep the other files."))


def digits() -> tuple[np.ndarray, np.ndarray]:
    """Return the pixels and the digits from scikit-learn's own file. Importing its loader takes as long as the job."""
    table = np.loadtxt(str(distribution("scikit-learn").locate_file(DIGITS)), delimiter=",")
    return table[:, :-1], table[:, -1].astype(int)


def _new_page() -> Path:
    with tempfile.NamedTemporaryFile(prefix="dist-smmcl-report-", suffix=".html", delete=False) as file:
        return Path(file.name)
