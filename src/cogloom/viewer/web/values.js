// Draws any value of a run as text, fields and lists, so that nobody has to read JSON.
import { h } from "dom";
import { parse } from "api";
import { count, cut, exact, folded, toLine } from "parts";

const MOST_SHOWN = 100;
const SMALL = 8; // Entries. An inner value with more, or with values inside it, is folded.

const isCompound = (value) => value !== null && typeof value === "object" && !JSON.isRawJSON?.(value);
export const isEmpty = (value) => value === "" || (isCompound(value) && !Object.keys(value).length);

/** Says in a few words what a value is. */
export function briefOf(value) {
  if (isEmpty(value)) return "empty";
  if (Array.isArray(value)) return count(value.length, "item");
  if (isCompound(value)) return count(Object.keys(value).length, "field");
  return value === null ? "none" : toLine(value).slice(0, 300);
}

/** Draws the first of a long list, and folds the rest away. */
export function drawFirst(key, items, draw, from = 0) {
  const end = from + MOST_SHOWN;
  const drawRest = () => drawFirst(key, items, draw, end);
  return [
    items.slice(from, end).map((item, at) => draw(item, from + at)),
    items.length > end && folded(`${key} from ${end}`, `${count(items.length - end, "more", "more")}`, drawRest),
  ];
}

function drawEntries(value, key, nameOf = String) {
  const isList = Array.isArray(value);
  const drawEntry = ([name, item]) => h(".field", { class: isList && "listed" },
    h("span.name", isList ? Number(name) + 1 : nameOf(name)),
    h(".held", drawInner(item, `${key} ${name}`, isList)));
  return h(".fields", drawFirst(key, Object.entries(value), drawEntry));
}

function drawInner(value, key, isInList) {
  if (isEmpty(value) || value === null) return h("span.muted", briefOf(value));
  if (!isCompound(value)) return cut(toLine(value), 300);
  const items = Object.values(value);
  const isSmall = items.length <= SMALL && !items.some((item) => isCompound(item) && !isEmpty(item));
  if (isSmall || isInList) return drawEntries(value, key);
  return folded(key, h("span.muted", briefOf(value)), () => drawEntries(value, key));
}

/** Draws a value. `key` keeps its folds as they were left, and `nameOf` renames its own fields. */
export function drawValue(value, key, nameOf) {
  if (isEmpty(value) || value === null) return h("p.value.muted", briefOf(value));
  return isCompound(value) ? h(".value", drawEntries(value, key, nameOf)) : exact(value);
}

/** Draws a value. Text that is JSON, as a typed reply is, is drawn as its fields, and is there as written too. */
export function drawWritten(value, key) {
  if (typeof value !== "string" || !/^\s*[[{]/.test(value)) return drawValue(value, key);
  let parsed;
  try {
    parsed = parse(value);
  } catch {
    return exact(value);
  }
  return [drawValue(parsed, key), folded(`${key} written`, h("span.muted", "As it was written"), () => exact(value))];
}

export const labelled = (label, ...contents) => h(".labelled", h("h4", label), contents);
