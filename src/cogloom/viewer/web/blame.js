// Where an eval's failures began.
import { h } from "dom";
import { drawBlock } from "blocks";
import { section, table } from "parts";

/** Marks the nodes in which failures began, and returns the picture's caption. */
export function lightBlame(picture, { causes }, place) {
  const boxOf = (node) => picture.data.boxes.find((box) => box.node === node)?.id;
  const counts = Object.fromEntries(Object.entries(causes).map(([node, failures]) => [boxOf(node), failures]));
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
    shown = rows.filter((row) => row.cause?.node === place.blamed);
    const button = h("button.quiet", { onclick: showAll }, "Show all");
    filterNote = h("p", `Only those that began in ${place.blamed}. `, button);
  }
  const element = section(title, filterNote, table(head, shown.map((row) => drawBlock(row.cells))), drawBlock(regrets));
  element.classList.add("blame");
  return element;
}
