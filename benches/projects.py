"""Workloads that are projects, each beside the best parallel build by hand, with and without ccache."""

import itertools
import json
import shlex
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import limit
import sources
from timing import JOBS, REPOSITORY, Options, Toolkit, installed, row, shell, timed

EDIT = "\n__global__ void added_by_the_benchmark(int *value) { *value = 1; }\n"


@dataclass
class Project(ABC):
    scratch: Path
    options: Options
    label: str
    peer: str
    files: dict[str, str] | Path
    edited: str

    def depends_on_architecture(self, source: str, phase: str) -> bool:
        return limit.is_device_phase(source, phase)

    def reconfigure(self, out: str) -> str:
        return "true"

    @abstractmethod
    def case(self) -> dict[str, object]:
        """The keys of its case in matrix.yaml."""

    @abstractmethod
    def commands(self, toolkit: Toolkit, arch: int, out: str, launcher: str) -> str:
        """Builds one cell by hand in the folder `out`, or updates it."""

    def checkout(self, name: str) -> Path:
        folder = self.scratch / name / "project"
        if isinstance(self.files, Path):
            shutil.copytree(self.files, folder)
        else:
            folder.mkdir(parents=True)
            for file, text in self.files.items():
                (folder / file).write_text(text)
        axes = {"toolkits": self.options.toolkits, "archs": self.options.arch_names}
        (folder / "matrix.yaml").write_text(json.dumps({**axes, "cases": [{"name": "project", **self.case()}]}))
        lock = self.scratch / "installed/project/matrix.lock"
        shutil.copy(lock if lock.exists() else REPOSITORY / "matrix.lock", folder)
        return folder

    def edit(self, folder: Path) -> Path:
        with (folder / self.edited).open("a") as source:
            source.write(EDIT)
        return folder

    def shell_in_cell(self, toolkit: str, script: str) -> str:
        cell = f"project/{toolkit}/sm_{self.options.archs[0]}"
        return shell(f"matrix shell --pull never {cell} -- sh -c {shlex.quote(script)}", self.scratch / "installed/project").strip()

    def by_hand(self, folder: Path, toolkits: list[Toolkit], launcher: str = "") -> float:
        """Cells run side by side, so that no core idles while one of them configures."""
        caches = f"export CCACHE_DIR={self.scratch}/ccache CCACHE_BASEDIR={folder} CCACHE_NOHASHDIR=1"
        lines = [
            toolkit.run(f"{caches}; {self.commands(toolkit, arch, f'out{index}', launcher)}", self.scratch, folder)
            for index, (toolkit, arch) in enumerate(itertools.product(toolkits, self.options.archs))
        ]
        return timed(f"printf '%s\\0' {shlex.join(lines)} | xargs -0 -n1 -P{JOBS} sh -c", folder)

    def floor(self, folder: Path, toolkits: list[Toolkit]) -> float:
        outs = [f"out{index}" for index in range(len(toolkits))]
        cells = [
            limit.FirstCell(toolkit, self.commands(toolkit, self.options.archs[0], out, ""), out, self.reconfigure(out))
            for toolkit, out in zip(toolkits, outs, strict=True)
        ]
        return limit.shortest_time(cells, len(self.options.archs), self.depends_on_architecture, self.scratch, folder)

    def matrix(self, folder: Path) -> float:
        seconds = timed("matrix run --no-run --pull never", folder)
        results = json.loads((folder / "reports/latest/results.json").read_text())
        assert [cell["outcome"] for cell in results["cells"]] == ["built"] * self.options.cell_count
        return seconds

    def prepare(self) -> list[Toolkit]:
        """Installs the toolkits and the project's dependencies, which is not timed."""
        self.checkout("installed")
        for name in self.options.toolkits:
            self.shell_in_cell(name, "true")
        return [Toolkit.find(name, spec) for name, spec in self.options.toolkits.items()]

    def compare(self) -> None:
        toolkits, count = self.prepare(), self.options.cell_count
        label = f"{self.label}, {count} {'cell' if count == 1 else 'cells'}"
        floor = self.floor(self.checkout("alone"), toolkits)
        cold = self.matrix(self.checkout("cold"))
        row(f"{label}, cold", self.peer, self.by_hand(self.checkout("plain"), toolkits), cold, floor)
        if not (ccache := installed("ccache")):
            return
        self.by_hand(self.checkout("ccache"), toolkits, ccache)
        theirs = self.by_hand(self.checkout("theirs"), toolkits, ccache)
        row(f"{label}, unchanged", "ccache", theirs, self.matrix(self.checkout("ours")))
        theirs = self.by_hand(self.edit(self.checkout("theirs-edited")), toolkits, ccache)
        ours = self.matrix(self.edit(self.checkout("ours-edited")))
        row(f"{label}, one file edited", "ccache", theirs, ours)


