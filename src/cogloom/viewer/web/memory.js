// Memory: search, an item's source and history, and relationships.
import { address, fill, h } from "dom";
import { get } from "api";
import { count, empty, figure, notice, section, table, when } from "parts";
import { Picture } from "picture";

const KINDS = ["fact", "message", "lesson", "feedback"];
const about = (item) => [item.speaker, item.time && when(item.time), item.thread].filter(Boolean).join(" · ");

function history({ versions }) {
  const version = (item) => h(".card", { class: item.superseded_by && "superseded" },
    h("p", h("span.tag", item.superseded_by ? "superseded" : "current"), h("span.muted", about(item))),
    h("p.text", item.text),
    item.said ? [h("h4", "Source"), h("blockquote", item.said.text, h("footer.muted", about(item.said)))] : item.source && h("p.muted", `Source: ${item.source}`));
  return section(versions.length > 1 ? `History: ${count(versions.length, "version")}, newest first` : "This item has never been corrected", versions.map(version).reverse());
}

function relationships({ relationships: all, picture }) {
  if (!all.length) return section("Relationships", h("p.muted", "None yet. A graph's reflection records who has dealt with whom."));
  const rows = all.map((each) => [each.source, each.target, each.tags.map((tag) => h("span.tag", tag)), String(each.interactions)]);
  return section("Relationships", new Picture().show(picture).element, table(["From", "To", "Tags", "Times"], rows));
}

export async function memoryView(signal, wanted) {
  document.title = "Memory";
  const { partitions } = await get("memory");
  if (!partitions.length) return empty("Nothing is remembered yet", "Chat with a graph that has a recall node, or add a fact:", '$ cogloom memory add "I moved to Lyon."');
  const partition = (partitions.find((each) => each.name === wanted) ?? partitions[0]).name;
  const whose = h("select", { "aria-label": "Whose memory", onchange: () => (location.hash = address(["memory", whose.value])) },
    partitions.map(({ name, items }) => h("option", { value: name, selected: name === partition }, `${name.replace(":", " ")} (${items})`)));
  const kind = h("select", { "aria-label": "Kind", onchange: search }, h("option", { value: "" }, "Every kind"), KINDS.map((name) => h("option", name)));
  const query = h("input", { type: "search", "aria-label": "Search", placeholder: "Search by meaning and words, then press Enter", onchange: search, onsearch: search });
  const [results, detail] = [h(".results"), h("")];
  let latest;

  async function pick(item, button) {
    results.querySelectorAll("[aria-current]").forEach((each) => each.removeAttribute("aria-current"));
    button.setAttribute("aria-current", "true");
    fill(detail, await get("memory/item", { partition, id: item.id }).then(history, (error) => notice(error.message)));
  }

  async function search() {
    const asked = { partition, q: query.value, kind: kind.value };
    if (latest === (latest = JSON.stringify(asked))) return;
    fill(results, h("p.muted", "Looking…"));
    const found = await get("memory/items", asked).catch((error) => ({ error }));
    if (latest !== JSON.stringify(asked)) return;
    if (found.error) return fill(results, notice(found.error.message));
    const entry = (item) => h("button.item", { onclick: (event) => pick(item, event.currentTarget) },
      h(".clamped", item.text), h("span.muted", h("span.tag", item.type ?? item.kind), about(item), item.score != null && ` · score ${figure(item.score)}`));
    const total = asked.q.trim() ? "The best matches first" : `${count(found.total, "item")}, the newest first`;
    fill(results, found.total ? [h("p.muted", total), found.items.map(entry)] : empty("Nothing is here", "Try other words, or every kind."));
    if (found.total) await pick(found.items[0], results.querySelector("button"));
    else fill(detail);
  }

  const [related] = await Promise.all([get("memory/relationships", { partition }), search()]);
  return h(".workspace.memory", h("header.head", h(".title", h("h1", "Memory"), whose, kind, query)),
    h(".panes.halves", h(".side", results), h(".side", detail, relationships(related))));
}
