import pytest
from playwright.sync_api import expect

from support.browsing import watched_page

expect.set_options(timeout=20_000)


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened
