// The evals, newest first.
import { fill, h, link } from "dom";
import { get, watchStamp } from "api";
import { empty, figure, linkedRow, pager, pill, table, when } from "parts";

function drawRow({ eval_id: id, name, status, scores, started }) {
  const drawScore = ([score, mean]) => h("span.score", score.replace(/^_/, ""), " ", h("b", figure(mean)));
  return linkedRow([
    link(["eval", id], name),
    pill(status),
    Object.entries(scores).map(drawScore),
    h("span.muted", when(started)),
    h("code.muted", id),
  ]);
}

export async function evalsView({ signal, query }) {
  document.title = "Evals";
  const results = h(".page-body");
  function draw(data) {
    if (data.evals.length) {
      const head = ["Name", "Status", "Scores", "Started", "Eval"];
      fill(results, table(head, data.evals.map(drawRow)), pager(data, ["evals"], query));
    } else {
      const command = "$ cogloom bench drift --dry-run --strategy all";
      fill(results, empty("No evals yet", "Run a suite, or try a benchmark with no model:", command));
    }
  }
  watchStamp(signal, "evals", query, await get("evals", query), draw);
  return h(".page", h(".title", h("h1", "Evals, benchmarks and tunings")), results);
}
