"""Images as the unit embeddings of a timm model, on a GPU if there is one."""

import io
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
import xxhash

from dist_smmcl.cluster.workspace import Workspace
from dist_smmcl.config.recipe import EncoderRecipe
from dist_smmcl.encoders.models import Model, loading
from dist_smmcl.encoders.protocol import Encoder, Output
from dist_smmcl.errors import InputError
from dist_smmcl.importing import IMPORTING
from dist_smmcl.io.failures import Outage
from dist_smmcl.io.kinds import Kind
from dist_smmcl.io.locations import Location
from dist_smmcl.io.quoting import redact
from dist_smmcl.store import content_hash

if TYPE_CHECKING:
    from PIL.Image import Image

THUMBNAIL_SIDE = 72
_FILES = ["config.json"], ["model.safetensors"]
_FORMATS = "JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF"
"""Pillow would try others whatever the suffix, and runs another program for some."""
_REMEDY = (
    "Check the name and the network; or give --image-model a folder with a timm model's config.json and "
    "model.safetensors."
)
_BATCH_ROWS, _FILES_PER_TASK, _MEASURED = 16, 2048, 64
_CPU_PIXELS = 4 * 224**2
"""What a processor takes at a time. More would leave its cache, and be slower."""
_loaded: dict[tuple[str, int], tuple[Any, Any]] = {}
_lock = threading.Lock()


class ImageEncoder(Encoder, frozen=True, tag="images"):
    model: Model
    side: int
    """Of the square that the model sees, in pixels."""

    fewest_rows: ClassVar[int] = _BATCH_ROWS

    def encode(self, cells: pa.Table) -> Output:
        paths = cells.column(0).to_pylist()
        values, thumbnails = np.full((len(paths), self.width), np.nan, np.float32), [b""] * len(paths)
        filled = [row for row, path in enumerate(paths) if path]
        for start in range(0, len(filled), _BATCH_ROWS):
            rows, squares = filled[start : start + _BATCH_ROWS], []
            for row in rows:
                image = open_image(paths[row], self.side)
                squares.append(_square(image, self.side))
                thumbnails[row] = _thumbnail(image)
            values[rows] = _embed(self.model, self.side, np.stack(squares))
        return Output(values, thumbnails)

    def row_keys(self, work: Workspace, cells: pa.Table) -> np.ndarray:
        """A file is known by its bytes, so one that was renamed is not encoded again, and one that was edited is."""
        paths = cells.column(0).to_pylist()
        groups = [paths[start : start + _FILES_PER_TASK] for start in range(0, len(paths), _FILES_PER_TASK)]
        with work.timed("read"):
            return np.concatenate(work.map(_file_digests, groups))


def image_encoder(name: str, column: str, sample: Sequence[str], recipe: EncoderRecipe) -> ImageEncoder:
    """Fetch a model, and see that it runs. `sample` has the paths of some of the images."""
    require_timm()
    sides = [max(open_image(path).size) for path in list(filter(None, sample))[:_MEASURED]]
    side = recipe.image_side // 2 if 2 * max(sides, default=0) <= recipe.image_side else recipe.image_side
    with loading(name, _REMEDY):
        model = Model.find(name, _FILES)
    width = _embed(model, side, np.zeros((1, side, side, 3), np.uint8)).shape[1]
    return ImageEncoder(content_hash(model.digest, side), {column: Kind.IMAGE}, width, model, side)


def require_timm() -> None:
    if find_spec("timm") is None:
        raise InputError("images need the extra `images`, on every worker too: pip install 'dist-smmcl[images]'.")


def open_image(path: str, side: int | None = None) -> "Image":
    """Return an image upright and in RGB. A JPEG may be decoded at a smaller size, down to `side`."""
    with IMPORTING:
        from PIL import Image, ImageOps

    content = _bytes_of(path)
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if side is not None:
            image.draft("RGB", (2 * side, 2 * side))
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith(("I", "F")):  # Pillow would clip deeper values at 255.
            values = np.asarray(image, float)
            image = Image.fromarray((255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "its format is unknown" if isinstance(error, Image.UnidentifiedImageError) else str(error)[:200]
        raise InputError(f"{redact(path)}: is not a readable image ({cause}). Replace or remove it.") from None


def _bytes_of(path: str) -> bytes:
    location = Location.of(path)
    try:
        return location.read_bytes()
    except Outage:
        raise
    except OSError as error:
        raise InputError(
            f"{location.origin}: the image cannot be opened ({error.strerror or type(error).__name__}). A relative "
            "path starts in its table's folder, and every worker must see the file."
        ) from None


def _file_digests(paths: Sequence[str]) -> np.ndarray:
    return np.array([xxhash.xxh3_64_intdigest(_bytes_of(path)) if path else 0 for path in paths], np.uint64)


def _square(image: "Image", side: int) -> np.ndarray:
    with IMPORTING:
        from PIL import ImageOps

    return np.asarray(ImageOps.fit(image, (side, side)))


def _thumbnail(image: "Image") -> bytes:
    """Shrink the image in place, and return it as a JPEG."""
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=70, optimize=True, comment=b"")
    return file.getvalue()


def _embed(model: Model, side: int, squares: np.ndarray) -> np.ndarray:
    """Return unit embeddings of bytes of shape (images, side, side, 3)."""
    require_timm()
    with loading(model.name, _REMEDY):
        with IMPORTING:
            import torch

        network, device = _load(model, side)
        mean, std = (torch.tensor(network.pretrained_cfg[name], device=device) for name in ("mean", "std"))
        torch.set_num_threads(1)  # tasks are the unit of parallelism
        with torch.inference_mode():
            pixels = (torch.from_numpy(squares).to(device) / 255 - mean) / std
            step = max(_CPU_PIXELS // side**2, 1) if device.type == "cpu" else len(pixels)
            embeddings = torch.cat([network(part) for part in pixels.permute(0, 3, 1, 2).split(step)])
            return torch.nn.functional.normalize(embeddings.float()).cpu().numpy()


def _load(model: Model, side: int) -> tuple[Any, Any]:
    """Return the network without its classifier, and its device. This process's threads share them."""
    with IMPORTING:
        import timm
        import torch

    with _lock:
        if (model.digest, side) not in _loaded:
            name = f"local-dir:{model.paths()[0].parent}"  # timm takes model.safetensors before any other file
            with torch.device("meta"):
                is_fixed = timm.create_model(name).pretrained_cfg.get("fixed_input_size")
            network = timm.create_model(
                name, pretrained=True, num_classes=0, **({"img_size": side} if is_fixed else {})
            )
            device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
            _loaded[model.digest, side] = network.eval().to(device), device
        return _loaded[model.digest, side]
