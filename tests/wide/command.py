"""Runs one command, for its time and its peak memory."""

import os
import select
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..acceptance.site import CULVERT, Site
from ..drill.process import Stuck
from ..peers import usage
from .probes import Timing

PATIENCE = 120
POLL = 0.005


def output(site: Site) -> Path:
    return site.directory / "output"


def time_command(site: Site, arguments: Sequence[str]) -> Timing:
    """Its rows are the lines that it leaves in `output`."""
    errors, mib = site.directory / "errors", 0.0
    with output(site).open("wb") as stdout, errors.open("wb") as stderr:
        started_at = time.monotonic()
        child = subprocess.Popen(
            [CULVERT, *arguments],
            env=site.environment(),
            cwd=site.directory,
            stdout=stdout,
            stderr=stderr,
        )
    ended = os.pidfd_open(child.pid)
    try:
        # The peak that wait4(2) gives includes this process's, from before the exec.
        while not select.select([ended], [], [], POLL)[0]:
            if time.monotonic() - started_at > PATIENCE:
                raise Stuck(f"{' '.join(arguments)} took over {PATIENCE} s")
            with suppress(IndexError, OSError):  # It has just ended.
                mib = usage.peak_mib(child.pid)
        seconds = time.monotonic() - started_at
    finally:
        os.close(ended)
        child.kill()
    if status := child.wait():
        said = errors.read_text()[-400:] + output(site).read_text()[:800]
        raise Stuck(f"{' '.join(arguments)} exited with {status}: {said}")
    return Timing(seconds, output(site).read_bytes().count(b"\n"), mib)
