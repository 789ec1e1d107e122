// How one graph is doing in production. Python has worked it out: see viewer/production.py.
import { address, fill, h } from "dom";
import { get, troubleFrom } from "api";
import { drawBlock } from "blocks";
import { drawFailures, watchBlames } from "failures";
import { Filters, scopeOf, toRequest } from "filters";
import { empty, table, when } from "parts";
import { setAddress } from "place";

const drawTile = ({ name, figure, note }) => h(".card", h("h3", name), h("b", figure), h("p.about", note));

function drawVersions({ head, rows }, scope) {
  function drawRow({ version, started, runs, failing, cells }) {
    const query = { ...scope, version, without_forks: true };
    const linkTo = (text, more) => (version ? h("a", { href: address(["runs"], { ...query, ...more }) }, text) : text);
    const name = [h("code", version ?? "No version"), h("p.muted", `from ${when(started)}`)];
    return [name, linkTo(runs), linkTo(failing, { failing: true }), ...drawBlock(cells)];
  }
  return table(head, rows.map(drawRow));
}

function drawFigures(data, scope) {
  return [
    data.worse.map((sentence) => h("p.worse", sentence)),
    h(".tiles", data.tiles.map(drawTile)),
    h("section", h("h2", data.time_title), h(".trends", drawBlock(data.charts))),
    h("section.versions",
      h("h2", "By version ", h("span.muted", "means, with 95% intervals")),
      drawVersions(data.versions, scope),
      data.notes.map((note) => h("p.about", note))),
  ];
}

export async function productionView({ signal, query }) {
  document.title = "Production";
  const choices = await get("run-choices");
  if (!choices.graphs.length) return empty("No runs yet", "This page sums up the runs that are recorded here.");
  query.graph ||= choices.graphs[0].name;
  const filters = new Filters(query, look, { needsGraph: true });
  const blames = watchBlames(signal);
  const figures = h(".page-body");
  const failures = h("section");
  let looks = 0;

  /** Draws the figures, and then the groups of failures, which take longer. What comes too late is dropped. */
  async function look() {
    if (signal.aborted) return;
    const scope = scopeOf(query);
    const thisLook = ++looks;
    const draw = (place, ...children) => thisLook === looks && fill(place, children).removeAttribute("aria-busy");
    const drawUnderTitle = (body) => draw(failures, h("h2", "Groups of failures"), body);
    setAddress(address(["production"], scope));
    figures.setAttribute("aria-busy", "true");
    fill(failures);
    let data;
    try {
      data = await get("production", toRequest(scope));
    } catch (error) {
      draw(figures, empty("This cannot be shown", error.message));
      return;
    }
    if (!data.runs) {
      draw(figures, empty("No run matches", "Try a longer period, or fewer filters. Forks and evals are left out."));
      return;
    }
    draw(figures, drawFigures(data, scope));
    if (thisLook !== looks) return;
    drawUnderTitle(h("p.muted", "Grouping the failing runs."));
    const group = async () => {
      const grouped = await get("failures", toRequest(scope));
      if (thisLook === looks) drawUnderTitle(drawFailures(grouped, blames));
    };
    troubleFrom(group).then((trouble) => trouble && drawUnderTitle(h("p.problem", trouble)));
  }

  const fields = h(".filters", filters.scope());
  filters.offer(choices);
  await look();
  const title = h(".title", h("h1", "Production"), h(".links", h("button", { onclick: look }, "Refresh")));
  return h(".page.production", title, fields, figures, failures);
}
