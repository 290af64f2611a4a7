from collections.abc import Iterator
from contextlib import ExitStack

import pytest
from playwright.sync_api import Browser

from .console_kit import Console, chromium
from .site import Site


@pytest.fixture
def site() -> Iterator[Site]:
    with ExitStack() as cleanup:
        yield Site(cleanup)


@pytest.fixture(scope="module")
def console(site: Site) -> Console:
    return Console(site)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser
