"""Only the pages that --allow-origin names can call the server from a browser."""

import pytest

from support.serving import effects, served, shop
from support.shell import cli

KEY = "an-operators-key-0123456789"
SITE = "https://shop.example"
ORDER = """async ([url, item, headers]) => {
    const messages = [{id: "1", role: "user", content: item}];
    const body = JSON.stringify({threadId: item, runId: item, messages});
    try {
        const response = await fetch(url, {method: "POST", headers, body});
        return `${response.status} ${await response.text()}`;
    } catch {
        return "blocked";
    }
}"""
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def order(browser, endpoint):
    """Orders an item from a page. The scripted endpoint serves the page, under either of its host names."""
    with browser.new_page() as page:

        def order_from(host, api, item, headers=JSON):
            page.goto(f"http://{host}:{endpoint.server_port}/v1/models")
            return page.evaluate(ORDER, [f"{api.base_url}/v1/agui/shop", item, headers])

        yield order_from


def test_with_no_key_only_the_named_page_starts_a_run(order, endpoint):
    with served(shop(), "--allow-origin", f"http://localhost:{endpoint.server_port}") as api:
        assert "shipped pen" in order("localhost", api, "pen")
        assert order("127.0.0.1", api, "ink") == "blocked"
        assert order("127.0.0.1", api, "cup", headers={}) == "blocked"  # A browser sends this one without asking.
    assert effects() == ["pen"]


def test_a_named_page_still_needs_the_key_and_can_read_the_refusal(order, endpoint, monkeypatch):
    monkeypatch.setenv("COGLOOM_API_KEY", KEY)
    with_key = JSON | {"Authorization": f"Bearer {KEY}"}
    with served(shop(), "--allow-origin", f"http://localhost:{endpoint.server_port}") as api:
        assert order("localhost", api, "ink").startswith("401")
        assert order("127.0.0.1", api, "cup", with_key) == "blocked"
        assert "shipped pen" in order("localhost", api, "pen", with_key)
    assert effects() == ["pen"]


def test_no_page_is_allowed_by_default(order):
    with served(shop()) as api:
        assert order("localhost", api, "pen") == "blocked"
    assert effects() == []


def test_an_origin_is_matched_whole_and_the_host_is_still_checked():
    with served(shop(), "--allow-origin", "HTTPS://Shop.example:443/") as api:
        assert api.get("/v1/runs", headers={"Origin": SITE}).headers["Access-Control-Allow-Origin"] == SITE
        assert api.get("/v1/runs", headers={"Origin": SITE, "Host": "shop.example"}).status_code == 403
        for origin in (f"{SITE}.other.example", f"{SITE}:444", "http://shop.example", "null"):
            assert api.get("/v1/runs", headers={"Origin": origin}).status_code == 403


@pytest.mark.parametrize("origin", ["*", "null", "localhost:3000", "https://*.example", f"{SITE}/chat", f"{SITE}:x"])
def test_what_is_not_one_origin_is_refused(origin):
    result = cli("serve", shop(), "--allow-origin", origin)

    assert result.returncode == 2
    assert "http://localhost:3000" in result.stderr
