"""Score and time the encoders on raw input: a mixed table, a folder of images, and a generated table."""

import argparse
import gzip
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import LogisticRegression

import dist_smmcl


def relabel(view: Path, folder: Path) -> dist_smmcl.Result:
    """The draws share a store, and so an encoding. Each drops the last one's seeds, which takes `force`."""
    return dist_smmcl.label(views=view, labels=folder / "seeds.csv", store=folder / "s.zarr", force=True, quiet=True)


def mixed(options: argparse.Namespace, folder: Path) -> None:
    """Label one file, whose column `label` has the truth, from random seeds."""
    truth, scores = pd.read_parquet(options.file).label.astype(str).to_numpy(object), []
    for draw in range(options.draws):
        seeds = np.random.default_rng(draw).choice(len(truth), options.seeds, replace=False)
        pd.DataFrame({"id": seeds, "label": truth[seeds]}).to_csv(folder / "seeds.csv", index=False)
        result = relabel(options.file, folder)
        scores.append(100 * np.delete(result.to_frame().label.to_numpy(object) == truth, seeds).mean())
        encoded = [stage for stage in result.run.seconds if stage.startswith("encod")]
        print(f"draw {draw}: {scores[-1]:.1f}%, encoding stages that ran: {len(encoded)}", flush=True)
    print(f"mean {np.mean(scores):.1f}%")


def fashion(options: argparse.Namespace, folder: Path) -> None:
    """Label PNG files of Fashion-MNIST's test set, beside logistic regression on the same embeddings."""
    with gzip.open(options.data / "t10k-images-idx3-ubyte.gz") as file:
        pixels = np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 28, 28)[: options.rows]
    with gzip.open(options.data / "t10k-labels-idx1-ubyte.gz") as file:
        truth = np.frombuffer(file.read(), np.uint8, offset=8)[: options.rows]
    (images := folder / "images").mkdir(exist_ok=True)
    for row, picture in enumerate(pixels):
        Image.fromarray(picture).save(images / f"{row}.png")
    scores = []
    for draw in range(options.draws):
        seeds = pd.Series(truth).groupby(truth).sample(5, random_state=draw).index.to_numpy()
        pd.DataFrame({"id": [f"{row}.png" for row in seeds], "label": truth[seeds]}).to_csv(folder / "seeds.csv")
        result = relabel(images, folder)
        embeddings = result.run.dataset.inputs[0].encodings[0].reader().read(0, len(truth))
        labels = {"dist_smmcl": result.to_frame().label.astype(int).to_numpy()}
        for penalty in 1, 0.1, 0.01:
            model = LogisticRegression(alpha=penalty, max_iter=1000).fit(embeddings[seeds], truth[seeds])
            labels[f"logistic regression, alpha {penalty}"] = model.predict(embeddings)
        scores.append({name: 100 * np.delete(each == truth, seeds).mean() for name, each in labels.items()})
        print(f"draw {draw}:", *(f"{score:.1f}" for score in scores[-1].values()), flush=True)
    print(pd.DataFrame(scores).mean().round(1).to_string())


def write_table(path: Path, size: int) -> np.ndarray:
    """Write numbers with gaps, categories, a boolean and a date, and return the rows' classes."""
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 5, size)
    numbers = rng.normal(size=(5, 6))[truth] + rng.normal(size=(size, 6))
    frame = pd.DataFrame(np.where(rng.random(numbers.shape) < 0.05, np.nan, numbers)).add_prefix("x")
    for name, count in ("country", 20), ("plan", 5):
        codes = np.where(rng.random(size) < 0.5, truth, rng.integers(0, count, size))
        frame[name] = np.array([f"{name} {code}" for code in range(count)])[codes]
    frame["paid"] = rng.random(size) < 0.2 * truth
    frame["opened"] = pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 700, size), "D")
    frame.to_parquet(path)
    return truth


def table(options: argparse.Namespace, folder: Path) -> None:
    """Label a generated table, and compare this process's peak memory with the plan."""
    from dist_smmcl.cli import main

    truth = write_table(folder / "table.parquet", options.rows)
    pd.DataFrame({"id": range(200), "label": truth[:200]}).to_csv(folder / "seeds.csv", index=False)
    files = {"view": "table.parquet", "labels": "seeds.csv", "store": "s.zarr", "out": "labels.parquet"}
    start = time.perf_counter()
    if status := main(["label", *(f"--{option}={folder / name}" for option, name in files.items())]):
        raise SystemExit(status)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    right = (pd.read_parquet(folder / "labels.parquet").label.astype(int) == truth)[200:].mean()
    print(f"{right:.1%} right in {time.perf_counter() - start:.0f} s, with a peak of {peak:.2f} GiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    for function in mixed, fashion, table:
        part = parts.add_parser(function.__name__, help=function.__doc__)
        part.set_defaults(function=function)
        part.add_argument("--folder", type=Path, help="keep the files and the store here")
        if function is mixed:
            part.add_argument("file", type=Path)
            part.add_argument("--seeds", type=int, default=200)
        else:
            part.add_argument("--rows", type=int, default=5000 if function is fashion else 1_000_000)
        if function is fashion:
            part.add_argument("data", type=Path, help="the folder of Debian's dataset-fashion-mnist")
        if function is not table:
            part.add_argument("--draws", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        kept = arguments.folder or Path(temporary)
        kept.mkdir(exist_ok=True)
        arguments.function(arguments, kept)
