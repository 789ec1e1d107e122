// A card for each thing that a run waits for. The server words it, and says whether anyone has decided it.
import { fill, h } from "dom";
import { get, has, isLive, post } from "api";
import { buttons } from "controls";
import { notice } from "parts";
import { Draft } from "place";
import { planEditor } from "plans";

const QUEUED = "This is sent when the run next pauses, and cannot be changed.";

function drawReasons({ escalation, question }) {
  return [
    escalation && h(".escalation", h("h3", "The evaluator escalated this call"), h("blockquote", escalation)),
    question && h("p.question", question),
  ];
}

function drawValue(name, value, note) {
  return [h("dt", name), h("dd", value, h("p.muted", note))];
}

/** Draws the values of a card that cannot be changed here. */
function drawValues({ plan, fields, said }) {
  const values = fields.map(({ name, text, note }) => drawValue(name, h("p.value", text), note));
  return [
    plan && h("ul.lines", plan.map((step) => h("li", step.line))),
    values.length > 0 && h("dl.values", values),
    said && h("blockquote", said),
  ];
}

/** Makes a card's fields. `read` returns what has been typed in them. */
function makeForm({ plan, fields, words, takes_more: takesMore }, draft) {
  const textField = (key, attributes, text) => draft.bind(key, h("textarea", { rows: 1, ...attributes }, text));
  const inputs = fields.map(({ name, text, is_fixed: isFixed }) =>
    textField(`field ${name}`, { class: "code", "aria-label": name, readonly: isFixed, spellcheck: "false" }, text));
  const steps = plan && planEditor(draft, plan.map(({ line, ...step }) => step));
  const more = textField("more", { class: "code", "aria-label": "More arguments", placeholder: "name: value" });
  const said = words && textField("words", { "aria-label": words.label, placeholder: words.hint });

  function showMore() {
    more.hidden = false;
    moreButton.hidden = true;
    more.focus();
  }

  function read() {
    const isChanged = (input) => input.value !== input.defaultValue.replace(/\r\n?/g, "\n");
    const changed = inputs.filter(isChanged).map((input) => [input.ariaLabel, input.value]);
    return { words: said?.value, fields: Object.fromEntries(changed), more: more.value, plan: steps?.value() };
  }

  more.hidden = !more.value;
  const moreButton = h("button.quiet.add", { onclick: showMore, hidden: !more.hidden }, "Add an argument");
  const values = fields.map(({ name, note }, at) => drawValue(name, inputs[at], note));
  const elements = [steps?.element, values.length > 0 && h("dl.values", values), takesMore && [moreButton, more], said];
  return { elements, read };
}

class Card {
  state = null;
  mustStay = false; // It tells the person of a decision that was not theirs.
  #refusal = null;
  #isSending = false;
  #wasRefused = false;

  constructor(story, id, refresh) {
    this.story = story;
    this.id = id;
    this.refresh = refresh;
    this.draft = new Draft(story.id, id);
    this.element = h("section.pending", { "data-key": id, tabindex: -1 });
  }

