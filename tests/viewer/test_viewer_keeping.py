"""A redraw keeps what a person was doing, and the memory view's pane is of the item that they see."""

from pathlib import Path

from playwright.sync_api import expect

import cogloom
from support.browsing import assert_readable, card, viewer, waiting_for_three

# A view that draws all of itself anew, as any may. Its rows have no key but what they show.
REDRAWN = """
const { fill, h } = await import("dom");
const drawRow = (name) => h("tr", h("td", name), h("td", h("button", "Open")));
window.draw = (names) => fill(document.querySelector("main"),
  h("input", { "aria-label": "Note" }),
  h("details", h("summary", "More"), "Inside"),
  h(".box", { style: { height: "40px", overflow: "auto" } }, h("p", { style: { height: "400px" } })),
  h("table", names.map(drawRow)));
draw(["a", "b"]);
"""


def test_a_redraw_keeps_the_focus_typed_text_folds_and_scrolls(page):
    run = waiting_for_three("paying")
    with viewer(run.run_id, page=page) as url:
        page.goto(url)
        wrong = page.get_by_role("button", name="Wrong")
        wrong.press("Enter")
        expect(wrong).to_have_attribute("aria-pressed", "true")
        expect(wrong).to_be_focused()

        # The run goes on elsewhere, and the whole page is drawn again around these.
        ana, bo, _ = (pending.id for pending in run.pending)
        page.get_by_role("link", name="Graph file").focus()
        cogloom.load("pay.json").resume(run.run_id, approve=[ana])
        expect(card(page, "Ana")).to_contain_text("operator approved")
        expect(page.get_by_role("link", name="Graph file")).to_be_focused()

        # The focus never passes from one call's button to another's.
        card(page, "Bo").get_by_role("button", name="Approve").focus()
        cogloom.load("pay.json").resume(run.run_id, reject=[bo])
        expect(card(page, "Bo")).to_contain_text("settled elsewhere (operator rejected)")
        expect(card(page, "Bo")).to_be_focused()

        page.goto(f"{url}#/memory")
        expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()
        page.evaluate(f"async () => {{ {REDRAWN} }}")
        page.get_by_text("More").click()
        page.locator(".box").evaluate("box => new Promise(done => { box.onscroll = done; box.scrollTop = 90; })")
        page.get_by_label("Note").fill("held")
        page.keyboard.press("ArrowLeft")
        page.evaluate("draw(['a', 'b'])")
        page.keyboard.type("pe")
        expect(page.get_by_label("Note")).to_have_value("helped")
        expect(page.get_by_text("Inside")).to_be_visible()
        expect(page.locator(".box")).to_have_js_property("scrollTop", 90)

        button = page.get_by_role("row", name="b Open").get_by_role("button")
        button.focus()
        page.evaluate("draw(['new', 'a', 'b'])")
        expect(button).to_be_focused()
        expect(page.get_by_label("Note")).to_have_value("helped")
    assert Path("paid.txt").read_text() == "Ana 200\n"


def test_a_search_shows_its_best_match_and_a_world_shows_all_that_it_counts(page, memory):
    memory.add({"id": "f1", "text": "Ana works at Acme."}, world="town", user="ana")
    memory.add({"text": "Ana works at Bolt.", "supersedes": "f1"}, world="town", user="ana")
    memory.add({"kind": "feedback", "text": "Keep it short."}, world="town", user="ana")
    memory.add({"kind": "lesson", "text": "Bo likes tables."}, world="town", user="bo")
    with viewer(page=page) as url:
        page.goto(f"{url}#/memory")
        expect(page.get_by_label("Whose memory")).to_have_text("world town (3)")
        expect(page.locator(".item")).to_contain_text(["Bo likes tables.", "Keep it short.", "Ana works at Bolt."])
        page.get_by_role("button", name="Keep it short.").click()
        expect(page.locator(".detail")).to_contain_text("never been correctedcurrentuser ana")

        page.get_by_label("Search").fill("Where does Ana work?")
        page.keyboard.press("Enter")

        expect(page.locator(".detail h3")).to_have_text("History: 2 versions, newest first")
        expect(page.locator(".item").first).to_have_attribute("aria-current", "true")
        expect(page.get_by_label("Search")).to_be_focused()
        assert_readable(page)
    assert [item.text for item in memory.list(world="town", user="bo")] == ["Ana works at Bolt.", "Bo likes tables."]