class CMake(Project):
    def case(self) -> dict[str, object]:
        return {"cmake": {}}

    def reconfigure(self, out: str) -> str:
        return f"cmake {out}"

    def commands(self, toolkit: Toolkit, arch: int, out: str, launcher: str) -> str:
        settings = {"CUDA_COMPILER": toolkit.nvcc[0], "CUDA_ARCHITECTURES": f"{arch}-real"}
        if toolkit.host_compiler:
            settings |= {"CUDA_HOST_COMPILER": toolkit.host_compiler, "CXX_COMPILER": toolkit.host_compiler}
        settings |= {f"{language}_COMPILER_LAUNCHER": launcher for language in ["CUDA", "CXX", "C"]}
        options = " ".join(f"-DCMAKE_{name}={value}" for name, value in settings.items())
        # The older FindCUDA looks for nvcc on the PATH.
        search = f"PATH={Path(toolkit.nvcc[0]).parent}:$PATH"
        return f"(test -d {out} || {search} cmake -G Ninja -B {out} {options}) && ninja -C {out} -j{JOBS}"


class Make(Project):
    def case(self) -> dict[str, object]:
        return {"commands": {"build": f"make -j{JOBS}"}}

    def commands(self, toolkit: Toolkit, arch: int, out: str, launcher: str) -> str:
        variables = f"NVCC='{' '.join(toolkit.nvcc)}' GENCODE=-gencode=arch=compute_{arch},code=sm_{arch} LAUNCHER={launcher}"
        return f"mkdir -p {out} && make -j{JOBS} OUT={out}/ {variables}"


class PyTorch(Project):
    """The build by hand uses the Python environment and the toolkit that `matrix` has installed."""

    def depends_on_architecture(self, source: str, phase: str) -> bool:
        """PyTorch's headers include Thrust."""
        return limit.is_phase_of_cuda_file(source, phase)

    def case(self) -> dict[str, object]:
        return {"python": {"source": "."}, "pip": [self.options.torch] if self.options.torch else []}

    def prepare(self) -> list[Toolkit]:
        toolkits = super().prepare()
        for name, toolkit in zip(self.options.toolkits, toolkits, strict=True):
            python = Path(self.shell_in_cell(name, "command -v python3"))
            home = Path(self.shell_in_cell(name, "readlink $CUDA_HOME/bin/ptxas")).parent.parent
            target = home / "targets/x86_64-linux"
            toolkit.nvcc[0] = str(home / "bin/nvcc")
            toolkit.variables = f"PATH={python.parent}:$PATH CUDA_HOME={home} CPATH={target}/include LIBRARY_PATH={target}/lib"
        return toolkits

    def commands(self, toolkit: Toolkit, arch: int, out: str, launcher: str) -> str:
        compiler = cached = Path(toolkit.host_compiler or shutil.which("g++") or "g++")
        if launcher:
            # PyTorch takes one word as its compiler, so ccache gets the compiler's name.
            cached = self.scratch / compiler.name
            cached.unlink(missing_ok=True)
            cached.symlink_to(launcher)
        tools = f"CC={compiler} CXX={cached} CCACHE_PATH={compiler.parent} PYTORCH_NVCC='{launcher} {toolkit.nvcc[0]}'"
        variables = f"{toolkit.variables} {tools} MAX_JOBS={JOBS} TORCH_CUDA_ARCH_LIST={arch / 10}"
        return f"{variables} python3 setup.py build_ext --build-temp {out} --build-lib {out}"


def cmake(scratch: Path, options: Options) -> None:
    files = sources.filters(options.size) | {"CMakeLists.txt": sources.CMAKE_LISTS}
    CMake(scratch, options, f"CMake, {6 * options.size} files", "cmake and ninja", files, "filter0.cu").compare()


def make(scratch: Path, options: Options) -> None:
    files = sources.filters(options.size) | {"Makefile": sources.MAKEFILE}
    Make(scratch, options, f"make, {6 * options.size} files", "make", files, "filter0.cu").compare()


def pytorch(scratch: Path, options: Options) -> None:
    label = f"PyTorch, {2 * options.size} files"
    PyTorch(scratch, options, label, "setup.py and ninja", sources.extension(options.size), "shift0.cu").compare()


def own(scratch: Path, options: Options) -> None:
    """A CMake project of your own, which must take its architectures from `CMAKE_CUDA_ARCHITECTURES`."""
    if not options.project or not options.edit:
        raise SystemExit("the workload `own` needs --project and --edit")
    CMake(scratch, options, options.project.name, "cmake and ninja", options.project, options.edit).compare()
