"""The time and peak memory of a process, on Linux. The other scripts use it."""

import os
import subprocess
import sys
import time


def measure(*arguments: object, **variables: str) -> dict[str, float]:
    """Run `python ARGUMENTS` in a new process, with these environment variables."""
    if sys.platform != "linux":  # Windows has no wait4, and macOS counts the memory in other units
        sys.exit("The scripts that measure time and memory need Linux.")
    command, started = [sys.executable, *map(str, arguments)], time.monotonic()
    process = subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return {
        "seconds": round(time.monotonic() - started),
        "CPU seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak MB": usage.ru_maxrss // 1024,
    }
