"""The time and peak memory of a command, on Linux. The other scripts use it."""

import os
import subprocess
import sys
import time


def measure(*arguments: object, **variables: str) -> dict[str, int]:
    """Run `fslkit ARGUMENTS` in a new process, with these environment variables."""
    if sys.platform != "linux":  # Windows has no wait4, and macOS counts the memory in other units
        sys.exit("The scripts that measure time and memory need Linux.")
    command, started = [sys.executable, "-m", "fslkit", *map(str, arguments)], time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command, env=os.environ | variables).pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(command)}")
    return {"seconds": round(time.monotonic() - started), "peak MB": usage.ru_maxrss // 1024}
