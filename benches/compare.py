#!/usr/bin/env python3
"""Times matrix beside CMake, make, ccache, sccache and ReFrame on the same cells. docs/performance.md has the method.

A peer that is not on PATH is left out, and said to be.
"""

import argparse
import itertools
import json
import os
import resource
import shlex
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import limit
from projects import cmake, make, own, pytorch
from timing import JOBS, REPOSITORY, Options, Toolkit, installed, row, shell, timed

SMALL = ["vector-add", "warp-intrinsics", "half", "graphs", "managed-memory"]
LINKS = ["shared", "static"]


@dataclass
class Workload:
    """Stock cases in a scratch project, with a matrix.yaml and a Makefile for the same cells."""

    name: str
    scratch: Path
    cases: list[str]
    toolkits: dict[str, object]
    archs: list[str]
    variants: int = 1
    found: dict[str, Toolkit] = field(default_factory=dict)

    def checkout(self, name: str) -> Path:
        folder = self.scratch / name
        shutil.copytree(REPOSITORY / "cases", folder)
        shutil.copy(REPOSITORY / "matrix.lock", folder)
        variants = {f"v{index}": {"flags": [f"-DVARIANT={index}"]} for index in range(self.variants)}
        axes = {"toolkits": self.toolkits, "archs": self.archs, "link": LINKS, "variants": variants}
        (folder / "matrix.yaml").write_text(json.dumps({**axes, "cases": self.cases}))
        for toolkit in self.toolkits.keys() - self.found.keys():
            self.found[toolkit] = Toolkit.find(toolkit, self.toolkits[toolkit])
        (folder / "Makefile").write_text(self.makefile())
        return folder

    def builds(self) -> list[tuple[str, str, str]]:
        """Each object's name, its nvcc command up to the stage's flags, and its source."""
        axes = itertools.product(self.cases, self.toolkits, self.archs, range(self.variants))
        return [
            (
                f"{case}-{toolkit}-{arch}-{variant}",
                f"{shlex.join(self.found[toolkit].nvcc)} -gencode arch=compute_{arch.split('_')[1]},code={arch} -DVARIANT={variant}",
                f"{case}/main.cu",
            )
            for case, toolkit, arch, variant in axes
        ]

    def makefile(self) -> str:
        """The best that a hand-written one does: both link modes share their object."""
        rules = ["all:"]
        for name, nvcc, source in self.builds():
            rules.append(f"{name}.o: {source} check.cuh\n\t$(LAUNCHER) {nvcc} -c $< -o $@")
            for link in LINKS:
                rules.append(f"all: {name}-{link}.bin\n{name}-{link}.bin: {name}.o\n\t{nvcc} -cudart {link} $< -o $@")
        return "\n".join(rules) + "\n"

    def make(self, folder: Path, launcher: str = "") -> float:
        caches = f"CCACHE_DIR={self.scratch}/ccache CCACHE_BASEDIR={folder} CCACHE_NOHASHDIR=1 SCCACHE_DIR={self.scratch}/sccache"
        line = f"env {caches} SCCACHE_SERVER_UDS={self.scratch}/sccache.socket make -j{JOBS} LAUNCHER={launcher}"
        seconds = timed(next(iter(self.found.values())).run(line, self.scratch, folder), folder)
        assert len(list(folder.glob("*.bin"))) == len(LINKS) * len(self.builds())
        return seconds

    def matrix(self, folder: Path, how: str = "--no-run", outcome: str = "built") -> float:
        seconds = timed(f"matrix run {how} --pull never --jobs {JOBS}", folder)
        results = json.loads((folder / "reports/latest/results.json").read_text())
        assert [cell["outcome"] for cell in results["cells"]] == [outcome] * len(LINKS) * len(self.builds())
        return seconds

    def reframe(self, folder: Path) -> float:
        commands = [f"{nvcc} -cudart {link} {folder / source} -o program" for _, nvcc, source in self.builds() for link in LINKS]
        (folder / "commands.json").write_text(json.dumps(commands))
        checks = REPOSITORY / "benches/reframe"
        return timed(f"env COMMANDS={folder}/commands.json JOBS={JOBS} reframe -C {checks}/site.py -c {checks}/checks.py -r", folder)

    def floor(self, is_repeated: Callable[[str, str], bool]) -> float:
        one_arch = replace(self, archs=self.archs[:1])
        cell = limit.FirstCell(next(iter(self.found.values())), f"make -j{JOBS}", ".")
        return limit.shortest_time([cell], len(self.archs), is_repeated, self.scratch, one_arch.checkout("alone"))

    def compare(self, is_repeated: Callable[[str, str], bool], with_every_peer: bool = False) -> None:
        label = f"{self.name}, {len(LINKS) * len(self.cases) * len(self.toolkits) * len(self.archs)} cells"
        first = self.checkout("first")
        cold = self.matrix(first)
        row(f"{label}, cold", "make", self.make(first), cold, self.floor(is_repeated))
        source = first / self.cases[0] / "main.cu"
        source.write_text(source.read_text() + "\n__global__ void added(int *value) { *value = 1; }\n")
        row(f"{label}, one source edited", "make", self.make(first), self.matrix(first))
        for peer in ["ccache", "sccache"] if with_every_peer else ["ccache"]:
            if launcher := installed(peer):
                row(f"{label}, cold", peer, self.make(self.checkout(f"{peer}-cold"), launcher), cold)
                fresh = self.checkout(f"{peer}-warm")
                row(f"{label}, fresh checkout", peer, self.make(fresh, launcher), self.matrix(fresh))
        if with_every_peer and shutil.which("sccache"):
            shell(f"SCCACHE_SERVER_UDS={self.scratch}/sccache.socket sccache --stop-server", first)
        if with_every_peer and installed("reframe"):
            row(f"{label}, cold", "ReFrame", self.reframe(self.checkout("reframe")), cold)


def small(scratch: Path, options: Options) -> None:
    Workload("small", scratch, SMALL, options.toolkits, options.arch_names).compare(limit.is_device_phase, with_every_peer=True)


def thrust(scratch: Path, options: Options) -> None:
    Workload("Thrust and CUB", scratch, ["thrust", "cub"], options.toolkits, options.arch_names).compare(limit.is_phase_of_cuda_file)


def large(scratch: Path, _: Options) -> None:
    """The toolkits are absent, so planning and reporting are all that happens."""
    (scratch / "a.cu").write_text("")
    config = {
        "toolkits": {f"t{index}": {"path": "absent"} for index in range(10)},
        "archs": ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90"],
        "link": LINKS,
        "cases": [{"name": f"case-{index}", "path": "a.cu"} for index in range(500)],
    }
    (scratch / "matrix.yaml").write_text(json.dumps(config))
    failure = (REPOSITORY / "tests/corpus/texture-reference/12.8.log").read_text()
    (scratch / "build.log").write_text("[ 42%] Building CUDA object src/CMakeFiles/app.dir/a.cu.o\n" * 900_000 + failure)
    for work, line in [("list, 50,000 cells", "list"), ("run, 50,000 cells", "run"), ("report, 50,000 cells", "report"), ("explain, 50 MB", "explain build.log")]:
        seconds = timed(f"exec matrix {line} >/dev/null", scratch, (0, 3))
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024
        print(f"| {work} | | | {seconds:.2f} s | at most {peak} MB | |", flush=True)


def gpu(scratch: Path, _: Options) -> None:
    work = Workload("gpu", scratch, SMALL, {"system": {"path": "/usr/local/cuda"}}, ["sm_90", "compute_80"], variants=10)
    folder = work.checkout("first")
    work.make(folder)
    work.matrix(folder)
    loop = "for program in *.bin; do LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/usr/local/cuda/lib64 ./$program || exit; done"
    row("running 200 cells", "a shell loop", timed(loop, folder), work.matrix(folder, "--require-gpu", "passed"))


# `large` is first because the peak memory that it reads is that of every child so far.
WORKLOADS: dict[str, Callable[[Path, Options], None]] = {
    work.__name__: work for work in [large, cmake, make, pytorch, small, thrust, gpu, own]
}
DEFAULT_WORKLOADS = [name for name in WORKLOADS if name not in ("gpu", "own")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrix", type=Path, help="the binary; by default a release build is made")
    parser.add_argument("--toolkits", type=json.loads, default={"13.0": {}}, help="`toolkits` of matrix.yaml, as a JSON object")
    parser.add_argument("--archs", default="75,80,86,90", help="the architectures to build")
    parser.add_argument("--size", type=int, default=1, help="multiplies the number of files in the generated projects")
    parser.add_argument("--torch", default="torch==2.11.*", help="the requirement for PyTorch; if empty, python3 must have it")
    parser.add_argument("--project", type=Path, help="the CMake project of the workload `own`")
    parser.add_argument("--edit", help="the `.cu` file to edit in that project")
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"of {', '.join(WORKLOADS)}; by default all but the last two")
    args = parser.parse_args()
    if not args.matrix:
        shell("cargo build --release", REPOSITORY)
    os.environ["PATH"] = f"{(args.matrix or REPOSITORY / 'target/release/matrix').resolve().parent}:{os.environ['PATH']}"
    options = Options(args.toolkits, [int(arch) for arch in args.archs.split(",")], args.size, args.torch, args.project, args.edit)
    print("| Work | Against | Theirs | matrix | Ratio | Limit |\n| --- | --- | --- | --- | --- | --- |")
    for name in args.workloads or DEFAULT_WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["MATRIX_CACHE_DIR"] = f"{scratch}/cache"
            WORKLOADS[name](Path(scratch), options)


if __name__ == "__main__":
    main()
