// Two evals side by side.
import { h, link } from "dom";
import { get, isLive } from "api";
import { drawBlock } from "blocks";
import { pager, section, table } from "parts";

export async function evalPairView({ query }, first, second) {
  const data = await get(`evals/${encodeURIComponent(first)}/${encodeURIComponent(second)}`, query);
  document.title = data.title;
  const pages = pager(data, isLive && ["compare-evals", ...data.ids], query, ["Back", "Next"]);
  const rows = data.rows.map((row) => drawBlock(row.cells));
  const swapLink = isLive && link(["compare-evals", ...data.ids.toReversed()], "Swap them");
  return h(".page.eval-pair",
    h(".title", h("h1", `Two evals of ${data.title}`), h(".links", swapLink)),
    h(".sides", drawBlock(data.sides)),
    drawBlock(data.figures),
    drawBlock(data.notices),
    data.total > 0 && section(data.heading, h(".changed", table(data.head, rows)), data.total > data.size && pages));
}
