"""What processes have used, from Linux's clocks and /proc."""

import os
import subprocess
import sys
import time
from pathlib import Path

# Isolated, so that the modules beside a script shadow none of Python's.
PYTHON = [sys.executable, "-I"]


def cpu_seconds(pid: int) -> float:
    """User and system time, with that of its children, living or not."""
    try:
        # This is clock_getcpuclockid(3), which is finer than the ticks in /proc.
        own = time.clock_gettime(~pid << 3 | 2)
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except OSError:
        return 0
    ended = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    return own + ended + sum(cpu_seconds(int(child)) for child in children)


def peak_mib(pid: int) -> float:
    return _peak_mib(Path(f"/proc/{pid}/status").read_text())


def resident_mib(pid: int) -> float:
    return _field(Path(f"/proc/{pid}/status").read_text(), "VmRSS") / 1024


def threads(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/task"))


def open_files(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))


def bare_python_mib() -> float:
    program = "print(open('/proc/self/status').read())"
    return _peak_mib(subprocess.check_output([*PYTHON, "-c", program], text=True))


def _peak_mib(status: str) -> float:
    return _field(status, "VmHWM") / 1024


def _field(status: str, name: str) -> int:
    return int(status.partition(f"{name}:")[2].split()[0])
