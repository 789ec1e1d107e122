// A text with the words marked that another lacks. Python has found them: see viewer/word_diff.py.
import { h } from "dom";
import { cut } from "parts";

const TAGS = { removed: "del", added: "ins" };
const LENGTH = 110;
const CONTEXT = 50; // Characters that stay on each side of a difference.

/** Draws a stretch that both texts have, with a button in place of what is far from any difference. */
function drawCommon(text, isFirst, isLast) {
  if (isLast) return cut(text, isFirst ? LENGTH : CONTEXT);
  if (text.length < 3 * CONTEXT) return text;
  const onclick = () => element.replaceChildren(text);
  const button = h("button.quiet.more", { onclick, "aria-label": "Show the words that are left out" }, "[…]");
  const element = h("span", !isFirst && text.slice(0, CONTEXT), button, text.slice(-CONTEXT));
  return element;
}

export function drawWordDiff({ pieces, is_folded: isFolded }) {
  function drawPiece([kind, text], at) {
    if (kind === "same") return isFolded ? drawCommon(text, at === 0, at === pieces.length - 1) : text;
    const words = text.trimEnd();
    return [h(TAGS[kind], isFolded ? cut(words, LENGTH) : words), text.slice(words.length)];
  }
  return h(".text.words", pieces.map(drawPiece));
}
