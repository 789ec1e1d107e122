// Buttons that act, and dialogs.
import { fill, h } from "dom";
import { troubleFrom } from "api";

/** Makes buttons that are off while one is at work, and a place for what goes wrong. A choice is a label and a deed. */
export function buttons(choices) {
  const trouble = h("p.problem", { role: "alert" });
  async function run(act, { target, detail: clicks }) {
    // The second click of a double click may land on a button that was not there at the first.
    if (target.ariaDisabled || clicks > 1) return;
    for (const button of elements) button.ariaDisabled = "true"; // A button that is `disabled` loses the focus.
    fill(trouble, await troubleFrom(act));
    for (const button of elements) button.ariaDisabled = null;
  }
  const elements = choices.map(([label, act]) => h("button", { onclick: (event) => run(act, event) }, label));
  elements[0].classList.add("primary");
  return [h(".buttons", elements), trouble];
}

/** Opens a dialog, which closes when `act` has done its work. */
export function openDialog(title, fields, label, act) {
  const close = () => dialog.close();
  const choices = [[label, () => act().then(close)], ["Cancel", close]];
  const dialog = h("dialog", { onclose: () => dialog.remove() }, h("h2", title), fields, buttons(choices));
  document.body.append(dialog);
  dialog.showModal();
  addEventListener("hashchange", close, { once: true });
}

export function copyButton(label, write) {
  async function copy() {
    try {
      await navigator.clipboard.writeText(write());
      fill(button, "Copied");
    } catch {
      fill(button, "The browser did not allow it");
    }
    setTimeout(() => fill(button, label), 2000);
  }
  const button = h("button.quiet.copy", { onclick: copy, "aria-live": "polite" }, label);
  return button;
}
