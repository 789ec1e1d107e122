// The frame of the page, and the view that its address asks for.
import { address, fill, h, link } from "dom";
import { home, isLive } from "api";
import { compareView } from "compare";
import { evalView } from "eval";
import { evalsView } from "eval_list";
import { evalPairView } from "eval_pair";
import { graphView } from "graph";
import { keepAcrossRedraws } from "keeping";
import { memoryView } from "memory";
import { empty } from "parts";
import { keepScrolls, placeHere, restoreScrolls } from "place";
import { productionView } from "production";
import { runView } from "run";
import { runsView } from "run_list";
import { threadView } from "thread";

const VIEWS = new Map([
  ["runs", { tab: "Runs", make: runsView }],
  ["run", { tab: "Runs", make: runView }],
  ["compare", { tab: "Runs", make: compareView }],
  ["graph", { tab: "Runs", make: graphView }],
  ["thread", { tab: "Runs", make: threadView }],
  ["production", { tab: "Production", make: productionView }],
  ["evals", { tab: "Evals", make: evalsView }],
  ["eval", { tab: "Evals", make: evalView }],
  ["compare-evals", { tab: "Evals", make: evalPairView }],
  ["memory", { tab: "Memory", make: memoryView }],
]);
const root = document.documentElement;
const main = h("main");
const trouble = h("span.problem", { role: "alert" });
const tabs = isLive ? ["Runs", "Production", "Evals", "Memory"].map((name) => link([name.toLowerCase()], name)) : [];
let leaving = new AbortController();
let shownPlace = {}; // The place of the view that is on the page.

function switchTheme() {
  let isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  if (root.dataset.theme) isDark = root.dataset.theme === "dark";
  root.dataset.theme = isDark ? "light" : "dark";
}

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  const place = placeHere();
  let view;
  main.setAttribute("aria-busy", "true");
  try {
    const [path, query] = (location.hash.slice(2) || home).split("?");
    const [name, ...parts] = path.split("/").map(decodeURIComponent);
    if (!VIEWS.has(name)) throw new Error("There is no such view.");
    const { tab, make } = VIEWS.get(name);
    for (const tabLink of tabs) tabLink.setAttribute("aria-current", String(tabLink.textContent === tab));
    view = await make({ signal, place, query: Object.fromEntries(new URLSearchParams(query)) }, ...parts);
  } catch (error) {
    view = empty("This cannot be shown", error.message);
  }
  if (signal.aborted) return;
  fill(trouble);
  keepScrolls(shownPlace);
  fill(main, view).removeAttribute("aria-busy");
  shownPlace = place;
  restoreScrolls(place);
}

const homeAddress = address(isLive ? ["runs"] : home.split("/"));
const brand = h("a.brand", { href: homeAddress }, h("span.logo", { "aria-hidden": "true" }), "Cogloom");
const themeLabels = { "aria-label": "Switch between light and dark", title: "Light or dark" };
const themeButton = h("button.quiet.theme", { onclick: switchTheme, ...themeLabels }, "◐");
document.body.append(h("nav", brand, tabs, trouble, themeButton), main);
addEventListener("hashchange", show);
addEventListener("trouble", ({ detail }) => fill(trouble, detail));
keepAcrossRedraws();
show();
