"""usage: PYTHONPATH=tests/support python tests/fuzz/shrink.py RUN SEED

Makes a seed of a few KiB from the run's largest timeline and its newest snapshot. It keeps the sites that held most,
their blocks, and the ways to those. pieces.h describes a seed.
"""

import struct
import sys
from collections import Counter, defaultdict, deque
from pathlib import Path

import record_files as files

RUN, TIMELINE, GRAPH, OLDER_GRAPH, OUT_OF_MEMORY = range(5)
PEAK, LIFETIMES = 13, 14
FIXED_SITES, KEPT_SITES, KEPT_BLOCKS, MOST_DEAD_HOLDERS, NODE_ROOT = 6, 6, 5, 12, 8
TIMELINE_NAMES = {files.FACTS: (0, 1), files.LOCATIONS: (0, 1), files.OPEN_SCOPES: (0, 6, 7, 9)}
GRAPH_NAMES = {files.NODES: (5, 6), files.EDGES: (2,), files.NATIVE_FRAMES: (3, 4), files.MENTIONS: (1, 2)}


def keep_rows(tables, table, kept, referrers):
    """Returns each kept row's new number. What refers to another row then refers to row 0."""
    numbers = {old: new for new, old in enumerate(sorted({0, *kept}))}
    tables[table] = [tables[table][old] for old in numbers]
    for referrer, column in referrers:
        for row in tables[referrer]:
            row[column] = numbers.get(row[column], 0)
    return numbers


def shrink_names(tables, columns):
    old, new, places = tables[files.NAMES], bytearray(1), {b"": 0}
    for table, indices in columns.items():
        for row in tables[table]:
            for index in indices:
                name = bytes(old[row[index] : old.index(0, row[index])])
                if name.startswith(b"/"):
                    name = name.partition(b"-packages")[2] or name.rpartition(b"/")[2]
                if name not in places:
                    places[name] = len(new)
                    new += name + b"\0"
                row[index] = places[name]
    tables[files.NAMES] = new


def shrink_timeline(tables, lifetimes):
    weights = Counter()
    for site, live, *_ in tables[files.CHANGES]:
        weights[site] += live if site >= FIXED_SITES and live < 1 << 63 else 0
    sites = {site for site, _ in weights.most_common(KEPT_SITES)} | {row[1] for row in tables[files.OPEN_SCOPES]}
    sites |= {site for row in lifetimes for site in row[5:7]}
    tables[files.DEATHS] = []
    tables[files.HIGH_WATER_PARTS] = [row for row in tables.get(files.HIGH_WATER_PARTS, []) if row[0] in sites]
    tables[files.HIGH_WATERS] = tables.get(files.HIGH_WATERS, [])[-1:]
    changes = tables[files.CHANGES]
    for sample in tables[files.SAMPLES]:
        sample[3] = sum(change[0] in sites for change in changes[: sample[3]])
    tables[files.CHANGES] = [change for change in changes if change[0] in sites]
    referrers = [(files.CHANGES, 0), (files.CHILD_FREES, 0), *((files.OPEN_SCOPES, column) for column in (1, 8, 10))]
    referrers += [(files.HIGH_WATER_PARTS, 0), (files.HIGH_WATERS, 2)]
    numbers = keep_rows(tables, files.SITES, {*range(FIXED_SITES), *sites}, referrers)
    frames = set()
    for frame, *_ in tables[files.SITES]:
        while frame:
            frames.add(frame)
            frame = tables[files.FRAMES][frame][0]
    keep_rows(tables, files.FRAMES, frames, [(files.FRAMES, 0), (files.SITES, 0)])
    locations = {row[1] for row in tables[files.FRAMES] + tables[files.CLOCKS]}
    keep_rows(tables, files.LOCATIONS, locations, [(files.FRAMES, 1), (files.CLOCKS, 1)])
    shrink_names(tables, TIMELINE_NAMES)
    return numbers


