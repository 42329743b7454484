"""Image files as a table: a row for each, with its path as the id and its subfolder as the label."""

from collections.abc import Sequence

import pyarrow as pa

from dist_smmcl.io import arrow
from dist_smmcl.io.formats.tables import MemoryTable
from dist_smmcl.io.locations import IMAGE_SUFFIXES
from dist_smmcl.io.quoting import listed

_UNLABELLED = ("unlabelled", "unlabeled", "unsorted", "unknown")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


class ImageTable(MemoryTable):
    """The images among some files, which are named by their paths from one folder."""

    def __init__(self, origin: str, names: Sequence[str]) -> None:
        images = [name for name in names if is_image(name)]
        paths, labels = arrow.from_strings(images), arrow.from_strings(map(_label, images))
        super().__init__(origin, pa.Table.from_arrays([paths, paths, labels], ["id", "image", "label"]))
        if strays := [name for name in names if not is_image(name)]:
            self.notes = (f"left out, as no images: {listed(strays, 3)}",)


def _label(path: str) -> str:
    folder = path.rpartition("/")[0].partition("/")[0]
    return "" if folder.casefold() in _UNLABELLED else folder
