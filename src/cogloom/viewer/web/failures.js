// The groups of failures. Each leads to its runs, to blame, and into a suite.
import { address, fill, h, link } from "dom";
import { get, keepLooking, post, troubleFrom } from "api";
import { drawBlock } from "blocks";
import { buttons, openDialog } from "controls";
import { dotted, folded, isSameData, notice, when } from "parts";

const pathOf = (runId, deed) => `runs/${encodeURIComponent(runId)}/${deed}`;

function askToBlame({ examples }, onStarted) {
  const drawChoice = ({ run_id: id, text }) => h("option", { value: id }, dotted(id, text.slice(0, 60)));
  const run = h("select", examples.map(drawChoice));
  const expect = h("input");
  const budget = h("input", { type: "number", min: 1, placeholder: "30 runs' worth" });
  const fields = [
    h("p", "Blame tries the run again from its visits, to find where it went wrong. It pays for model calls, and runs "
      + "your nodes and any new read. No tool makes an action."),
    h("label.field", "Run", run),
    h("label.field", "Text that a good answer has, if you know it", expect),
    h("label.field", "The most model calls", budget),
  ];
  openDialog("Blame a run of this group", fields, "Start", async () => {
    const asked = { expect: expect.value, budget: budget.value ? Number(budget.value) : null };
    onStarted(await post(pathOf(run.value, "blame"), asked));
  });
}

/** Opens a preview of what a file would gain. Only its button writes, and only what the preview showed. */
async function previewSuite({ like }, among, onAdded) {
  const menu = h("select", { onchange: () => troubleFrom(() => look(menu.value)).then(showTrouble) });
  const body = h(".preview");
  const showTrouble = (trouble) => trouble && fill(body, h("p.problem", trouble));
  let preview;

  async function look(file) {
    preview = null;
    const answer = await get(pathOf(like, "group-preview"), { among, file });
    if (file && file !== menu.value) return; // Another has been chosen since.
    preview = answer;
    if (!file) fill(menu, preview.files.map((name) => h("option", { value: name }, name)));
    const drawChange = ({ title, lines }) => folded(title, title, () => drawBlock(lines));
    fill(body, drawBlock(preview.report), preview.changes?.map(drawChange), drawBlock(preview.scenarios));
  }

  async function add() {
    if (!preview?.stamp) throw new Error("There is nothing to add to this file.");
    const { file, stamp } = preview;
    try {
      onAdded(await post(pathOf(like, "group-suite"), { among, file, stamp }));
    } catch (error) {
      await look(file);
      throw error;
    }
  }

  await look();
  openDialog("Add this group to a suite", [h("label.field", "File", menu), body], "Add them", add);
}

function drawGroup(group, among, blames) {
  const added = h("p.added", { role: "status" });
  const share = h(".share", { "aria-hidden": "true" }, h("", { style: { width: `${group.share * 100}%` } }));
  const drawExample = ({ run_id: id, text }) => h("li", link(["run", id], h("code", id)), " ", text);
  const [deeds, trouble] = buttons([
    ["Blame a run", async () => askToBlame(group, blames.show)],
    ["Add to a suite", () => previewSuite(group, among, ({ report }) => fill(added, report))],
  ]);
  deeds.firstChild.classList.remove("primary");
  const runs = h("a", { href: address(["runs"], { like: group.like, among }) }, group.runs);
  const seen = [`Last seen ${when(group.last_started)}`, `first ${when(group.first_started)}`];
  return h("article.card.failure",
    h(".size", runs, h("p.about", group.percent), share),
    h(".cause",
      h("h3", group.title),
      h("p.about", dotted(...seen, group.versions)),
      h("ul", group.examples.map(drawExample)),
      group.examples.map(({ run_id: id }) => blames.placeFor(id)),
      added,
      trouble),
    deeds);
}

/** Keeps each run's blame up to date in its place on the page. */
export function watchBlames(signal) {
  const places = new Map();
  let known = {};

  function drawBlame(runId) {
    const blame = known[runId];
    const stop = () => post(pathOf(runId, "stop-blame"), {}).then(show);
    const stopButton = blame?.is_going_on && h("button.quiet", { onclick: stop }, "Stop");
    return fill(places.get(runId), blame && [h("h4", `Blame of ${runId}`), drawBlock(blame.report), " ", stopButton]);
  }

  function show({ blames }) {
    const changed = [...places.keys()].filter((runId) => !isSameData(blames[runId], known[runId]));
    known = blames;
    changed.forEach(drawBlame);
  }

  function placeFor(runId) {
    places.set(runId, h(".blamed", { role: "status" }));
    return drawBlame(runId);
  }

  const look = () => get("blames").then(show);
  troubleFrom(look);
  keepLooking(signal, 1000, look);
  return { show, placeFor };
}

export function drawFailures({ summary, groups, among, notes }, blames) {
  if (!groups.length) return h("p.muted", "None of these runs is failing.");
  const cards = groups.map((group) => drawGroup(group, among, blames));
  return [h("p.muted", summary), cards, notes.map((note) => notice(note))];
}
