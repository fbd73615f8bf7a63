import pytest

from tests.support.browser import chromium, pages_of


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    with pages_of(browser) as open_page:
        yield open_page
