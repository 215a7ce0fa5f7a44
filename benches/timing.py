"""What the workloads of compare.py have in common."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
JOBS = len(os.sched_getaffinity(0))


@dataclass
class Options:
    """The command line's choices for the workloads."""

    toolkits: dict[str, object]
    archs: list[int]
    size: int
    torch: str
    project: Path | None
    edit: str | None

    @property
    def arch_names(self) -> list[str]:
        return [f"sm_{arch}" for arch in self.archs]

    @property
    def cell_count(self) -> int:
        return len(self.toolkits) * len(self.archs)


def shell(line: str, folder: Path, statuses: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in statuses:
        sys.exit(f"{line} exited with {done.returncode}:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    return done.stdout


def timed(line: str, folder: Path, statuses: tuple[int, ...] = (0,)) -> float:
    started = time.perf_counter()
    shell(line, folder, statuses)
    return time.perf_counter() - started


def row(work: str, peer: str, theirs: float, ours: float, floor: float | None = None) -> None:
    best = f"{theirs / floor:.2f}×" if floor else ""
    print(f"| {work} | {peer} | {theirs:.2f} s | {ours:.2f} s | {theirs / ours:.2f}× | {best} |", flush=True)


def installed(name: str) -> str | None:
    found = shutil.which(name)
    if not found:
        print(f"{name} is not on PATH, and is left out", file=sys.stderr)
    return found


@dataclass
class Toolkit:
    """A toolkit as a build by hand uses it."""

    # Its own nvcc, followed by `-ccbin` and its host compiler if it needs one.
    nvcc: list[str]
    image: str | None
    variables: str = ""

    @staticmethod
    def find(name: str, spec: object) -> "Toolkit":
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "a.cu").write_text("int main() {}")
            (folder / "matrix.yaml").write_text(json.dumps({"toolkits": {name: spec}, "archs": "sm_80", "cases": "a.cu"}))
            shutil.copy(REPOSITORY / "matrix.lock", folder)
            shell("matrix run --no-run --no-cache --pull never", folder)
            results = json.loads((folder / "reports/latest/results.json").read_text())
        words, facts = shlex.split(results["cells"][0]["steps"][0]["command"]), results["toolkits"][0]
        image = facts["contents"][0] if facts["source"] in ("dockerfile", "image") else None
        return Toolkit(words[:3] if words[1] == "-ccbin" else words[:1], image)

    @property
    def host_compiler(self) -> str | None:
        return self.nvcc[2] if len(self.nvcc) > 1 else None

    def run(self, line: str, scratch: Path, folder: Path) -> str:
        """A container gets the prefix that ccache is installed in, which must have cmake and ninja too."""
        if not self.image:
            return shlex.join(["bash", "-c", line])
        tools = Path(shutil.which("ccache") or sys.exit("a container's build by hand needs ccache on PATH")).parent.parent
        mounts = f"-u {os.getuid()} -v {scratch}:{scratch} -v {tools}:{tools}:ro -w {folder}"
        script = shlex.quote(f"PATH=$PATH:{tools}/bin; {line}")
        return f"docker run --rm --pull never --network none {mounts} {self.image} bash -c {script}"
