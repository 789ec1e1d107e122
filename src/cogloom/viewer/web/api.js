// Where data come from: the viewer's server or, in a saved page, the page itself.
import { queryOf } from "dom";

/** Parses JSON. An integer that is too large for a number stays as it was written. */
export function parse(text) {
  const mayHaveHugeInteger = /[:,[]\s*-?\d{16}/.test(text);
  if (!mayHaveHugeInteger) return JSON.parse(text);
  return JSON.parse(text, (key, value, { source }) => (/^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value));
}

const contents = parse(document.getElementById("contents").textContent);
const token = new URLSearchParams(location.search).get("token");

export const home = contents.home;
export const isLive = contents.answers === null;

export function has(path) {
  return isLive || Object.hasOwn(contents.answers, path);
}

async function ask(path, options = {}) {
  let response;
  try {
    response = await fetch(`/api/${path}`, { ...options, headers: { Authorization: `Bearer ${token}` } });
  } catch {
    throw new Error("The viewer's server has stopped. Start it again with `cogloom view`.");
  }
  const data = await response.text().then(parse).catch(() => ({ error: `The server answered ${response.status}.` }));
  if (data.error) throw new Error(data.error);
  return data;
}

export async function get(path, query = {}) {
  if (isLive) return ask(path + queryOf(query));
  if (!has(path)) throw new Error("That is not part of this saved page. Open it with `cogloom view`.");
  return contents.answers[path];
}

export function post(path, body) {
  return ask(path, { method: "POST", body: JSON.stringify(body) });
}

/** Runs a function, and returns the message of its error, or null if it had none. */
export async function troubleFrom(act) {
  try {
    await act();
    return null;
  } catch (error) {
    return error.message;
  }
}

/** Calls `look` again and again until the view is left, and tells the page while the server cannot be reached. */
export async function keepLooking(signal, milliseconds, look) {
  let took = 0; // A slow look, as at a long run, must leave the server time for the run itself.
  while (isLive) {
    await new Promise((resolve) => setTimeout(resolve, Math.max(milliseconds, Math.min(2 * took, 5000))));
    if (signal.aborted) return;
    if (document.hidden) continue;
    const began = performance.now();
    const trouble = await troubleFrom(look);
    took = performance.now() - began;
    if (!signal.aborted) dispatchEvent(new CustomEvent("trouble", { detail: trouble }));
  }
}

/** Draws `data`, and then whatever the path gives each time that its stamp changes. */
export function watchStamp(signal, path, query, data, draw, milliseconds = 1500) {
  draw(data);
  keepLooking(signal, milliseconds, async () => {
    const latest = await get(path, { ...query, stamp: data.stamp });
    if (latest.stamp === data.stamp || signal.aborted) return;
    data = latest;
    draw(data);
  });
}