  get #isOwnDecision() {
    return Boolean(this.draft.values.isSent) && !this.#refusal;
  }

  /** Draws the card again if it stands otherwise than it did. */
  update(shown) {
    if (this.#isSending || (shown.state === this.state && shown.refusal === this.#refusal)) return;
    const { element } = this;
    const isOpen = shown.state === "open";
    const isInUse = element.matches(":hover, :focus-within");
    if (element.matches(":focus-within")) element.focus({ preventScroll: true });
    // It keeps its size, so that another card's button does not slide under the pointer.
    element.style.height = !isOpen && this.state && element.nextSibling ? `${element.offsetHeight}px` : "";
    this.state = shown.state;
    this.#refusal = shown.refusal;
    if (isOpen) this.mustStay = false;
    if (isOpen && this.draft.values.isSent) this.draft.remove("isSent");
    if (!isOpen && !this.#isOwnDecision) this.mustStay ||= isInUse || this.#hasUnusedInput;
    element.classList.toggle("closed", !isOpen);
    fill(element, h("h2", shown.title), isOpen ? this.#drawOpen(shown) : this.#drawDecided(shown));
    if (shown.state === "settled") this.draft.discard();
  }

  get #hasUnusedInput() {
    return this.#wasRefused || !this.draft.isEmpty;
  }

  #drawOpen(shown) {
    const { id, hasFile } = this.story;
    if (!hasFile) {
      const hint = "Its graph was built in Python, so it is resumed from there.";
      return [drawReasons(shown), drawValues(shown), h("p.muted", hint)];
    }
    if (!isLive) return [drawReasons(shown), drawValues(shown), h("p.muted", `To decide, open run ${id} in the viewer.`)];
    const form = makeForm(shown, this.draft);
    const choices = shown.buttons.map(({ button, label }) => [label, () => this.#send({ button, ...form.read() })]);
    const refusal = shown.refusal && notice(`A queued decision was not taken. ${shown.refusal}`);
    return [refusal, drawReasons(shown), form.elements, buttons(choices)];
  }

  #drawDecided(shown) {
    const isQueued = shown.state === "queued";
    const values = [drawValues(shown), drawReasons(shown)];
    if (!this.mustStay) {
      return [h("p", { role: "status" }, h("b", shown.outcome), isQueued && `. ${QUEUED}`), values];
    }
    const { words } = this.draft.values;
    const dismiss = h("button.quiet", { onclick: () => this.element.remove() }, "Dismiss");
    const news = notice(
      `This was settled elsewhere (${shown.outcome}). `,
      isQueued && `${QUEUED} `,
      this.#hasUnusedInput && "What you gave here was not used. ",
      words && `You wrote: “${words}” `,
      !isQueued && dismiss);
    return [news, values];
  }

  async #send(typed) {
    this.#isSending = true;
    try {
      await post(`runs/${this.story.id}/decide`, { id: this.id, ...typed });
      this.#wasRefused = false;
      this.draft.set("isSent", true);
    } catch (error) {
      this.#wasRefused = true;
      throw error;
    } finally {
      this.#isSending = false;
      await this.refresh();
    }
  }
}

export class Decisions {
  element = h(".decisions");
  #cards = new Map();
  #shown = null; // The server's last answer.
  #looking = Promise.resolve();

  constructor(story, refresh) {
    this.story = story;
    this.refresh = refresh;
  }

  /** Brings the cards up to date. One look follows another, so that an old answer never replaces a newer one. */
  draw() {
    const report = (error) => dispatchEvent(new CustomEvent("trouble", { detail: error.message }));
    this.#looking = this.#looking.then(() => this.#look()).catch(report);
    return this.#looking;
  }

  async #look() {
    const path = `runs/${this.story.id}/decisions`;
    const isIdle = this.#shown && !this.#cards.size && !this.story.pending.length;
    if (isIdle || !has(path)) return;
    const latest = await get(path, { stamp: this.#shown?.stamp });
    if (latest.cards) this.#shown = latest;
    const { cards } = this.#shown;
    for (const shown of cards) this.#cards.get(shown.id)?.update(shown);
    this.#removeSettledCards();
    for (const shown of cards) {
      if (!this.#cards.has(shown.id) && this.#isNews(shown)) this.#addCard(shown);
    }
  }

  /** Whether a card is still to be settled, or was settled against what was given in this tab. */
  #isNews({ id, state, refusal }) {
    if (state !== "settled") return true;
    const draft = new Draft(this.story.id, id);
    return !draft.isEmpty && (!draft.values.isSent || Boolean(refusal));
  }

  #removeSettledCards() {
    const cards = [...this.#cards.values()];
    if (cards.some((card) => card.state !== "settled")) return;
    for (const card of cards) {
      if (!card.mustStay) card.element.remove();
    }
    this.#cards.clear();
  }

  #addCard(shown) {
    const card = new Card(this.story, shown.id, this.refresh);
    this.#cards.set(shown.id, card);
    this.element.append(card.element);
    card.update(shown);
  }
}
