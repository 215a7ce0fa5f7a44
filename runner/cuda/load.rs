//! Whether a GPU and its driver can load a piece of device code.

use super::{Arch, Capability, Target, Version, releases};
use serde::{Deserialize, Serialize};

/// One image in a fat binary: machine code or PTX for one architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceCode {
    pub target: Target,
    /// The PTX ISA version. None for machine code.
    pub ptx: Option<(u32, u32)>,
}

/// The images of one translation unit's kernels. The driver needs one image that suits the GPU.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Module(pub Vec<DeviceCode>);

/// How a GPU can load a module, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LoadMethod {
    Native,
    /// The driver compiles the PTX, and must support this ISA version.
    Jit((u32, u32)),
    None,
}

/// Why a GPU or its driver cannot load a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    NoImage,
    PtxTooNew,
    DriverTooOld,
}

impl Refusal {
    pub fn error_name(self) -> &'static str {
        match self {
            Self::NoImage => "cudaErrorNoKernelImageForDevice",
            Self::PtxTooNew => "cudaErrorUnsupportedPtxVersion",
            Self::DriverTooOld => "cudaErrorInsufficientDriver",
        }
    }
}

impl Module {
    pub fn arch(&self) -> Arch {
        Arch::new(self.0.iter().map(|code| code.target))
    }

    pub fn fit(&self, gpu: Capability) -> LoadMethod {
        let fitting = self.0.iter().filter(|code| code.target.fits(gpu));
        fitting.map(|code| code.ptx.map_or(LoadMethod::Native, LoadMethod::Jit)).min().unwrap_or(LoadMethod::None)
    }

    /// `driver` is the newest CUDA that the driver supports.
    pub fn refusal(&self, gpu: Capability, driver: Version) -> Option<Refusal> {
        match self.fit(gpu) {
            LoadMethod::Native => None,
            LoadMethod::Jit(isa) => (releases::version_with_ptx(isa) > driver).then_some(Refusal::PtxTooNew),
            LoadMethod::None => Some(Refusal::NoImage),
        }
    }
}

/// Whether a toolkit's runtime starts on a driver. From 11 on, any driver of its major version will do.
pub fn runtime_starts(toolkit: Version, driver: Version) -> bool {
    if toolkit.major >= 11 { toolkit.major <= driver.major } else { toolkit <= driver }
}
