// The conversation of a thread, with a run for each turn.
import { fill, h, link } from "dom";
import { get, has, isLive, watchStamp } from "api";
import { pager, pill, when } from "parts";
import { drawTranscript } from "transcript";

function drawTurn(run, number, isCurrent) {
  const title = h(".title",
    h("b", `Turn ${number}`),
    pill(run.status),
    h("span.muted", `${run.user} · ${when(run.started)}`),
    h(".links", has(`runs/${run.run_id}`) && link(["run", run.run_id], "Its run")));
  return h("section.turn", { "aria-current": isCurrent && "true" },
    title,
    drawTranscript(run.run_id, run.lines, () => null),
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
