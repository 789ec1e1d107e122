// Starts a new run from a visit.
import { address, h } from "dom";
import { isLive, post } from "api";
import { openDialog } from "controls";
import { Draft } from "place";

const NOTE = "This run stays as it is. The new one's actions are answered from its record, or wait for approval.";

/** Returns the button that forks a run at a visit, or null if it cannot be forked there. */
export function forkButton(story, visit, routes) {
  if (!isLive || !story.hasFile || visit.foreign) return null;
  const at = visit.scope;
  const choices = visit.way ? routes.filter((route) => !["next", "on_error"].includes(route)) : [];

  function open() {
    const draft = new Draft(story.id, "fork", at);
    const route = h("select", { "aria-label": "Route" },
      h("option", { value: "" }, `Run visit ${at} again`),
      choices.map((choice) => h("option", { value: choice }, `Leave it by ${choice}`)));
    const values = h("textarea.code", {
      rows: 3,
      "aria-label": "State to change",
      placeholder: "input: Another question",
      spellcheck: "false",
    });
    draft.bind("values", values);
    const fields = [h("p.muted", NOTE), route, h("h4", "State to change, a key on each line"), values];
    openDialog(`Fork at visit ${at}`, fields, "Start the fork", async () => {
      const request = { at, route: route.value || null, values: values.value };
      const fork = await post(`runs/${story.id}/fork`, request);
      draft.discard();
      location.hash = address(["run", fork.run_id]);
    });
  }

  return h("button", { onclick: open }, "Fork here");
}
