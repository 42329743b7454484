"""Time the encoding stage beside the libraries' own calls on the same cores, and see that a second run does nothing."""

import argparse
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from dask.system import CPU_COUNT
from PIL import Image

from dist_smmcl.cluster.engine import open_engine
from dist_smmcl.config.settings import make_settings
from dist_smmcl.encoders.stage import encode
from dist_smmcl.io import as_collection
from dist_smmcl.jobs.label import plan_job
from dist_smmcl.jobs.workspace import open_workspace

SETTINGS = make_settings()
RECIPE = SETTINGS.recipe.encoders
WORDS = "my order card refund was late please help cancel the account and a new password for delivery today".split()  # noqa: SIM905


def stage_seconds(values: list[str], store: Path) -> dict[str, float]:
    """Return the time of each stage that ran. Loading a model is none of them."""
    rows = as_collection(pd.DataFrame({"cell": values}))
    with open_engine() as engine, open_workspace(engine, plan_job(rows, 2, SETTINGS, engine), store) as work:
        encode(work, rows, SETTINGS)
    return {stage: seconds for stage, seconds in work.seconds.items() if stage.startswith("encoding")}


def fastembed_call(texts: list[str]) -> Callable[[], object]:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(RECIPE.text_model, PoolingType.MEAN, True, ModelSource(hf=RECIPE.text_model), 384)
    model = TextEmbedding(RECIPE.text_model, threads=CPU_COUNT)
    return lambda: list(model.embed(sorted(texts, key=len), batch_size=32))


def timm_call(paths: list[str]) -> Callable[[], object]:
    import timm
    import torch

    torch.set_num_threads(CPU_COUNT)
    network = timm.create_model(f"hf-hub:{RECIPE.image_model}", True, num_classes=0, img_size=RECIPE.image_side).eval()
    transform = timm.data.create_transform(input_size=RECIPE.image_side, crop_pct=1)

    @torch.inference_mode()
    def call() -> None:
        for start in range(0, len(paths), 16):
            network(torch.stack([transform(Image.open(path)) for path in paths[start : start + 16]]))

    return call


def compare(values: list[str], view: str, store: Path, library: str, prepare: Callable) -> None:
    ours = stage_seconds(values, store)[f"encoding view0.{view}"]
    print(f"dist_smmcl: {len(values) / ours:.1f} rows/s, in {ours:.1f} s")
    print(f"  a second run encodes for {sum(stage_seconds(values, store).values()):.1f} s")
    if not find_spec(library):
        print(f"{library} is not installed")
        return
    call, start = prepare(values), time.perf_counter()
    call()
    print(f"{library}: {len(values) / (time.perf_counter() - start):.1f} rows/s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=4096)
    parser.add_argument("--images", type=int, default=256)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "s.zarr")
        if texts := [" ".join(rng.choice(WORDS, rng.integers(5, 25))) for _ in range(options.texts)]:
            compare(texts, "text", store, "fastembed", fastembed_call)
        paths = [f"{folder}/{number}.jpg" for number in range(options.images)]
        for path in paths:
            Image.fromarray(rng.integers(0, 255, (24, 32, 3), np.uint8)).resize((400, 300)).save(path)
        if paths and find_spec("timm"):
            compare(paths, "cell", store, "timm", timm_call)
