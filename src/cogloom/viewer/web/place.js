// What a person has done to the page. It outlives a redraw, and is there again when they go back.

const SCROLLERS = "main, .side, .timeline";
const places = new Map();

/** The keys of what has been unfolded, or folded away. */
export const unfolded = new Map();

/** Returns the object for this entry of the browser's history, in which a view keeps what it likes. */
export function placeHere() {
  if (!history.state) history.replaceState(performance.timeOrigin + performance.now(), "");
  if (!places.has(history.state)) places.set(history.state, {});
  return places.get(history.state);
}

export function keepScrolls(place) {
  place.scrolls = [...document.querySelectorAll(SCROLLERS)].map((scroller) => scroller.scrollTop);
}

export function restoreScrolls(place) {
  for (const [at, scroller] of document.querySelectorAll(SCROLLERS).entries()) {
    scroller.scrollTop = place.scrolls?.[at] ?? 0;
  }
}

/** Changes the address without showing the view anew. */
export function setAddress(hash) {
  history.replaceState(history.state, "", hash);
}

/** What is typed. It is kept for as long as the tab is, even if the page is loaded again. */
export class Draft {
  constructor(...names) {
    this.key = JSON.stringify(names);
    this.values = JSON.parse(sessionStorage.getItem(this.key)) ?? {};
  }

  get isEmpty() {
    return !Object.keys(this.values).length;
  }

  set(name, value) {
    this.values[name] = value;
    sessionStorage.setItem(this.key, JSON.stringify(this.values));
  }

  remove(name) {
    delete this.values[name];
    sessionStorage.setItem(this.key, JSON.stringify(this.values));
  }

  /** Gives a field what was typed in it before, and keeps what is typed from now on. */
  bind(name, field) {
    field.value = this.values[name] ?? field.value;
    field.addEventListener("input", () => this.set(name, field.value));
    return field;
  }

  discard() {
    sessionStorage.removeItem(this.key);
  }
}
