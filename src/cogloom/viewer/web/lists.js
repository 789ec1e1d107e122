// The runs, newest first.
import { address, fill, h, link } from "dom";
import { get, keepLooking } from "api";
import { empty, isSameData, linkedRow, options, pager, pill, table, when } from "parts";
import { setAddress } from "place";

const STATUSES = ["running", "waiting", "completed", "escalated", "limit", "failed", "interrupted", "cancelled"];

/** Asks a path again and again, and draws its answer whenever that changes. Returns a function that asks at once. */
async function watch(signal, path, currentQuery, draw) {
  let shown;
  async function look() {
    const question = JSON.stringify(currentQuery());
    const data = await get(path, currentQuery());
    if (question !== JSON.stringify(currentQuery())) return; // The person has asked something else since.
    const latest = question + JSON.stringify(data);
    if (latest === shown) return;
    shown = latest;
    draw(data);
  }
  await look();
  keepLooking(signal, 1500, look);
  return look;
}

/** Returns a day's midnight where the person is. */
function startOf(day, daysLater = 0) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + daysLater);
  return date.toJSON();
}

function explainNoRuns(hasAnyRun) {
  if (hasAnyRun) {
    return empty("No run matches", "Try other words, or fewer filters. An eval's runs are listed with that eval.");
  }
  return empty("No runs yet",
    "Start one in this folder, and watch it here as it goes:",
    '$ cogloom run graphs/agent.yaml "Your question"');
}

export async function runsView({ signal, query, place }) {
  document.title = "Runs";
  place.picked ??= new Set();
  const { picked } = place;
  const files = h("span.files");
  const results = h(".page-body");
  const compareButton = h("button", { disabled: picked.size !== 2, onclick: comparePicked }, "Compare two");
  let typingTimer;
  let offeredGraphs;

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
    return linkedRow([
      h("input", { type: "checkbox", checked: picked.has(id), "aria-label": `Compare ${id}`, onchange }),
      [
        link(["run", id], run.input || "(no text)"),
        " ",
        run.fork_of && h("span.tag", `fork of ${run.fork_of}`),
        run.thread && h("span.tag", `thread ${run.thread}`),
      ],
      run.graph,
      pill(run.status),
      run.user,
      h("span.muted", when(run.started)),
      h("code.muted", id),
    ]);
  }

  function applyFilters() {
    if (signal.aborted) return;
    setAddress(address(["runs"], query));
    look().catch((error) => fill(results, empty("This cannot be shown", error.message)));
  }

  function bindFilter(name, element) {
    element.value = query[name] ?? "";
    element.addEventListener("input", () => {
      query[name] = element.value;
      query.page = "";
      clearTimeout(typingTimer);
      typingTimer = setTimeout(applyFilters, 150);
    });
    return element;
  }

  function currentQuery() {
    const { from, to, ...rest } = query;
    return { ...rest, since: from && startOf(from), until: to && startOf(to, 1) };
  }

  function offerGraphs(graphs) {
    const names = [...graphs];
    if (query.graph && !names.includes(query.graph)) names.push(query.graph);
    if (isSameData(names, offeredGraphs)) return;
    offeredGraphs = names;
    fill(graphMenu, options("Any graph", names));
    graphMenu.value = query.graph ?? "";
  }

  function draw(data) {
    offerGraphs(data.graphs);
    fill(files, data.files.map((name, at) => link(["graph", at], name)));
    if (data.total) {
      const head = ["", "Input", "Graph", "Status", "User", "Started", "Run"];
      fill(results, table(head, data.runs.map(drawRow)), pager(data, ["runs"], query));
    } else {
      fill(results, explainNoRuns(data.graphs.length > 0));
    }
  }

  const graphMenu = bindFilter("graph", h("select", { "aria-label": "Graph" }));
  const placeholder = "Words of the input, a run's id or a thread";
  const filters = h(".filters",
    bindFilter("q", h("input.wide", { type: "search", "aria-label": "Search", placeholder })),
    bindFilter("status", h("select", { "aria-label": "Status" }, options("Any status", STATUSES))),
    graphMenu,
    bindFilter("user", h("input", { "aria-label": "User", placeholder: "User", size: 10 })),
    h("label.muted", "From ", bindFilter("from", h("input", { type: "date" }))),
    h("label.muted", "to ", bindFilter("to", h("input", { type: "date" }))));
  const look = await watch(signal, "runs", currentQuery, draw);
  return h(".page", h(".title", h("h1", "Runs"), h(".links", files, compareButton)), filters, results);
}
