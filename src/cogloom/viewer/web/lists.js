// The newest runs, and the newest evals.
import { address, fill, h, link } from "dom";
import { get, keepLooking } from "api";
import { empty, figure, linkedRow, pill, table, when } from "parts";

async function listing(signal, path, draw) {
  const view = h(".page");
  let shown;
  async function look() {
    const data = await get(path);
    if (shown !== (shown = JSON.stringify(data))) fill(view, draw(data));
  }
  await look();
  keepLooking(signal, 1500, look);
  return view;
}

export function runsView(signal) {
  document.title = "Runs";
  const picked = new Set();
  const compare = h("button", { disabled: true, onclick: () => (location.hash = address(["compare", ...picked])) }, "Compare two");
  function toggle(id) {
    if (!picked.delete(id)) picked.add(id);
    compare.disabled = picked.size !== 2;
  }
  const row = (run) => linkedRow([
    h("input", { type: "checkbox", checked: picked.has(run.run_id), "aria-label": `Compare ${run.run_id}`, onchange: () => toggle(run.run_id) }),
    link(["run", run.run_id], run.input || "(no text)"), run.graph, pill(run.status), run.user, h("span.muted", when(run.started)), h("code.muted", run.run_id),
  ]);
  return listing(signal, "runs", ({ runs, files }) => [
    h(".title", h("h1", "Runs"), h(".links", files.map((name, at) => link(["graph", at], name)), runs.length > 1 && compare)),
    runs.length ? table(["", "Input", "Graph", "Status", "User", "Started", "Run"], runs.map(row))
      : empty("No runs yet", "Start one in this folder, and watch it here as it goes:", '$ cogloom run graphs/agent.yaml "Your question"'),
  ]);
}

export function evalsView(signal) {
  document.title = "Evals";
  const row = (each) => linkedRow([
    link(["eval", each.eval_id], each.name), pill(each.status),
    Object.entries(each.scores).map(([name, mean]) => h("span.score", name, " ", h("b", figure(mean)))),
    h("span.muted", when(each.started)), h("code.muted", each.eval_id),
  ]);
  return listing(signal, "evals", ({ evals }) => [
    h(".title", h("h1", "Evals and benchmarks")),
    evals.length ? table(["Name", "Status", "Scores", "Started", "Eval"], evals.map(row))
      : empty("No evals yet", "Run a suite, or try a benchmark with no model:", "$ cogloom bench drift --dry-run --strategy all"),
  ]);
}
