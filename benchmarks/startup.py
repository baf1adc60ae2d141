"""Cold start and peak memory, which only a fresh process can show. Run as a module, this is that process."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from ..runtime.errors import BackendError

_FRAMES = 3


def measure_startup(model: str, backend: str) -> dict[str, Any]:
    """Seconds from the process's start to its first result on a 720p frame, and its peak resident memory."""
    started = time.time()
    child = subprocess.run(
        [sys.executable, "-m", __name__, model, backend], capture_output=True, text=True, check=False
    )
    if child.returncode:
        raise BackendError(f"The model does not start in a new process: {child.stderr.strip().splitlines()[-1:]}")
    first_result, peak_mb = json.loads(child.stdout.splitlines()[-1])
    return {"cold_start_seconds": first_result - started, "peak_memory_mb": peak_mb}


def _first_results(source: str, backend: str) -> None:
    import numpy as np

    from ..runtime.loading import load_model
    from .latency import frame_calls

    calls = frame_calls(load_model(source, backend), [np.resize(np.arange(251, dtype=np.uint8), (720, 1280, 3))])
    next(calls)()
    first_result = time.time()
    for _ in range(_FRAMES):
        next(calls)()
    # Linux only. `ru_maxrss` would not do: it starts from the parent's peak.
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    print(json.dumps([first_result, peak and int(peak[1]) / 1024]))


if __name__ == "__main__":
    _first_results(*sys.argv[1:])
