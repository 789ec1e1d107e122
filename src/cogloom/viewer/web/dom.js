// Builds elements. A string child is always a text node, so nothing from a record is ever read as markup.

const SVG = "http://www.w3.org/2000/svg";

function build(element, classes, rest) {
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (name === "class") element.classList.add(...[value].flat().filter(Boolean));
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, rest);
}

/** Replaces an element's children, and leaves out any that are null, undefined, false or empty. */
export function fill(element, ...children) {
  const shown = children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
  element.replaceChildren(...shown);
  return element;
}

/** Makes an HTML element, as in h("p.note", {title: "x"}, "text", child). */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, rest);
}

/** Makes an SVG element, as `h` does. */
export function s(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, rest);
}

export function link(parts, ...children) {
  return h("a", { href: address(parts) }, children);
}

/** Writes a query, with its "?". What is blank is left out. */
export function queryOf(values) {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function address(parts, query = {}) {
  return `#/${parts.map(encodeURIComponent).join("/")}${queryOf(query)}`;
}
