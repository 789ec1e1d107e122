// The list of runs. Python has worded its rows: see viewer/run_rows.py.
import { address, fill, h, link } from "dom";
import { get, keepLooking, troubleFrom } from "api";
import { Filters, scopeOf, toRequest } from "filters";
import { dotted, empty, linkedRow, notice, pager, pill, table } from "parts";
import { setAddress } from "place";

const LOWEST_FIRST = /^(score:|status)/; // A first click on these shows the lowest first, and on others the highest.

function explainNoRuns(query) {
  const { page, sort, order, ...filters } = query;
  if (Object.values(filters).some(Boolean)) {
    return empty("No run matches", "Try other words, or fewer filters. An eval's runs are listed with that eval.");
  }
  return empty("No runs yet",
    "Start one in this folder, and watch it here as it goes:",
    '$ cogloom run graphs/agent.yaml "Your question"');
}

function drawHead(filters, scoreNames) {
  const { sort, order } = filters.query;
  function sorter(key, label) {
    const isCurrent = key === (sort || "started");
    const isRising = order === "rising";
    const willRise = isCurrent ? !isRising : LOWEST_FIRST.test(key);
    const onclick = () => filters.set({ sort: key, order: willRise ? "rising" : "" });
    const arrow = isCurrent && h("span", isRising ? " ↑" : " ↓");
    const labels = { "aria-label": `Sort by ${label}`, "aria-pressed": String(isCurrent) };
    return h("button.sorter", { onclick, ...labels }, label, arrow);
  }
  const scores = scoreNames.filter((name) => name !== "feedback").map((name) => sorter(`score:${name}`, name));
  return [
    "",
    "Input",
    "Answer",
    sorter("status", "Status"),
    [h("", "Scores"), scores],
    sorter("score:feedback", "Feedback"),
    sorter("cost", "Cost"),
    sorter("tokens", "Tokens"),
    sorter("seconds", "Time"),
    sorter("started", "Started"),
  ];
}

function drawFigure({ figure, has_failed: hasFailed }) {
  return hasFailed ? h("b.problem", `${figure} ✕`) : h("b", figure);
}

function drawStart(date) {
  const day = date.toLocaleDateString(undefined, { dateStyle: "medium" });
  return [h("p.about", day), h("p.about", date.toLocaleTimeString(undefined, { timeStyle: "short" }))];
}

const drawScore = (score) => h(".named", { title: score.reason }, h("span.muted", score.name), " ", drawFigure(score));
const drawFeedback = (score) => [drawFigure(score), h(".clamped.about", { title: score.reason }, score.reason)];

function drawCells(run, filters) {
  const drawTag = (tag) => h("button.tag", { onclick: () => filters.set({ tag }), title: "Filter by this tag" }, tag);
  return [
    [
      h(".clamped", link(["run", run.run_id], run.input || "(no text)")),
      h("p.about",
        dotted(run.graph, run.user, run.run_id),
        " ",
        run.fork_of && h("span.tag", `fork of ${run.fork_of}`),
        run.thread && h("span.tag", `thread ${run.thread}`),
        run.tags.map(drawTag)),
    ],
    [
      run.answer && h(".clamped", run.answer),
      run.reason && h(".clamped", { class: run.status === "waiting" ? "muted" : "problem" }, run.reason),
      run.match && h("p.about.match", `In its ${run.match.kind}: ${run.match.text}`),
    ],
    pill(run.status),
    run.scores.map(drawScore),
    run.feedback && drawFeedback(run.feedback),
    run.cost,
    run.tokens,
    run.seconds,
    drawStart(new Date(run.started * 1000)),
  ];
}

export async function runsView({ signal, query, place }) {
  document.title = "Runs";
  place.picked ??= new Set();
  const { picked } = place;
  const filters = new Filters(query, applyFilters);
  const files = h("span.files");
  const results = h(".page-body");
  const productionLink = h("a", "Figures over time");
  const compareButton = h("button", { disabled: picked.size !== 2, onclick: comparePicked }, "Compare two");
  let scoreNames = [];
  let data;
  let shown;

  function comparePicked() {
    location.hash = address(["compare", ...picked]);
  }

  function togglePicked(id) {
    if (picked.has(id)) picked.delete(id);
    else picked.add(id);
    compareButton.disabled = picked.size !== 2;
  }

  function drawRow(run) {
    const id = run.run_id;
    const onchange = () => togglePicked(id);
    const checkbox = h("input", { type: "checkbox", checked: picked.has(id), "aria-label": `Compare ${id}`, onchange });
    return linkedRow([checkbox, ...drawCells(run, filters)]);
  }

  function drawGroup(title) {
    const showAll = h("button.quiet", { onclick: () => filters.set({ like: "", among: "" }) }, "Show all runs");
    return h("p.group-note", "The runs of one group of failures: ", h("b", title), " ", showAll);
  }

  function drawList() {
    if (data.error) return empty("This cannot be shown", data.error);
    if (!data.total) return !data.progress && explainNoRuns(query);
    return [table(drawHead(filters, scoreNames), data.runs.map(drawRow)), pager(data, ["runs"], query, pagerLabels())];
  }

  function pagerLabels() {
    const isNewestFirst = (query.sort || "started") === "started" && query.order !== "rising";
    return isNewestFirst ? ["Newer", "Older"] : ["Previous", "Next"];
  }

  function draw() {
    const latest = JSON.stringify([query, data, scoreNames]);
    if (latest === shown) return;
    shown = latest;
    productionLink.href = address(["production"], scopeOf(query));
    fill(results, data.group && drawGroup(data.group), data.progress && notice(data.progress), drawList());
  }

  /** Asks for the list and draws it. While older runs are being read, it asks again at once. */
  async function look(isAgain = false) {
    const question = JSON.stringify(query);
    const answer = await get("runs", { ...toRequest(query), is_again: isAgain });
    if (signal.aborted || question !== JSON.stringify(query)) return; // The person has asked something else since.
    data = answer;
    draw();
    if (data.progress) lookAtOnce(true);
  }

  async function lookAtOnce(isAgain) {
    const question = JSON.stringify(query);
    const error = await troubleFrom(() => look(isAgain));
    if (!error || question !== JSON.stringify(query)) return;
    data = { error };
    draw();
  }

  function applyFilters() {
    if (signal.aborted) return;
    setAddress(address(["runs"], query));
    lookAtOnce();
  }

  async function offerChoices() {
    const choices = await get("run-choices");
    filters.offer(choices);
    fill(files, choices.files.map((name, at) => link(["graph", at], name)));
    scoreNames = choices.scores;
    draw();
  }

  const search = filters.search("Words of the input, answer, tool calls, errors or feedback, or an id or thread");
  const fields = [h(".filters", search, filters.outcome()), h(".filters", filters.scope())];
  await lookAtOnce();
  troubleFrom(offerChoices); // The rows need not wait for the menus.
  keepLooking(signal, 1500, () => (data.progress ? null : look()));
  keepLooking(signal, 6000, offerChoices);
  const title = h(".title", h("h1", "Runs"), h(".links", files, productionLink, compareButton));
  return h(".page.run-list", title, fields, results);
}
