// A table that shows its first rows, and more on request.
import { h } from "dom";
import { grouped, table } from "parts";

/** `total` also counts the rows that were not sent. How many are shown is kept in `place`, under `key`. */
export function longTable(place, { key, first, head, items, drawRow, total, redraw }) {
  place.rows ??= {};
  const most = place.rows[key] ?? first;
  function showMore() {
    place.rows[key] = most * 5;
    redraw();
  }
  let footer = null;
  if (items.length > most) {
    footer = h("button", { onclick: showMore }, `Show more of the ${grouped(total)}`);
  } else if (total > items.length) {
    footer = h("p.muted", `The other ${grouped(total - items.length)} are in the eval's report.`);
  }
  return [table(head, items.slice(0, most).map(drawRow)), footer];
}
