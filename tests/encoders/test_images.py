"""These tests download the real models."""

import io
import re
import subprocess
from base64 import b64decode
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from dist_smmcl import SMMCL, Recipe
from dist_smmcl.encoders import images
from dist_smmcl.io import open_collection, read_seeds
from tests.cases import COMMAND

needs_timm = pytest.mark.skipif(not find_spec("timm"), reason="the extra `images` is not installed")
LABEL = "label --view photos --labels photos --store s.zarr --out out.csv"
CLASSES = "<b>stripes", "checks"


def draw(path, number):
    """Save stripes if the number is even, and else checks."""
    rng = np.random.default_rng(number)
    y, x = (np.mgrid[:40, :48] + rng.integers(12)) // 6
    picture = rng.uniform(30, 100, 3) + 130 * ((x + y * (number % 2)) % 2)[:, :, None] + rng.normal(0, 5, (40, 48, 3))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture.clip(0, 255).astype(np.uint8)).save(path)


@pytest.fixture(autouse=True)
def _photos(_in_a_new_folder):
    for number in range(70):
        draw(f"photos/{CLASSES[number % 2] if number < 6 else 'unlabelled'}/{number}.png", number)


def test_subfolders_give_the_seeds():
    Path("photos/notes.txt").write_text("no image")
    rows = open_collection(["photos"])
    seeds = read_seeds(["photos"], rows.size, rows.ids)
    assert rows.size == 70 and "  left out, as no images: 'notes.txt'" in rows.description
    assert seeds.classes.tolist() == list(CLASSES) and len(seeds.rows) == 6
    assert not [line for line in (*rows.description, *seeds.description) if "#" in line]
    assert open_collection(["photos/**/*.png"]).ids == rows.ids


@needs_timm
def test_a_quiet_command_prints_no_library_chatter():
    for number in range(10, 70):
        Path(f"photos/unlabelled/{number}.png").unlink()
    done = subprocess.run([*COMMAND, *LABEL.split(), "--quiet"], capture_output=True, text=True, check=True)
    assert done.stderr == ""


@needs_timm
def test_a_folder_is_labelled_updated_and_reported(run, encoded):
    run(LABEL)
    table = pd.read_csv("out.csv")
    assert table.label.tolist() == [CLASSES[int(Path(name).stem) % 2] for name in table.id]
    Path("photos/unlabelled/7.png").rename("photos/checks/7.png")
    draw("photos/unlabelled/8.png", 101)
    run(LABEL)
    assert encoded == {"images": 71}
    assert pd.read_csv("out.csv", index_col="id").label["unlabelled/8.png"] == "checks"

    draw("new/a.jpg", 200)
    Path("new/files.csv").write_text("id,image\na,a.jpg\n")
    run("predict --store s.zarr --view new/files.csv --out predicted.csv")
    assert pd.read_csv("predicted.csv").label.tolist() == [CLASSES[0]]

    Path("photos").rename("gone")
    run("report --store s.zarr --out report.html")
    page = Path("report.html").read_text()
    assert CLASSES[0] not in page
    for title in "Suspect seeds", "To label next", "Classes":
        section = page.partition(f"<h2>{title}</h2>")[2].partition("</section>")[0]
        found = re.findall(r'src="data:image/jpeg;base64,([^"]+)" alt="((?:unlabelled|checks)[^"]+)"', section)
        assert found
        for content, name in found:
            shown, original = Image.open(io.BytesIO(b64decode(content))), Image.open(f"gone/{name}")
            assert np.abs(np.asarray(shown, float) - np.asarray(original)).mean() < 15


@needs_timm
def test_the_embeddings_are_timms_own():
    import timm
    import torch

    name, paths = "timm/resnet18.a1_in1k", sorted(Path("photos").glob("*/*.png"))[:8]
    recipe = Recipe().with_values({"encoders.image_side": 40})
    model = SMMCL(image_model=name, recipe=recipe).fit(pd.DataFrame({"file": [*paths, None]}), [0, 1] * 4 + [-1])
    ours = model.run_.dataset.inputs[0].encodings[0].reader().read(0, 9)
    network = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(input_size=40, crop_pct=1)
    with torch.inference_mode():
        theirs = network(torch.stack([transform(Image.open(path)) for path in paths])).numpy()
    assert_allclose(ours[:8], theirs / np.linalg.norm(theirs, axis=1, keepdims=True), atol=1e-4)
    assert np.isnan(ours[8]).all()


def test_deep_transparent_and_turned_images_look_as_they_should():
    Image.fromarray(np.array([[0, 30_000, 60_000]], np.uint16)).save("deep.png")
    assert np.asarray(images.open_image("deep.png"))[0, :, 0].tolist() == [0, 127, 255]
    Image.new("RGBA", (2, 2)).save("clear.png")
    assert np.asarray(images.open_image("clear.png")).min() == 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (8, 4)).save("turned.jpg", exif=exif)
    assert images.open_image("turned.jpg").size == (4, 8)


@needs_timm
def test_unreadable_images_and_models_are_named(run):
    Path("model").mkdir()
    Path("model/config.json").write_text("{}")
    Path("model/pytorch_model.bin").write_text("a pickle")
    assert "it has no model.safetensors" in run(f"{LABEL} --image-model model", 2)
    Path("photos/checks/1.png").write_bytes(Path("photos/checks/1.png").read_bytes()[:200])
    assert "checks/1.png: is not a readable image" in run(LABEL, 2)
    Path("files.csv").write_text("file,label\nphotos/checks/3.png,a\nphotos/absent.png,b\n")
    message = run("label --view files.csv --labels files.csv#label --out out.csv", 2)
    assert "absent.png: the image cannot be opened" in message


def test_a_missing_extra_and_urls_in_cells_are_refused(run, monkeypatch):
    monkeypatch.setattr(images, "find_spec", lambda name: None)
    assert "dist-smmcl[images]" in run(LABEL, 2)
    Path("files.csv").write_text("file,label\nphotos/checks/3.png,a\nmemory://pictures/4.png,b\n")
    message = run("label --view files.csv --labels files.csv --out out.csv", 2)
    assert "line 3, column 'file'" in message and "not fetched" in message
