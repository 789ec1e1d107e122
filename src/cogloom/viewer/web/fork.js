// Starts a new run from a visit.
import { address, h } from "dom";
import { isLive, post } from "api";
import { ask, typedObject } from "controls";
import { Draft } from "place";

export function forkAt(story, visit, routes) {
  if (!isLive || !story.hasFile || visit.foreign) return null;
  const at = visit.scope;
  const choices = visit.way ? routes.filter((route) => !["next", "on_error"].includes(route)) : [];
  function open() {
    const draft = new Draft(story.id, "fork", at);
    const route = h("select", { "aria-label": "Route" }, h("option", { value: "" }, `Run visit ${at} again`), choices.map((each) => h("option", { value: each }, `Leave it by ${each}`)));
    const values = draft.bind("values", h("textarea.code", { rows: 3, "aria-label": "State to change", placeholder: '{"input": "Another question"}', spellcheck: "false" }));
    const fields = [h("p.muted", "This run stays as it is. The new one's actions are answered from its record, or wait for approval."), route, h("h4", "State to change, as JSON"), values];
    ask(`Fork at visit ${at}`, fields, "Start the fork", async () => {
      const made = await post(`runs/${story.id}/fork`, { at, route: route.value || null, values: typedObject(values.value) });
      draft.discard();
      location.hash = address(["run", made.run_id]);
    });
  }
  return h("button", { onclick: open }, "Fork here");
}
