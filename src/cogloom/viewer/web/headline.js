// What stands above a run: see viewer/story/heading.py.
import { h, link } from "dom";
import { isLive } from "api";
import { compareLink } from "blocks";
import { count, cut, folded, notice, pill } from "parts";

const LENGTH = 300;
const MOST_STOPS = 2;

function drawStops({ id, heading: { stops } }, linkTo) {
  if (!stops.length) return null;
  const drawStop = ({ call, how, reason, scope }) => h("p",
    h("code", call), " ", h("b", `was ${how}.`), " ", cut(reason, LENGTH), " ", linkTo(scope, `Visit ${scope}`));
  const rest = stops.slice(MOST_STOPS);
  return h(".stops", { role: "status" },
    stops.slice(0, MOST_STOPS).map(drawStop),
    rest.length > 0 && folded(`${id} stops`, count(rest.length, "more stopped action"), () => rest.map(drawStop)));
}

function drawScore({ name, value, outcome, reason }) {
  const mark = { passed: "✓ ", failed: "✕ " }[outcome];
  return h("p", h("b.outcome", { class: outcome }, mark, `${name} ${value}`), " ", cut(reason, LENGTH));
}

function drawCause({ id, blame }, linkTo) {
  const isHere = blame.run_id === id;
  const place = isHere ? linkTo(blame.scope, blame.place) : link(["run", blame.run_id, blame.scope], blame.place);
  const rescued = h("span.rescued", compareLink(blame.compare, id, blame.rescued_id));
  return ["The failure began at ", place, !isHere && ", in another invocation", `. ${blame.rescue}. `, rescued];
}

/** Lists a run's input and answer, why it stopped, what it was unsure of, and how it was judged. */
function listFacts(story, linkTo) {
  const { input, answer, sources, reason, doubts, ...heading } = story.heading;
  const fact = (label, ...value) => [h("dt", label), h("dd", { tabindex: 0 }, value)];
  const scores = heading.scores.filter(({ source }) => source !== "label" || !isLive); // A label has its buttons.
  const tags = (texts) => texts.map((text) => h("span.tag", text));
  return h("dl",
    input && fact("Input", cut(input, LENGTH), heading.is_input_changed && [" ", tags(["changed in this fork"])]),
    answer != null && fact("Answer", h("b", cut(answer, LENGTH)), h("span.sources", tags(sources))),
    reason && fact(heading.reason_label, cut(reason, LENGTH)),
    doubts && fact("Unsure", cut(doubts, LENGTH)),
    scores.length > 0 && fact("Scores", h(".scores", scores.map(drawScore))),
    story.blame && fact("Blame", drawCause(story, linkTo)));
}

/** Draws a run's heading. `linkTo` takes a visit's scope and some words, and makes what leads to that visit. */
export function headline(story, linkTo, ...links) {
  const { spent, version, tags, fork_of: original, damage, how_to_go_on: howToGoOn } = story.heading;
  const title = h(".title",
    h("h1", story.graph),
    pill(story.status),
    h("code.muted", story.id),
    original && h("span.tag", `fork of ${original}`),
    h(".links", links));
  const about = h("p.about",
    h("span.muted.spent", spent),
    version && h("span.tag.version", `version ${version}`),
    tags.map((tag) => h("span.tag", tag)));
  return [
    title,
    drawStops(story, linkTo),
    listFacts(story, linkTo),
    about,
    damage && notice(damage),
    howToGoOn && h("p.muted", howToGoOn, h("code", `cogloom resume ${story.id}`)),
  ];
}

/** Makes a `linkTo` for a view that selects a visit in place. */
export function visitPicker(onPick) {
  return (scope, text) => h("button.quiet.to-visit", { onclick: () => onPick(scope) }, text);
}
