// The conversation of a thread, with a run for each turn.
import { fill, h, link } from "dom";
import { get, has, isLive, watchStamp } from "api";
import { cut, exact, folded, oneLine, pager, pill, when } from "parts";

function drawMessage({ role, content, tool, arguments: given }, key) {
  if (role !== "tool") return h(".said", { class: `by-${role}` }, h("h4", role), h("p", cut(content, 2000)));
  const summary = [h("b", `Tool ${tool}`), " ", h("span.muted", oneLine(given))];
  return folded(key, summary, () => [h("h4", "arguments"), exact(given), h("h4", "result"), exact(content)]);
}

function drawTurn(run, number, isCurrent) {
  const title = h(".title",
    h("b", `Turn ${number}`),
    pill(run.status),
    h("span.muted", `${run.user} · ${when(run.started)}`),
    h(".links", has(`runs/${run.run_id}`) && link(["run", run.run_id], "Its run")));
  return h("section.turn", { "aria-current": isCurrent && "true" },
    title,
    run.said.map((message, at) => drawMessage(message, `${run.run_id} said ${at}`)),
    run.reason && h("p.muted", run.reason));
}

export async function threadView({ signal, query }, id) {
  const view = h(".page.thread");
  function draw(data) {
    document.title = `Thread ${data.thread}`;
    fill(view,
      h(".title", h("h1", document.title), !isLive && h("span.muted", "as far as the saved run")),
      data.turns.map((run, at) => drawTurn(run, data.skip + at + 1, run.run_id === id)),
      pager(data, isLive && ["thread", id], {}, ["Earlier", "Later"]));
  }
  const path = `threads/${encodeURIComponent(id)}`;
  watchStamp(signal, path, query, await get(path, query), draw);
  return view;
}