def choose_nodes(nodes, edges, sites):
    targets, sources = defaultdict(list), defaultdict(list)
    for source, target, _, strength, _ in edges:
        if strength not in (2, 3):
            targets[source].append(target)
            sources[target].append(source)
    parents = {number: 0 for number, node in enumerate(nodes) if node[1] & NODE_ROOT}
    queue = deque(parents)
    while queue:
        source = queue.popleft()
        for target in targets[source]:
            if target not in parents:
                parents[target] = source
                queue.append(target)
    kept = set()
    for site in sites:
        largest = sorted((node[2], node[9], number) for number, node in enumerate(nodes) if node[8] == site)
        for _, _, number in largest[-KEPT_BLOCKS:]:
            holders = [number]
            for holder in holders:
                if holder in parents:
                    holders += [parents[holder]] if parents[holder] else []
                elif len(holders) < MOST_DEAD_HOLDERS:
                    holders += [source for source in sources[holder] if source not in holders][:3]
            kept.update(holders)
    return kept


def shrink_graph(tables, sites):
    nodes = tables[files.NODES]
    kept = choose_nodes(nodes, tables[files.EDGES], [site for site in sites if site >= FIXED_SITES])
    tables[files.TRACED] = [row for row in tables[files.TRACED] if row[0] in kept]
    kept |= {row[0] for row in tables[files.MENTIONS]} - {0}
    for source, target, _, strength, _ in tables[files.EDGES]:
        if source not in kept and strength == 1 and nodes[target][3] > 1:
            nodes[target][3] -= 1
    tables[files.EDGES] = [edge for edge in tables[files.EDGES] if edge[0] in kept and edge[1] in kept]
    tables[files.ENDING][0][4:5] = [max(kept)]
    referrers = [(files.EDGES, 0), (files.EDGES, 1), (files.ENDING, 4), (files.TRACED, 0), (files.MENTIONS, 0)]
    keep_rows(tables, files.NODES, kept, referrers)
    tables[files.NATIVE_FRAMES] = [frame for frame in tables[files.NATIVE_FRAMES] if frame[0] in sites][:8]
    for table, column in (files.NODES, 8), (files.NATIVE_FRAMES, 0), (files.ENDING, 3):
        for row in tables[table]:
            row[column] = sites.get(row[column], 0)
    shrink_names(tables, GRAPH_NAMES)


def pieces_of(file, tables):
    payloads = {table: files.payload_of(rows) for table, rows in sorted(tables.items()) if rows}
    for packed, plain in files.PACKED_AS.items():
        if file in (GRAPH, OUT_OF_MEMORY, PEAK) and payloads.pop(plain, None):
            payloads[packed] = files.packed_payload_of(tables[plain])
    return b"".join(struct.pack("<BBH", file, table, len(payload)) + payload for table, payload in payloads.items())


def read_lifetimes(path):
    for _, payload in files.entries_of(path.read_bytes()):
        columns, _, *values = files.decode_numbers(payload)
        yield from (values[at : at + columns] for at in range(0, len(values), columns))


def shrink(run):
    path = max(run.glob("*.timeline"), key=lambda path: path.stat().st_size)
    timeline = files.read(path)
    lifetimes = [row for file in run.glob(f"{path.stem}.lifetimes") for row in read_lifetimes(file) if row[3] >> 21]
    sites = shrink_timeline(timeline, lifetimes)
    seed = b"\0" + pieces_of(RUN, files.read(run / "run.stanch")) + pieces_of(TIMELINE, timeline)
    seed += pieces_of(LIFETIMES, {1: [[*row[:5], sites[row[5]], sites[row[6]], *row[7:]] for row in lifetimes]})
    for file, suffix in (GRAPH, "graph"), (OUT_OF_MEMORY, "oom"), (PEAK, "peak"):
        for snapshot in sorted(run.glob(f"{path.stem}.*{suffix}"))[-1:]:
            graph = files.read(snapshot)
            shrink_graph(graph, sites)
            seed += pieces_of(file, graph)
    return seed


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(shrink(Path(sys.argv[1])))
