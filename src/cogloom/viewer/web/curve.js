// Confidence, verdict by verdict.
import { h, s } from "dom";

const WIDTH = 320;
const HEIGHT = 84;
const LEFT = 26;
const EDGE = 10;
const MOST_MARKS = 60;
const SHAPES = {
  continue: "M-4,0a4,4 0 1 0 8,0a4,4 0 1 0 -8,0",
  replan: "M0,-5.5L5.5,0L0,5.5L-5.5,0Z",
  escalate: "M0,-5.5L5.5,4.5L-5.5,4.5Z",
  terminate: "M-4,-4h8v8h-8Z",
};

/** Names the series that a verdict is in. Each item, pass of a subgraph and branch has a confidence of its own. */
function seriesOf(visit) {
  return visit.inBranch ? `${visit.pass} ${visit.node}` : visit.pass;
}

/** Finds the verdict whose series a visit belongs with, or returns null. */
function findAnchor(visit, verdicts) {
  if (visit.verdict) return visit;
  if (visit.inBranch) {
    const next = verdicts.find((other) => other.after.includes(visit.scope));
    if (next) return next;
  }
  const around = verdicts.filter((other) => visit.pass.startsWith(other.pass) && !other.inBranch);
  if (around.length) return around.findLast((other) => other.at <= visit.at) ?? around[0];
  const hasOneSeries = new Set(verdicts.map(seriesOf)).size === 1;
  return hasOneSeries ? verdicts[0] : null;
}

function titleOf({ item, inBranch, node, pass }) {
  let title = "Confidence";
  if (item) title += `, item ${item}`;
  else if (pass) title += `, in visit ${pass.slice(0, -1)}`;
  if (inBranch) title += `, at ${node}`;
  return title;
}

/** Draws the series of verdicts that the selected visit is in, or returns null if there is none. */
export function drawCurve(allVerdicts, selected, onPick) {
  const anchor = findAnchor(selected, allVerdicts);
  if (!anchor) return null;
  const verdicts = allVerdicts.filter((visit) => seriesOf(visit) === seriesOf(anchor));
  if (!verdicts.length) return null;
  const x = (at) => LEFT + ((at + 1) / verdicts.length) * (WIDTH - LEFT - EDGE);
  const y = (confidence) => EDGE + (1 - confidence) * (HEIGHT - 2 * EDGE);
  const start = verdicts[0].verdict.confidence - verdicts[0].verdict.confidence_delta;
  const points = [[x(-1), y(start)], ...verdicts.map(({ verdict }, at) => [x(at), y(verdict.confidence)])];
  const current = verdicts.findLast((visit) => visit.at <= selected.at);

  function drawMark(visit, at) {
    if (verdicts.length > MOST_MARKS && visit !== current) return null;
    const { recommendation, confidence } = visit.verdict;
    const name = recommendation.toLowerCase();
    const scale = visit === current ? 1.45 : 1;
    const transform = `translate(${x(at)},${y(confidence)}) scale(${scale})`;
    return s("path.point", { class: name, d: SHAPES[name], transform, onclick: () => onPick(visit.at) },
      s("title", `Visit ${visit.scope}: ${name}, ${visit.judged.confidence}`));
  }

  const rules = [0, 0.5, 1].map((level) => [
    s("line.rule", { x1: LEFT, x2: WIDTH - EDGE, y1: y(level), y2: y(level) }),
    s("text.tick", { x: LEFT - 6, y: y(level) + 3 }, String(level)),
  ]);
  return h(".curve",
    h("h3", titleOf(verdicts[0]), h("b", current?.judged.confidence ?? verdicts[0].judged.before)),
    s("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Confidence after each verdict" },
      rules,
      s("polyline.line", { points: points.join(" ") }),
      verdicts.map(drawMark)));
}
