"""What the workloads of compare.py have in common."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
JOBS = len(os.sched_getaffinity(0))


def shell(line: str, folder: Path, statuses: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in statuses:
        sys.exit(f"{line} exited with {done.returncode}:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return done.stdout


def timed(line: str, folder: Path, statuses: tuple[int, ...] = (0,)) -> float:
    started = time.perf_counter()
    shell(line, folder, statuses)
    return time.perf_counter() - started


def row(work: str, peer: str, theirs: float, ours: float) -> None:
    print(f"| {work} | {peer} | {theirs:.2f} s | {ours:.2f} s | {theirs / ours:.2f}× |", flush=True)


def installed(name: str) -> str | None:
    found = shutil.which(name)
    if not found:
        print(f"{name} is not on PATH, and is left out", file=sys.stderr)
    return found


def plain_nvcc(name: str, toolkit: object) -> list[str]:
    """The toolkit's own nvcc, followed by `-ccbin` and its host compiler if it needs one."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "a.cu").write_text("int main() {}")
        (folder / "matrix.yaml").write_text(json.dumps({"toolkits": {name: toolkit}, "archs": "sm_90", "cases": "a.cu"}))
        shutil.copy(REPOSITORY / "matrix.lock", folder)
        shell("matrix run --no-run --no-cache --pull never", folder)
        results = json.loads((folder / "reports/latest/results.json").read_text())
    words = shlex.split(results["cells"][0]["steps"][0]["command"])
    return words[:3] if words[1] == "-ccbin" else words[:1]
