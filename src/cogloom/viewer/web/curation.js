// Marks a run as right or wrong, and adds it to a suite.
import { fill, h } from "dom";
import { get, isLive, post } from "api";
import { openDialog } from "controls";
import { Draft } from "place";

/** Returns a function that makes a run's pair of buttons. Clicking the one that is on takes the label off. */
export async function loadMarks() {
  if (!isLive) return () => null;
  let known = await get("labels").catch(() => ({ labels: {} })); // The first click then says what is wrong.

  return function marksFor(runId) {
    const element = h("span.marks");
    const isOn = (isRight) => known.labels[runId] === isRight;

    async function mark(isRight) {
      const label = isOn(isRight) ? null : isRight;
      try {
        known = await post(`runs/${encodeURIComponent(runId)}/label`, { is_right: label });
        draw();
      } catch (error) {
        draw(error.message);
      }
    }

    function button(isRight, text) {
      const attributes = {
        class: isRight ? "passed" : "failed",
        "aria-pressed": String(isOn(isRight)),
        onclick: () => mark(isRight),
        title: `Kept with the run, and in ${known.file ?? "the file of labels"}`,
      };
      return h("button", attributes, text);
    }

    function draw(trouble) {
      const alert = trouble && h("span.problem", { role: "alert" }, trouble);
      return fill(element, button(true, "Right"), button(false, "Wrong"), alert);
    }

    return draw();
  };
}

export function addToSuiteButton(runId) {
  const status = h("span", { role: "status" });

  async function open() {
    const form = await get(`runs/${runId}/scenario`);
    const draft = new Draft(runId, "scenario");
    const file = h("select", { "aria-label": "File" }, form.files.map((name) => h("option", name)));
    const expected = h("textarea", { rows: 4, "aria-label": "Expected output" }, form.expected);
    draft.bind("expected", expected);
    const sameCalls = h("input", { type: "checkbox" });
    const fields = [
      file,
      h("h4", "Expected output"),
      expected,
      h("p.muted", form.note),
      form.offers_its_calls && h("label", sameCalls, " Also expect this run's path and tool calls"),
    ];
    openDialog("Add this run to a suite", fields, "Add it", async () => {
      const request = { file: file.value, expected: expected.value, expects_the_same_calls: sameCalls.checked };
      const { message } = await post(`runs/${runId}/scenario`, request);
      draft.discard();
      fill(status, h("span.muted", `${message} `));
    });
  }

  const onclick = () => open().catch((error) => fill(status, h("span.problem", error.message)));
  return h("span", status, h("button.quiet", { onclick }, "Add to a suite"));
}
