from collections.abc import Iterator
from contextlib import ExitStack

import pytest

from .site import Site


@pytest.fixture
def site() -> Iterator[Site]:
    with ExitStack() as cleanup:
        yield Site(cleanup)
