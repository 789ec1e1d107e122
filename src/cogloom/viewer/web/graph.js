// A graph's file, drawn again whenever it is saved.
import { fill, h } from "dom";
import { get, isLive, watchStamp } from "api";
import { count, empty, notice } from "parts";
import { Picture } from "picture";

function problemCard({ file, line, code, message }) {
  const place = [file, line].filter(Boolean).join(":");
  return h(".card", h("p", h("b", place), " ", h("code.muted", code)), h("p", message));
}

function listProblems(problems) {
  if (!problems.length) return empty("✓ No problems", "Its nodes, tools and state all check out.");
  return [h("h2.problem", count(problems.length, "problem")), problems.map(problemCard)];
}

export async function graphView({ signal }, name) {
  const path = `graphs/${encodeURIComponent(name)}`;
  const picture = new Picture();
  const title = h(".title");
  const side = h(".side");

  function draw({ file, picture: drawing, problems, warnings, is_stale: isStale }) {
    document.title = drawing?.name ?? file;
    fill(title,
      h("h1", document.title),
      file && h("code.muted", file),
      isLive && h("span.muted", "Drawn again each time that you save it"));
    if (drawing) picture.show(drawing);
    if (drawing?.counts) picture.count(drawing.counts);
    picture.element.classList.toggle("stale", Boolean(isStale));
    if (!problems) return;
    fill(side,
      isStale && drawing && notice("The file cannot be read now, so this is its last picture."),
      listProblems(problems),
      warnings.length > 0 && [h("h3", count(warnings.length, "warning")), warnings.map(problemCard)]);
  }

  const data = await get(path);
  watchStamp(signal, path, {}, data, draw, 500);
  const panes = data.problems ? h(".panes.two", picture.element, side) : h(".panes.one", picture.element);
  return h(".workspace", h("header.head", title), panes);
}
