// Where an eval's failures began.
import { h } from "dom";
import { drawBlock } from "blocks";
import { section, table } from "parts";

/** Returns the box of the node at a path. A node in a sub-agent or a closed subgraph has that of the node around it. */
function boxAround(picture, path) {
  const holders = picture.data.boxes.filter(({ node }) => node && `${path}/`.startsWith(`${node}/`));
  return holders.toSorted((one, other) => one.node.length - other.node.length).at(-1)?.id;
}

/** Marks the nodes in which failures began, and returns the picture's caption. */
export function lightBlame(picture, { causes }, place) {
  const boxOf = (path) => boxAround(picture, path);
  const counts = {};
  for (const [path, failures] of Object.entries(causes)) counts[boxOf(path)] = (counts[boxOf(path)] ?? 0) + failures;
  picture.badge(counts);
  picture.light("broken", ...Object.keys(counts));
  picture.light("selected", place.blamed && boxOf(place.blamed));
  return ["Where the failures began", h("span.muted", " · click a node for its cases")];
}

/** Lists the failures, or only those of the node that the person has clicked. */
export function blameSection({ title, head, rows, regrets }, place) {
  function showAll() {
    place.blamed = null;
    place.redraw();
  }
  let shown = rows;
  let filterNote = null;
  if (place.blamed) {
    shown = rows.filter((row) => row.node && `${row.node}/`.startsWith(`${place.blamed}/`));
    const button = h("button.quiet", { onclick: showAll }, "Show all");
    filterNote = h("p", `Only those that began in ${place.blamed}. `, button);
  }
  const element = section(title, filterNote, table(head, shown.map((row) => drawBlock(row.cells))), drawBlock(regrets));
  element.classList.add("blame");
  return element;
}
