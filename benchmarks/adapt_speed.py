"""Time GSL: against the literal equations on C→A, and as a whole process on a large synthetic target."""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.adapt import TASKS
from benchmarks.make_data import make_data
from benchmarks.speed import measure
from dist_smmcl import GSL
from tests.adapt.oracle import literal_gsl

WIDTH = 128


def against_the_literal_form(folder: Path) -> None:
    source, labels, target, _ = TASKS["C→A"].load(folder)
    GSL("paper").fit(source[::5], labels[::5])  # loads the libraries
    start = time.perf_counter()
    ours = GSL("paper").fit(source, labels, X_target=target).transform(target)
    middle = time.perf_counter()
    _, literal = literal_gsl(source, labels, target)
    fast, slow, same = middle - start, time.perf_counter() - middle, (ours.argmax(1) == literal.argmax(1)).mean()
    print(f"C→A: {fast:.2f} s against {slow:.2f} s, {slow / fast:.1f}x; {same:.1%} of the labels are the same")


def write_domains(folder: Path, rows: int, source_rows: int, classes: int) -> np.ndarray:
    """Write a labelled source, and a target whose columns have other gains and offsets. Return the target's truth."""
    make_data(folder, source_rows + rows, WIDTH, classes, 0)
    values, truth, rng = np.load(folder / "view0.npy"), np.load(folder / "truth.npy"), np.random.default_rng(1)
    gains, offsets = rng.uniform(0.5, 2, WIDTH).astype(np.float32), rng.random(WIDTH, np.float32)
    np.save(folder / "source.npy", values[:source_rows])
    np.save(folder / "target.npy", values[source_rows:] * gains + offsets)
    pd.Series(truth[:source_rows], name="label").rename_axis("id").to_csv(folder / "source.csv")
    return truth[source_rows:]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder that benchmarks.adapt reads")
    for option, default in (("--rows", 1_000_000), ("--source-rows", 100_000), ("--classes", 10)):
        parser.add_argument(option, type=int, default=default)
    parser.add_argument("--presets", nargs="+", choices=["auto", "paper"], default=["auto", "paper"])
    given = parser.parse_args(arguments)
    against_the_literal_form(given.folder)
    with tempfile.TemporaryDirectory() as name:
        truth = write_domains(Path(name), given.rows, given.source_rows, given.classes)
        files = {"source": "source.npy", "source-labels": "source.csv", "view": "target.npy", "out": "out.csv"}
        options = [f"--{option}={Path(name, file)}" for option, file in files.items()]
        print(f"{given.rows:,} target and {given.source_rows:,} source rows × {WIDTH}, {given.classes} classes")
        for preset in given.presets:
            command = [sys.executable, "-m", "dist_smmcl", "adapt", "--quiet", f"--preset={preset}", *options]
            seconds, peak, _, output = measure(command)
            accuracy = (pd.read_csv(Path(name, "out.csv"), usecols=["label"]).label == truth).mean()
            print(f"{preset}: {seconds:.1f} s, {peak:.2f} GiB, accuracy {accuracy:.1%}. {output.splitlines()[-1]}")


if __name__ == "__main__":
    main()
