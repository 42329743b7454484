"""Opens a table in whichever format its name says."""

from dist_smmcl.errors import InputError
from dist_smmcl.io.formats.arrow_files import open_arrow, open_json_lines
from dist_smmcl.io.formats.containers import VectorTable, open_arrays
from dist_smmcl.io.formats.delimited import DelimitedTable
from dist_smmcl.io.formats.folders import StackedTable, parts_in
from dist_smmcl.io.formats.image_folders import ImageTable, is_image
from dist_smmcl.io.formats.tables import MemoryTable, Table
from dist_smmcl.io.formats.workbooks import open_workbook
from dist_smmcl.io.locations import ARRAY_FORMATS, Location, format_by_name
from dist_smmcl.io.specs import Spec


def open_table(spec: Spec) -> Table:
    """Open a file, a folder, a pattern or a DataFrame. In a file of arrays, the vectors are the columns."""
    location = spec.location
    if location.frame is not None:
        return MemoryTable.of_frame(location.origin, location.frame)
    if location.is_pattern:
        files = location.matches()
        if any(is_image(file.file_name) for file in files):
            return ImageTable(location.origin, [file.path.removeprefix(location.root) for file in files])
        if any(file.format() in ARRAY_FORMATS for file in files):
            raise InputError(f"{spec.origin}: matches files that are not tables. Narrow the pattern.")
        return StackedTable(location, files, [], lambda file: open_table(spec.at(file)))
    if location.format() in ARRAY_FORMATS:
        return VectorTable(location.origin, open_arrays(location))
    if location.is_folder():
        parts, strays = parts_in(location)
        if not parts:
            return ImageTable(location.origin, strays)
        return StackedTable(location, parts, strays, lambda file: _open_file(file, spec.header))
    if is_image(location.file_name):
        return ImageTable(location.origin, [location.file_name])
    return _open_file(location, spec.header)


def _open_file(location: Location, header: bool | None) -> Table:
    match format_by_name(location.file_name):
        case "text":
            return DelimitedTable(location, header)
        case "xlsx":
            return open_workbook(location, header)
        case "arrow":
            return open_arrow(location)
        case "jsonl":
            return open_json_lines(location)
        case _:
            from dist_smmcl.io.formats.parquet import ParquetTable

            return ParquetTable(location)
