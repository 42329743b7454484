"""Arrow files and streams (Feather among them), and JSON Lines."""

import pyarrow as pa

from dist_smmcl.errors import InputError
from dist_smmcl.io.formats.tables import MemoryTable
from dist_smmcl.io.locations import Location

_JSON_BLOCK_BYTES = 2**24


def open_arrow(location: Location) -> MemoryTable:
    source = pa.memory_map(location.path) if location.is_local else pa.BufferReader(_bytes_of(location))
    is_file = source.read(6) == b"ARROW1"
    source.seek(0)
    return MemoryTable(location.origin, (pa.ipc.open_file if is_file else pa.ipc.open_stream)(source).read_all())


def open_json_lines(location: Location) -> MemoryTable:
    import pyarrow.json

    data = _bytes_of(location)
    if location.file_name.lower().endswith(".gz"):
        data = pa.input_stream(data, compression="gzip").read_buffer()

    def parse(schema: pa.Schema | None) -> pa.Table:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=_JSON_BLOCK_BYTES)
        return pyarrow.json.read_json(pa.BufferReader(data), options, pyarrow.json.ParseOptions(schema))

    try:
        table = parse(None)
        # JSON has no dates. Text that Arrow takes for one may be an id or a class, which stay as typed.
        if dates := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
            table = parse(pa.schema([(name, pa.string()) for name in dates])).select(table.column_names)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{location.origin}: {str(error)[:200]}. Write one JSON object on each line, with one type for each key."
        ) from None
    return MemoryTable(location.origin, table)


def _bytes_of(location: Location) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with location.open() as file:
        while piece := file.read(2**24):
            sink.write(piece)
    return sink.getvalue()
