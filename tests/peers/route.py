"""Runs the mq-bridge route given as JSON. It imports little, as its memory is measured."""

import sys

# Only `make bench-peers` installs it, so the linter may or may not find it.
from mq_bridge import Route, init_logging  # type: ignore[import-not-found, unused-ignore]

if __name__ == "__main__":
    init_logging()
    Route.from_str(sys.argv[1]).run()
