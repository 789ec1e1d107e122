// A card for each thing that a run waits for. A card is made once, so what is typed in it stays.
import { fill, h } from "dom";
import { isLive, post } from "api";
import { buttons, typedJson, typedObject } from "controls";
import { asText, decided, exact, isSameData, notice } from "parts";
import { Draft } from "place";
import { planEditor } from "plans";

const isPlan = (shown) => Array.isArray(shown?.plan);
const reasonField = (draft, placeholder) => draft.bind("words", h("input", { "aria-label": "Reason", placeholder }));

function codeField(draft, label, value) {
  const text = asText(value);
  const rows = Math.min(text.split("\n").length, 10);
  return draft.bind("edit", h("textarea.code", { rows, "aria-label": label, spellcheck: "false" }, text));
}

function valueEditor(draft, key, original) {
  const element = codeField(draft, `The ${key}`, original);
  function value() {
    const isUntouched = element.value === element.defaultValue.replace(/\r\n?/g, "\n");
    if (isUntouched) return original;
    return typeof original === "string" ? element.value : typedJson(element.value);
  }
  return { element, value };
}

function questionControls({ id }, draft, send) {
  const answer = h("textarea", { rows: 2, "aria-label": "Your answer", placeholder: "Your answer" });
  draft.bind("words", answer);
  const choices = [
    ["Answer", () => send({ answer: { [id]: answer.value } })],
    ["Give up", () => send({ give_up: [id] })],
  ];
  return [answer, buttons(choices)];
}

function reviewControls(pending, draft, send) {
  if (pending.reply_schema) return typedReplyControls(pending, draft, send);
  const { id, arguments: shown } = pending;
  const [[key, original]] = Object.entries(shown);
  const editor = isPlan(shown) ? planEditor(draft, original) : valueEditor(draft, key, original);
  const reason = reasonField(draft, "What should change, or why you reject it");
  function approve() {
    const edited = editor.value();
    if (isSameData(edited, original)) return send({ approve: [id] });
    return send({ edit: { [id]: { [key]: edited } } });
  }
  function sendBack() {
    const edited = editor.value();
    let words = reason.value;
    if (!isSameData(edited, original)) {
      const text = typeof original === "string" ? edited : JSON.stringify(edited);
      words += `\n\nMy own version:\n${text}`;
    }
    return send({ answer: { [id]: words.trim() } });
  }
  const reject = () => send({ reject: { [id]: reason.value } });
  return [editor.element, reason, buttons([["Approve", approve], ["Send back", sendBack], ["Reject", reject]])];
}

/** Returns a button for each choice that a LangGraph app allows. `actions` has a label and a function by choice. */
function allowedButtons(choices, actions) {
  const allowed = Object.entries(actions).filter(([choice]) => choices.includes(choice));
  return buttons(allowed.map(([, action]) => action));
}

function typedReplyControls({ id, choices, reply_schema: schema }, draft, send) {
  const reply = h("textarea.code", { rows: 3, "aria-label": "Your reply", placeholder: "Text or JSON" });
  draft.bind("words", reply);
  const actions = {
    answer: ["Reply", () => send({ answer: { [id]: reply.value } })],
    approve: ["Approve", () => send({ approve: [id] })],
    reject: ["Reject", () => send({ reject: { [id]: "" } })],
  };
  return [h("p.muted", "The reply has to fit this schema."), exact(schema), reply, allowedButtons(choices, actions)];
}

function callControls({ id, kind, choices, arguments: given }, draft, send) {
  const original = given ?? {};
  const editor = codeField(draft, "Arguments", original);
  const reason = reasonField(draft, kind === "approval" ? "Why, if you reject it" : "What came of it, or why not");
  function approve() {
    const edited = typedObject(editor.value);
    if (Object.keys(original).some((key) => !Object.hasOwn(edited, key))) {
      throw new Error("An argument can be changed, but not removed.");
    }
    const changed = Object.entries(edited).filter(([key, value]) => !isSameData(value, original[key]));
    if (!changed.length) return send({ approve: [id] });
    return send({ edit: { [id]: Object.fromEntries(changed) } });
  }
  const markDone = () => send({ answer: { [id]: reason.value || "done" } });
  const reject = () => send({ reject: { [id]: reason.value } });
  if (choices) {
    editor.readOnly = !choices.includes("edit");
    if (choices.includes("answer")) reason.placeholder = "Why you reject it, or your answer in the tool's place";
    const actions = {
      [choices.includes("approve") ? "approve" : "edit"]: ["Approve", approve],
      answer: ["Answer", () => send({ answer: { [id]: reason.value } })],
      reject: ["Reject", reject],
    };
    return [editor, reason, allowedButtons(choices, actions)];
  }
  if (kind === "approval") return [editor, reason, buttons([["Approve", approve], ["Reject", reject]])];
  return [editor, reason, buttons([["Run it again", approve], ["It is done", markDone], ["Reject", reject]])];
}

