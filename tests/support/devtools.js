// Runs in a DevTools window, and asks the Memory panel's own engine what the panel's views ask it.
let snapshot;

// Returns what DevTools complains of.
async function load(text) {
  const engine = await import("./entrypoints/heap_snapshot_worker/heap_snapshot_worker.js");
  const problems = [];
  const hear = ({ eventName, data }) => eventName && eventName !== "ProgressUpdate" && problems.push(data);
  const dispatcher = new engine.HeapSnapshotWorkerDispatcher.HeapSnapshotWorkerDispatcher(hear);
  const loader = new engine.HeapSnapshotLoader.HeapSnapshotLoader(dispatcher);
  loader.write(text);
  loader.close();
  const channel = new MessageChannel();
  new engine.HeapSnapshot.SecondaryInitManager(channel.port2);
  const warn = console.warn;
  console.warn = (problem) => problems.push(problem);
  snapshot = await loader.buildSnapshot(channel.port1);
  console.warn = warn;
  return problems;
}

function summary() {
  const rows = Object.values(snapshot.getAggregatesByClassKey(false));
  return Object.fromEntries(rows.map((row) => [row.name, { count: row.count, size: row.self, nodes: row.idxs }]));
}

function describe(edge) {
  const node = edge.node();
  const { name, type } = edge.serialize();
  return { via: name, type, index: node.nodeIndex, name: node.name(), retained: node.retainedSize() };
}

function collect(edges) {
  const all = [];
  for (; edges.hasNext(); edges.next()) all.push(describe(edges.item()));
  return all;
}

function children(index) {
  return collect(snapshot.createNode(index).edges());
}

function retainers(index) {
  return collect(snapshot.createNode(index).retainers()).filter((edge) => edge.type !== "weak");
}

function edgesNamed(name) {
  const found = [];
  for (let index = 0; index < snapshot.nodes.length; index += snapshot.nodeFieldCount) {
    for (const edges = snapshot.createNode(index).edges(); edges.hasNext(); edges.next()) {
      if (edges.item().name() === name) found.push(describe(edges.item()));
    }
  }
  return found;
}

function census() {
  const ids = new Set();
  let unreached = 0;
  for (let index = 0; index < snapshot.nodes.length; index += snapshot.nodeFieldCount) {
    const node = snapshot.createNode(index);
    ids.add(node.id());
    unreached += node.distance() < 0;
  }
  return { repeated: snapshot.nodeCount - ids.size, unreached };
}
