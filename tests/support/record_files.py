"""Reads and writes the files of a record, from docs/record.md alone."""

import struct
import zlib

NAMES = 1
FACTS, LOCATIONS, FRAMES, SITES, CLOCKS, CHANGES, TICKS, SAMPLES = range(2, 10)
GAUGES, FORKS, CHILD_FREES, RESERVES, OPEN_SCOPES = range(10, 15)
DEATHS, BOOKS, STOCKS, HIGH_WATER_PARTS, HIGH_WATERS, CRESTS = range(15, 21)
NODES, EDGES, NATIVE_FRAMES, ENDING, TRACED, MENTIONS = range(2, 8)
PACKED_AS = {8: NODES, 9: EDGES}


def encode_numbers(numbers):
    out = bytearray()
    for number in numbers:
        number %= 1 << 64
        while number >= 0x80:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)
    return bytes(out)


def decode_numbers(payload):
    numbers, number, shift = [], 0, 0
    for byte in payload:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    return numbers


def payload_of(rows):
    if isinstance(rows, (bytes, bytearray)):
        return encode_numbers([0, len(rows)]) + bytes(rows)
    return encode_numbers([len(rows[0]), len(rows), *(value for row in rows for value in row)])


def header(sort):
    return b"STANCH\n" + sort.encode() + struct.pack("<I", 1)


def entry(table, payload):
    rest = struct.pack("<II", table, len(payload)) + payload
    return struct.pack("<I", zlib.crc32(rest)) + rest


def entries_of(content):
    """Each entry's table and payload."""
    at = len(header("T"))
    while at < len(content):
        checksum, table, length = struct.unpack_from("<III", content, at)
        assert checksum == zlib.crc32(content[at + 4 : at + 12 + length])
        yield table, content[at + 12 : at + 12 + length]
        at += 12 + length


def packed_payload_of(rows):
    numbers = [len(rows[0]), len(rows)]
    for before, row in zip([[0] * len(rows[0]), *rows], rows):
        changes = [new - old for old, new in zip(before, row)]
        numbers.append(sum(bool(change) << column for column, change in enumerate(changes)))
        numbers += [2 * abs(change) - (change < 0) for change in changes if change]
    return encode_numbers(numbers)


def unpacked_rows(payload):
    numbers = iter(decode_numbers(payload))
    row = [0] * next(numbers)
    for _ in range(next(numbers)):
        changed = next(numbers)
        for column in range(changed.bit_length()):
            if changed >> column & 1:
                number = next(numbers)
                row[column] += number >> 1 ^ -(number & 1)
        yield row.copy()


def read(path):
    """A list of rows for each table, and bytes for the names."""
    tables = {table: [] for table in range(FACTS, OPEN_SCOPES + 1)}
    tables[NAMES] = bytearray()
    content = path.read_bytes()
    for table, payload in entries_of(content):
        if table == NAMES:
            tables[NAMES] += payload[-decode_numbers(payload[:6])[1] :]
        elif content.startswith(b"STANCH\nG") and table in PACKED_AS:
            tables[PACKED_AS[table]] += unpacked_rows(payload)
        else:
            columns, _, *values = decode_numbers(payload)
            rows = (values[at : at + columns] for at in range(0, len(values), columns))
            tables.setdefault(table, []).extend(rows)
    return tables


def write(path, sort, tables):
    entries = (entry(table, payload_of(rows)) for table, rows in sorted(tables.items()) if rows)
    path.write_bytes(header(sort) + b"".join(entries))