const CONTROLS = {
  question: questionControls,
  review: reviewControls,
  approval: callControls,
  unknown_outcome: callControls,
};

function titleOf({ kind, tool, arguments: shown }) {
  if (kind === "question") return "The run has a question";
  if (kind === "approval") return `Approve ${tool ?? "the next step"}?`;
  if (kind === "unknown_outcome") return `Did ${tool} run?`;
  return `Review the ${Object.keys(shown ?? {})}`;
}

/** Shows what waits, and says where to decide on it, for a page that cannot. */
function decideElsewhere(story, { kind, arguments: shown }) {
  let hint = "Its graph was built in Python, so it is resumed from there.";
  if (story.hasFile) hint = `Decide with: cogloom resume ${story.id}`;
  return [kind !== "review" && shown && exact(shown), h("p.muted", hint)];
}

class Card {
  isOpen = true;
  mustStay = false; // It says that what the person wanted was not done.
  #state = "idle"; // Or "sending", "accepted" or "refused".

  constructor(story, pending, refresh) {
    this.story = story;
    this.id = pending.id;
    this.refresh = refresh;
    this.draft = new Draft(story.id, pending.id);
    this.note = h("p.muted", { role: "status" });
    const question = h("p.question", pending.question);
    let body;
    if (isLive && story.hasFile) {
      const controls = CONTROLS[pending.kind](pending, this.draft, (decision) => this.#send(decision));
      const hasPlanEditor = pending.kind === "review" && isPlan(pending.arguments);
      body = [!hasPlanEditor && question, controls];
    } else {
      body = [question, decideElsewhere(story, pending)];
    }
    this.element = h("section.pending", h("h2", titleOf(pending)), body, this.note);
  }

  async #send(decision) {
    this.#state = "sending";
    fill(this.note, this.story.status === "running" && "This is sent when the run next pauses.");
    try {
      await post(`runs/${this.story.id}/resume`, decision);
      this.#state = "accepted";
    } catch (error) {
      this.#state = "refused";
      throw error;
    } finally {
      fill(this.note);
      await this.refresh();
    }
  }

  /** Shows how it was settled. It keeps its size, so that another card's button does not slide under the pointer. */
  close() {
    if (!this.isOpen || this.#state === "sending") return;
    const decision = this.story.decisionOn(this.id);
    const outcome = decision ? decided(decision) : "it no longer waits";
    this.isOpen = false;
    this.mustStay = this.#state === "refused" || (this.#state === "idle" && !this.draft.isEmpty);
    this.element.classList.add("closed");
    for (const field of this.element.querySelectorAll("input, textarea")) field.readOnly = true;
    for (const button of this.element.querySelectorAll("button")) button.disabled = true;
    this.element.querySelector(".buttons")?.replaceChildren(this.#drawOutcome(outcome));
    this.draft.discard();
  }

  #drawOutcome(outcome) {
    if (!this.mustStay) return h("p.outcome", outcome);
    const dismiss = h("button.quiet", { onclick: () => this.element.remove() }, "Dismiss");
    return notice(`This was settled elsewhere (${outcome}). What you gave here was not used. `, dismiss);
  }
}

export class Decisions {
  element = h(".decisions");
  #cards = new Map();

  constructor(story, refresh) {
    this.story = story;
    this.refresh = refresh;
  }

  draw() {
    const waiting = new Map(this.story.pending.map((pending) => [pending.id, pending]));
    for (const [id, card] of this.#cards) {
      if (!waiting.has(id)) card.close();
    }
    const cards = [...this.#cards.values()];
    if (!cards.some((card) => card.isOpen)) {
      for (const card of cards) {
        if (!card.mustStay) card.element.remove();
      }
      this.#cards.clear();
    }
    for (const [id, pending] of waiting) {
      if (this.#cards.has(id)) continue;
      const card = new Card(this.story, pending, this.refresh);
      this.#cards.set(id, card);
      this.element.append(card.element);
    }
  }
}
