//! Building an older architecture's code path for a newer GPU.
//!
//! `-gencode arch=compute_80,code=sm_90` compiles the source with `__CUDA_ARCH__` as 800, and assembles that for sm_90.

use super::load::Module;
use super::nvcc::{Args, Kind, Phase};
use super::{Capability, CodeKind, Target};
use itertools::Itertools;
use regex::Regex;
use std::sync::LazyLock;

/// Whether a module has no machine code for this GPU, and has code that could be assembled for it.
pub fn could_help(module: &Module, gpu: Capability) -> bool {
    let targets = || module.0.iter().map(|code| code.target);
    let is_native = targets().any(|target| target.code == CodeKind::Machine && target.fits(gpu));
    !is_native && targets().any(|target| target.suffix.is_none() && target.capability <= gpu)
}

impl Args {
    /// The same code paths, as PTX and as machine code for these GPUs. Each GPU gets the newest path that it can run.
    pub fn retargeted(mut self, gpus: &[Capability]) -> Self {
        static VIRTUAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(?:arch=)?(?:compute|sm)_(\d+)\b").unwrap());
        // `-code` names only the GPUs to assemble for, so it selects no code path.
        let options = self.all(Kind::Architecture).filter(|arg| !["-code", "--gpu-code"].contains(&arg.name()));
        let named = options.filter_map(|arg| VIRTUAL.captures(&arg.value)?[1].parse().ok());
        let code_paths = named.map(Capability).sorted().dedup().collect_vec();
        let phase = self.phase();
        let compiles_for_lto = self.all(Kind::Architecture).any(|arg| arg.value.contains("lto_"));
        if code_paths.is_empty() || phase <= Phase::Ptx || compiles_for_lto {
            return self;
        }
        let gencode = |path: Capability, code: Target| format!("arch=compute_{},code={code}", path.0);
        let for_gpu = |gpu: &Capability| {
            Some(gencode(*code_paths.iter().rfind(|path| *path <= gpu)?, Target::plain(CodeKind::Machine, *gpu)))
        };
        let mut codes = gpus.iter().filter_map(for_gpu).collect_vec();
        // A cubin holds one GPU's code, and link-time optimization makes no PTX.
        if phase == Phase::Cubin {
            codes.truncate(1);
        } else if !self.has(Kind::LinkTimeOptimization) {
            codes.extend(code_paths.iter().map(|path| gencode(*path, Target::plain(CodeKind::Ptx, *path))));
        }
        if !codes.is_empty() {
            self = self.without(|arg| arg.kind == Kind::Architecture);
            self.prepend(codes.iter().flat_map(|code| ["-gencode", code]));
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_gpu_gets_the_newest_code_path_that_it_can_run() {
        let retargeted =
            |line: &str| Args::parse(line.split(' ')).retargeted(&[80, 90].map(Capability)).words().join(" ");
        let short = |line| retargeted(line).replace("-gencode arch=compute_", "").replace(",code", "");
        assert_eq!(short("-arch=sm_86 -c a.cu"), "86=sm_90 86=compute_86 -c a.cu");
        assert_eq!(
            short("-gencode arch=compute_70,code=sm_70 -gencode arch=compute_89,code=sm_89 a.cu"),
            "70=sm_80 89=sm_90 70=compute_70 89=compute_89 a.cu"
        );
        assert_eq!(short("-arch=compute_75 --gpu-code=sm_80 a.cu"), "75=sm_80 75=sm_90 75=compute_75 a.cu");
        for unchanged in ["-arch=sm_90a -c a.cu", "-arch=sm_80 -ptx a.cu", "-c a.cu"] {
            assert_eq!(retargeted(unchanged), unchanged);
        }
    }
}
