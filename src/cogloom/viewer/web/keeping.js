// Keeps the focus, typed text, open folds and scroll positions when any view draws a part of the page again.
//
// What a person touches is noted with a key, which names it and all that lies around it. When it leaves the page,
// the element that then has the same key takes its place. A `data-key` tells apart things that look alike.

const FIELDS = "input, textarea, select";
const touched = new Map(); // By element: its key, and what the person has done to it.
let focused = null; // The element that had the focus last, unless the person has taken that away.

/** Returns what tells an element from others of its kind. */
function nameOf(element) {
  const { key, id, scope } = element.dataset;
  const given = key ?? id ?? scope ?? (element.id || element.ariaLabel);
  if (given) return given;
  if (element.matches("tr, li")) return element.querySelector("a")?.hash ?? element.firstChild?.textContent;
  if (element.matches("details")) return element.firstElementChild?.textContent;
  if (element.matches("a, button")) return element.textContent;
  return element.name;
}

function keyOf(element) {
  const parts = [];
  for (let part = element; part && part !== document.body; part = part.parentElement) {
    parts.push(part.localName, nameOf(part));
  }
  return JSON.stringify(parts);
}

function findAll(tag, name, key) {
  return [...document.getElementsByTagName(tag)].filter((other) => nameOf(other) === name && keyOf(other) === key);
}

/** Starts a note on an element, or brings up to date the part of its note that says where it is. */
function note(element) {
  const name = nameOf(element);
  const key = keyOf(element);
  const twins = findAll(element.localName, name, key);
  const place = { name, key, parent: element.parentElement, at: twins.indexOf(element), twins: twins.length };
  touched.set(element, { ...touched.get(element), ...place });
  return touched.get(element);
}

const noteOf = (element) => touched.get(element) ?? note(element);

/** Returns the element that stands where one that has gone stood, unless that is in doubt. */
function findSuccessor(element, { name, key, parent, at, twins }) {
  const found = findAll(element.localName, name, key);
  if (found.length === twins) return found[at];
  // A switch, such as "Show all", comes back with another label.
  const others = parent?.isConnected ? parent.querySelectorAll(":scope > button") : [];
  const isSwitch = element.matches("button.quiet") && others.length === 1 && others[0].matches(".quiet");
  return isSwitch && !found.length && !parent.dataset.key ? others[0] : null;
}

function restore(element, old, { scroll, isOpen, valueAsDrawn }) {
  if (isOpen !== undefined) element.open = isOpen;
  // A field that is drawn with a new value is meant to show that.
  if (element !== old && valueAsDrawn === element.value && old.value !== element.value) {
    element.value = old.value;
    element.dispatchEvent(new Event("input", { bubbles: true }));
  }
  if (old === focused && document.activeElement === document.body) {
    element.focus({ preventScroll: true });
    if (old.selectionStart != null) element.setSelectionRange(old.selectionStart, old.selectionEnd);
  }
  if (scroll) element.scrollTo(...scroll);
}

function restoreAll(changes) {
  const added = changes.flatMap((change) => [...change.addedNodes]);
  for (const [old, kept] of [...touched]) {
    if (old.isConnected) {
      if (added.some((node) => node.contains(old))) restore(old, old, kept); // It was moved, which resets it too.
      continue;
    }
    const successor = findSuccessor(old, kept);
    if (successor || old !== focused) touched.delete(old); // The focus may wait for a view that is still loading.
    if (!successor) continue;
    touched.set(successor, kept);
    note(successor);
    restore(successor, old, kept);
  }
}

function noteFocus({ target }) {
  focused = target;
  const kept = note(target);
  if (target.matches(FIELDS)) kept.valueAsDrawn ??= target.value;
}

function noteScroll({ target }) {
  if (target instanceof Element) noteOf(target).scroll = [target.scrollLeft, target.scrollTop];
}

function noteFold({ target }) {
  const fold = target.closest?.("summary")?.parentElement;
  if (fold && !target.closest("a, button")) noteOf(fold).isOpen = !fold.open;
}

/** Forgets all but the focus, since the next view has other contents. */
function leaveView() {
  for (const [element, { name, key, at, twins }] of touched) {
    if (element === focused) touched.set(element, { name, key, at, twins });
    else touched.delete(element);
  }
}

export function keepAcrossRedraws() {
  addEventListener("focusin", noteFocus);
  addEventListener("scroll", noteScroll, true);
  addEventListener("click", noteFold, true);
  addEventListener("hashchange", leaveView);
  addEventListener("pointerdown", ({ target }) => {
    if (!focused?.contains(target)) focused = null;
  }, true);
  new MutationObserver(restoreAll).observe(document.body, { childList: true, subtree: true });
}
