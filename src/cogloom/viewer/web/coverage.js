// The edges that an eval's cases took, laid over the graph.

export function lightCoverage(picture, edges) {
  const counts = countEdges(picture, edges);
  const choices = countEntrances(picture.data, edges, counts);
  picture.count(counts, true);
  picture.light("passed-through", ...findReached(picture.data, counts, choices));
}

/** Returns how often each arrow was taken, by id. The boxes at its ends count as reached. */
function countEdges(picture, edges) {
  const counts = {};
  for (const edge of edges) {
    const box = picture.data.boxes.find(({ node }) => node === edge.from);
    if (!box || !edge.count) continue;
    for (const arrow of picture.arrowsOf(box.id, edge.route)) {
      counts[arrow.id] = edge.count;
      counts[box.id] = 1;
      counts[arrow.target] = 1;
    }
  }
  return counts;
}

/**
 * Adds the entrances to `counts`, and returns those that are choices.
 * An entrance that is a choice has a count of its own. Any other was taken if its node was reached.
 */
function countEntrances({ boxes, arrows }, edges, counts) {
  const boxWith = (id) => boxes.find((box) => box.id === id);
  const starts = edges.filter((edge) => edge.from.endsWith("__start__"));
  const timesChosen = new Map(starts.map((edge) => [edge.to, edge.count]));
  const choices = new Set();
  for (const arrow of arrows.filter(({ way }) => !way)) {
    const box = boxWith(arrow.target.replace(/_entry$/, ""));
    const subgraph = boxWith(arrow.owner)?.node;
    const end = subgraph ? `${subgraph}/end` : "end";
    const chosen = timesChosen.get(box.node ?? end);
    if (chosen !== undefined) choices.add(arrow);
    if (chosen ?? counts[box.id]) {
      counts[arrow.id] = chosen ?? 1;
      counts[arrow.source] = 1;
    }
  }
  return choices;
}

/**
 * Returns the ids of all the boxes and arrows that a case reached.
 * A probe's own edge is no part of the coverage, and is taken whenever the probe is reached.
 */
function findReached({ boxes, arrows }, counts, choices) {
  const probes = new Set(boxes.filter((box) => box.kind === "probe").map((box) => box.id));
  const reached = new Set([...Object.keys(counts), "entry"]);
  for (const id of reached) {
    if (!probes.has(id) && id !== "entry") continue;
    for (const arrow of arrows) {
      if (arrow.source === id && !choices.has(arrow)) reached.add(arrow.id).add(arrow.target);
    }
  }
  return reached;
}
