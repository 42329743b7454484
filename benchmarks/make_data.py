"""Write two synthetic views of any size, for timing. The default is the shape of SUN397's CNN features.

The folder gets view0.npy, view1.npy, truth.npy and seeds.csv. Class sizes have a long tail. A class is a bent sheet
in a hidden space, and a view is a rectified random map of that space, under noise of its own.
"""

import argparse
from pathlib import Path

import numpy as np

HIDDEN, SHEET, STEP = 96, 6, 10_000


def make_data(folder: Path, rows: int, width: int, classes: int, seeds_per_class: int) -> None:
    rng = np.random.default_rng(0)

    def gaussian(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    popularity = np.arange(10, 10 + classes) ** -0.7
    truth = rng.choice(classes, rows, p=popularity / popularity.sum())
    centres = 0.6 * gaussian(classes, HIDDEN)
    tilts = 0.2 * gaussian(classes, SHEET, HIDDEN)
    bend = gaussian(SHEET, HIDDEN)
    strengths = np.linspace(1, 0.15, HIDDEN, dtype=np.float32)[:, None] ** 2 / 4
    maps = [strengths * gaussian(HIDDEN, width) for _ in range(2)]
    folder.mkdir(parents=True, exist_ok=True)
    views = [np.lib.format.open_memmap(folder / f"view{v}.npy", "w+", np.float32, (rows, width)) for v in range(2)]
    for start in range(0, rows, STEP):
        labels = truth[start : start + STEP]
        place = gaussian(len(labels), SHEET)
        hidden = centres[labels] + (place[:, None] @ tilts[labels])[:, 0] + 0.3 * np.sin(place) @ bend
        for view, mapping in zip(views, maps, strict=True):
            signal = (hidden + 0.9 * gaussian(*hidden.shape)) @ mapping
            view[start : start + STEP] = np.maximum(signal + 0.4 * gaussian(*signal.shape), 0)
    np.save(folder / "truth.npy", truth)
    seeds = np.sort(np.concatenate([np.flatnonzero(truth == label)[:seeds_per_class] for label in range(classes)]))
    np.savetxt(folder / "seeds.csv", np.column_stack([seeds, truth[seeds]]), "%d", ",", header="id,label", comments="")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for option, default in (("--rows", 108_754), ("--width", 4096), ("--classes", 397), ("--seeds-per-class", 30)):
        parser.add_argument(option, type=int, default=default)
    make_data(**vars(parser.parse_args()))
