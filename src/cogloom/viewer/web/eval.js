// An eval or a benchmark: its figures, its coverage of the graph, and its cases.
import { fill, h, link } from "dom";
import { get, has, keepLooking } from "api";
import { heatmap, interval, lines } from "charts";
import { count, empty, figure, linkedRow, notice, pill, section, signed, table, when } from "parts";
import { Picture } from "picture";

const PAGE = 100;
const range = (bounds, form) => (bounds ? `${form(bounds[0])} to ${form(bounds[1])}` : "–");

function scores({ scores: means, evaluators, gates }) {
  const rows = Object.entries(evaluators).map(([name, each]) => {
    const gate = gates.find((one) => one.name === name);
    return [
      [h("b", name), !each.higher_is_better && h("span.muted", " lower is better")],
      h("b", figure(means[name])), interval(means[name], each.interval), range(each.interval, figure),
      `${each.scored} of ${each.scored + each.unscored}`, gate && [pill(gate.passed ? "passed" : "failed"), " ", gate.reason],
    ];
  });
  return section("Scores", table(["Evaluator", "Mean", "", "95% interval", "Scored", gates.length ? "Gate" : ""], rows));
}

function change(title, pairs, costs = {}) {
  const row = (name, pair, verdict, digits) => {
    const reach = digits === 2 ? 1 : Math.max(...[pair.change, ...(pair.interval ?? [])].map(Math.abs), 1);
    return [h("b", name), signed(pair.change, digits), interval(pair.change, pair.interval, -reach, reach), range(pair.interval, (n) => signed(n, digits)), String(pair.pairs), verdict];
  };
  return section(title, table(["", "Change", "", "95% interval", "Pairs", "Verdict"], [
    ...Object.entries(pairs).map(([name, pair]) => row(name, pair, pair.verdict, 2)),
    ...Object.entries(costs).map(([name, pair]) => row(name, pair, pair.is_noise ? "noise" : pair.change > 0 ? "more" : "fewer", 1)),
  ]));
}

function suite(summary) {
  return [
    scores(summary),
    summary.baseline && change("Against the baseline", summary.baseline),
    summary.ablations.map((cut) => change(`Without ${cut.without}`, cut.scores, { "model calls a case": cut.model_calls, "tokens a case": cut.tokens })),
    summary.warnings.map((warning) => notice(warning)),
  ];
}

function benchmark({ name, sections, grids, notes }) {
  const [first, ...rest] = sections.map(([title, [head, ...rows]], at) => section(at ? title : `Measured: ${title.slice(title.indexOf(": ") + 2)}`, table(head, rows)));
  return [
    notes.filter((note) => !note.startsWith("Eval ")).map((note) => notice(note)),
    first,
    h(".abreast", grids.map((grid) => section(grid.title, name === "drift" && lines(grid), heatmap(grid)))),
    h(".abreast", rest),
  ];
}

function coverage({ picture: data, summary }) {
  const picture = new Picture().show(data);
  const counts = {};
  for (const edge of summary.coverage.edges) {
    const box = data.boxes.find((each) => each.node === edge.from);
    for (const arrow of box && edge.count ? picture.arrowsOf(box.id, edge.route) : []) {
      Object.assign(counts, { [arrow.id]: edge.count, [box.id]: 1, [arrow.target]: 1 });
    }
  }
  // An entrance that is a choice has a count of its own. Any other was taken if its node was reached.
  const entrances = new Map(summary.coverage.edges.filter((edge) => edge.from.endsWith("__start__")).map((edge) => [edge.to, edge.count]));
  const choices = new Set();
  for (const arrow of data.arrows.filter((each) => !each.way)) {
    const box = data.boxes.find((each) => each.id === arrow.target.replace(/_entry$/, ""));
    const chosen = entrances.get(box.node ?? [data.boxes.find((each) => each.id === arrow.owner)?.node, "end"].filter(Boolean).join("/"));
    if (chosen !== undefined) choices.add(arrow);
    if (chosen ?? counts[box.id]) Object.assign(counts, { [arrow.id]: chosen ?? 1, [arrow.source]: 1 });
  }
  // A probe's own edge is no part of the coverage, and is taken whenever the probe is reached.
  const probes = new Set(data.boxes.filter((box) => box.kind === "probe").map((box) => box.id));
  const reached = new Set([...Object.keys(counts), "entry"]);
  for (const id of reached) {
    for (const arrow of data.arrows.filter((each) => each.source === id && !choices.has(each) && (probes.has(id) || id === "entry"))) reached.add(arrow.id).add(arrow.target);
  }
  picture.count(counts, true);
  picture.light("passed-through", ...reached);
  const { covered, total } = summary.coverage;
  return h(".coverage", h("h3", `${covered} of ${count(total, "edge")} taken`, h("span.muted", " · dotted ones never were")), picture.element);
}

function cases({ cases: all, total, short }) {
  const body = h("");
  function row(each) {
    const run = each.run_ids.at(-1);
    const name = each.id + (each.repeat > 1 ? ` #${each.repeat}` : "");
    const told = (result) => h("p", { class: result.falls_short && "problem" }, `${result.name} ${figure(result.score)}`, result.falls_short && (result.error ?? result.reason) && `: ${result.error ?? result.reason}`);
    return linkedRow([
      h("span.outcome", { class: each.falls_short ? "failed" : "passed", role: "img", "aria-label": each.falls_short ? "fell short" : "passed" }, each.falls_short ? "✕" : "✓"),
      run && has(`runs/${run}`) ? link(["run", run], name) : name,
      h(".clamped", each.input), h(".clamped", each.output), h(".clamped", each.ground_truth),
      each.error ? h("p.problem", each.error) : each.results.map(told),
    ]);
  }
  function list(most) {
    fill(body, table(["", "Case", "Input", "Output", "Expected", "Scores"], all.slice(0, most).map(row)),
      all.length > most && h("button", { onclick: () => list(most + PAGE * 4) }, "Show more"),
      all.length <= most && total > all.length && h("p.muted", `The other ${total - all.length} are in the eval's report.`));
  }
  list(PAGE);
  return section(`${count(total, "case")}, of which ${short} fell short`, total ? body : empty("No case has ended yet"));
}

export async function evalView(signal, id) {
  const view = h(".workspace");
  function draw(data) {
    const { summary } = data;
    const unfinished = data.status === "running" ? "It is still running. Its figures come when it ends." : `It did not end. Go on with --resume ${data.eval_id}`;
    fill(view,
      h("header.head", h(".title", h("h1", data.name), pill(data.status), h("code.muted", data.eval_id), h("span.muted", when(data.started)))),
      h(".panes", { class: data.picture ? "two" : "one" },
        h(".side", !summary && notice(unfinished), data.unreadable > 0 && notice(`${count(data.unreadable, "case")} could not be read.`),
          summary && (summary.benchmark ? benchmark(summary.benchmark) : suite(summary)), cases(data)),
        data.picture && coverage(data)));
  }
  let data = await get(`evals/${encodeURIComponent(id)}`);
  draw(data);
  keepLooking(signal, 2000, async () => {
    if (data.status !== "running") return;
    const now = await get(`evals/${data.eval_id}`);
    if (now.total !== data.total || now.status !== data.status) draw((data = now));
  });
  document.title = data.name;
  return view;
}
