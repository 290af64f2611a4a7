"""Runs the mq-bridge route given as JSON. It imports little, as its memory is measured."""

import sys

from mq_bridge import Route, init_logging

if __name__ == "__main__":
    init_logging()
    Route.from_str(sys.argv[1]).run()
