// The evals, newest first, and a suite's scores over time.
import { address, fill, h, link } from "dom";
import { get, watchStamp } from "api";
import { drawBlock } from "blocks";
import { empty, linkedRow, options, pager, pill, section, table, when } from "parts";

const HEAD = ["", "Name", "Status", "Scores", "Model", "Version", "Started", "Eval"];

function drawHistory({ title, charts, note }) {
  return section(title, h(".abreast", drawBlock(charts)), h("p.muted", note));
}

export async function evalsView({ signal, query, place }) {
  document.title = "Evals";
  place.picked ??= new Map(); // By an eval's id, when it started.
  const { picked } = place;
  const results = h(".page-body.evals");
  const suiteMenu = h("select", { "aria-label": "Suite", onchange: chooseSuite });
  const compareButton = h("button", { disabled: picked.size !== 2, onclick: comparePicked }, "Compare two");

  function chooseSuite() {
    location.hash = address(["evals"], { suite: suiteMenu.value });
  }

  function comparePicked() {
    const olderFirst = [...picked.keys()].sort((one, other) => picked.get(one) - picked.get(other));
    location.hash = address(["compare-evals", ...olderFirst]);
  }

  function drawRow({ eval_id: id, name, status, scores, used, started, can_be_compared: canBeCompared }) {
    function onchange() {
      if (!picked.delete(id)) picked.set(id, started);
      compareButton.disabled = picked.size !== 2;
    }
    return linkedRow([
      canBeCompared && h("input", { type: "checkbox", checked: picked.has(id), "aria-label": `Compare ${id}`, onchange }),
      link(["eval", id], name),
      pill(status),
      scores.map(([score, mean]) => h("span.score", score, " ", drawBlock(mean))),
      used.Model,
      h("code.muted", used.Version),
      h("span.muted", when(started)),
      h("code.muted", id),
    ]);
  }

  function draw(data) {
    fill(suiteMenu, options("Every suite", data.suites)).value = query.suite ?? "";
    if (data.evals.length) {
      const list = [table(HEAD, data.evals.map(drawRow)), pager(data, ["evals"], query)];
      const hint = !query.suite && data.suites.length > 1 && h("p.muted", "Choose a suite to see its scores over time.");
      fill(results, data.history ? drawHistory(data.history) : hint, list);
    } else if (query.suite) {
      fill(results, empty("No eval of this suite is stored"));
    } else {
      const command = "$ cogloom bench drift --dry-run --strategy all";
      fill(results, empty("No evals yet", "Run a suite, or try a benchmark with no model:", command));
    }
  }

  watchStamp(signal, "evals", query, await get("evals", query), draw);
  const title = h(".title", h("h1", "Evals, benchmarks and tunings"), h(".links.filters", suiteMenu, compareButton));
  return h(".page", title, results);
}
