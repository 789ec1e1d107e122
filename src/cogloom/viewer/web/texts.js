// A record stores each long value once, and its events refer to it. This puts the values back.

const MARK = "\x01"; // It begins a reference, or a value that is stored in two parts.

export class Texts {
  #stored = new Map();
  #resolved = new Map();

  add(texts) {
    for (const [reference, text] of Object.entries(texts)) this.#stored.set(reference, text);
  }

  /** Returns a value with every reference in it replaced by what it refers to. */
  resolve(value) {
    if (typeof value === "string") return value[0] === MARK ? this.#lookUp(value) : value;
    if (value === null || typeof value !== "object" || JSON.isRawJSON?.(value)) return value;
    if (Array.isArray(value) && value[0] === MARK) {
      // A long list or object, or a data URL, in two parts.
      const [first, second] = value.slice(1).map((part) => this.resolve(part));
      if (typeof second === "string") return first + second;
      return Array.isArray(second) ? [].concat(first, second) : { ...first, ...second };
    }
    if (Array.isArray(value)) return value.map((item) => this.resolve(item));
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, this.resolve(item)]));
  }

  #lookUp(reference) {
    const stored = this.#stored.get(reference) ?? "[This text is missing from the record.]";
    if (typeof stored === "string") return stored;
    if (!this.#resolved.has(reference)) this.#resolved.set(reference, this.resolve(stored));
    return this.#resolved.get(reference);
  }
}
