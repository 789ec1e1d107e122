// Memory: search, an item's source and history, and relationships.
import { address, fill, h } from "dom";
import { get } from "api";
import { count, dotted, empty, figure, grouped, notice, options, pager, section, table, when } from "parts";
import { Picture } from "picture";
import { setAddress } from "place";

const KINDS = ["fact", "message", "lesson", "feedback"];

// Without its offset, a time is shown as the speaker's clock had it, wherever the reader is.
const onSpeakersClock = (time) => when(time.slice(0, "2026-03-01T09:00:00".length));
const describeOrigin = (item) => dotted(item.speaker, item.time && onSpeakersClock(item.time), item.thread);
const namePartition = (partition) => partition.replace(":", " ");

function ownerTags({ agent, world, user }) {
  return [agent && h("span.tag", `agent ${agent}`), world && user && h("span.tag", `user ${user}`)];
}

function standingOf(item) {
  if (item.superseded_by) return "superseded";
  return item.kind === "message" ? "message" : "current";
}

/** Draws the message that an item came from. `said` is null if that was looked for, and is no message. */
function drawSource({ said, source }) {
  if (said) return [h("h4", "Source"), h("blockquote", said.text, h("footer.muted", describeOrigin(said)))];
  if (source && said === null) return h("p.muted", `Source: ${source}`);
  return null;
}

function itemCard(item) {
  return h(".card", { class: item.superseded_by && "superseded" },
    h("p", h("span.tag", standingOf(item)), ownerTags(item), h("span.muted", describeOrigin(item))),
    h("p.text", item.text),
    drawSource(item));
}

/** Draws an item's versions, or a message and what was learned from it. */
function drawHistory({ title, versions, learned }) {
  const cards = versions.map(itemCard).reverse();
  return [section(title, cards), learned.length > 0 && section("Learned from it", learned.map(itemCard))];
}

function drawRelationships({ relationships, total, drawn, picture }) {
  if (!relationships.length) {
    return section("Relationships", h("p.muted", "None yet. A graph's reflection records who has dealt with whom."));
  }
  const rows = relationships.map(({ source, target, tags, agent, interactions }) =>
    [source, target, tags.map((tag) => h("span.tag", tag)), agent ?? "all", String(interactions)]);
  const limits = `Of ${grouped(total)}, the ${drawn} with the most dealings are drawn, and ${rows.length} listed.`;
  return section("Relationships",
    drawn < total && h("p.muted", limits),
    new Picture().show(picture).element,
    table(["From", "To", "Tags", "Agent", "Times"], rows));
}

function describeOrder(total, words) {
  if (words?.trim()) return `The best ${count(total, "match", "matches")}`;
  return `${count(total, "item")}, the newest first`;
}

function partitionMenu(partitions, current) {
  function onchange({ target }) {
    location.hash = address(["memory", target.value]);
  }
  const choices = partitions.map(({ name, items }) =>
    h("option", { value: name, selected: name === current }, `${namePartition(name)} (${items})`));
  return h("select", { "aria-label": "Whose memory", onchange }, choices);
}

export async function memoryView({ signal, query, place }, wanted) {
  document.title = "Memory";
  const { partitions } = await get("memory");
  if (!partitions.length) {
    return empty("Nothing is remembered yet",
      "Chat with a graph that has a recall node, or add a fact:",
      '$ cogloom memory add "I moved to Lyon."');
  }
  const chosen = wanted ? partitions.find(({ name }) => name === wanted) : partitions[0];
  if (!chosen) {
    const back = h("a", { href: address(["memory"]) }, "See whose memories there are");
    return h("", empty(`Nothing is remembered for ${namePartition(wanted)}`), h("p.centred", back));
  }
  const { name: partition, agents } = chosen;
  const results = h(".results");
  const detail = h(".detail");
  const related = h("");
  let latestSearch;

  function bindFilter(name, element) {
    function apply() {
      if (query[name] === element.value) return;
      query[name] = element.value;
      query.page = "";
      place.item = null; // The pane is of the best match, and not of whatever was picked among other results.
      search();
    }
    element.value = query[name] ?? "";
    element.addEventListener("change", apply);
    element.addEventListener("search", apply);
    return element;
  }

  async function pick({ id }) {
    place.item = id;
    for (const button of results.querySelectorAll(".item")) {
      button.setAttribute("aria-current", String(button.dataset.id === id));
    }
    fill(detail);
    const shown = await get("memory/item", { partition, id }).then(drawHistory, (error) => notice(error.message));
    if (place.item === id) fill(detail, shown);
  }

  function itemButton(item) {
    const score = item.score != null && ` · score ${figure(item.score)}`;
    return h("button.item", { "data-id": item.id, onclick: () => pick(item) },
      h(".clamped", item.text),
      h("span.muted", h("span.tag", item.type ?? item.kind), ownerTags(item), describeOrigin(item), score));
  }

  async function search() {
    const asked = { ...query, partition };
    latestSearch = asked;
    if (!signal.aborted) setAddress(address(["memory", partition], query));
    fill(results, h("p.muted", "Looking…"));
    fill(detail);
    let found, relationships;
    try {
      [found, relationships] = await Promise.all([get("memory/items", asked), get("memory/relationships", asked)]);
    } catch (error) {
      if (latestSearch === asked) fill(results, notice(error.message));
      return;
    }
    if (latestSearch !== asked) return;
    fill(related, drawRelationships(relationships));
    if (!found.total) {
      fill(results, empty("Nothing is here", "Try other words, or every kind."));
      return;
    }
    fill(results,
      h("p.muted", describeOrder(found.total, asked.q)),
      found.items.map(itemButton),
      found.total > found.size && pager(found, ["memory", partition], query));
    results.parentElement?.scrollTo(0, 0);
    await pick(found.items.find((item) => item.id === place.item) ?? found.items[0]);
  }

  await search();
  const agentMenu = { "aria-label": "Agent", title: "An agent also sees what has no agent's name" };
  const placeholder = "Search by meaning and words, then press Enter";
  const title = h(".title",
    h("h1", "Memory"),
    partitionMenu(partitions, partition),
    agents.length > 0 && bindFilter("agent", h("select", agentMenu, options("Every agent", agents))),
    bindFilter("kind", h("select", { "aria-label": "Kind" }, options("Every kind", KINDS))),
    bindFilter("q", h("input", { type: "search", "aria-label": "Search", placeholder })));
  return h(".workspace.memory",
    h("header.head", title),
    h(".panes.halves", h(".side", results), h(".side", detail, related)));
}
