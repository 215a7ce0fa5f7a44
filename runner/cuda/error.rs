//! The error codes of the CUDA runtime and driver. From CUDA 10.1 on, both use the same numbers.

use super::Version;
use serde::{Deserialize, Serialize};
use std::{fmt, str::FromStr};

/// A CUDA error, numbered as in CUDA 10.1 and later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ErrorCode(pub u32);

/// What an error implies about the program that received it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// A kernel faulted. The context is lost, so the program cannot have recovered.
    Fault,
    /// The GPU or the driver does not support this kind of code.
    Refusal,
    /// The driver could not compile or link the code.
    BadCode,
    /// The GPU or the driver is not usable.
    Machine,
    /// A status that is part of normal operation, such as "not ready".
    Status,
    Other,
}

use ErrorClass::{BadCode, Fault, Machine, Other, Refusal, Status};

/// The code, its class, the runtime's name after `cudaError`, and the driver's name after `CUDA_ERROR_`.
const KNOWN_ERRORS: &[(u32, ErrorClass, &str, &str)] = &[
    (1, Other, "InvalidValue", "INVALID_VALUE"),
    (2, Other, "MemoryAllocation", "OUT_OF_MEMORY"),
    (3, Other, "InitializationError", "NOT_INITIALIZED"),
    (4, Status, "CudartUnloading", "DEINITIALIZED"),
    (9, Other, "InvalidConfiguration", ""),
    (13, Other, "InvalidSymbol", ""),
    (35, Refusal, "InsufficientDriver", ""),
    (36, Refusal, "CallRequiresNewerDriver", "CALL_REQUIRES_NEWER_DRIVER"),
    (46, Machine, "DevicesUnavailable", "DEVICE_UNAVAILABLE"),
    (98, Other, "InvalidDeviceFunction", ""),
    (100, Machine, "NoDevice", "NO_DEVICE"),
    (101, Other, "InvalidDevice", "INVALID_DEVICE"),
    (200, BadCode, "InvalidKernelImage", "INVALID_IMAGE"),
    (201, Other, "DeviceUninitialized", "INVALID_CONTEXT"),
    (209, Refusal, "NoKernelImageForDevice", "NO_BINARY_FOR_GPU"),
    (214, Machine, "ECCUncorrectable", "ECC_UNCORRECTABLE"),
    (218, BadCode, "InvalidPtx", "INVALID_PTX"),
    (222, Refusal, "UnsupportedPtxVersion", "UNSUPPORTED_PTX_VERSION"),
    (300, BadCode, "InvalidSource", "INVALID_SOURCE"),
    (302, BadCode, "SharedObjectSymbolNotFound", "SHARED_OBJECT_SYMBOL_NOT_FOUND"),
    (303, BadCode, "SharedObjectInitFailed", "SHARED_OBJECT_INIT_FAILED"),
    (400, Other, "InvalidResourceHandle", "INVALID_HANDLE"),
    (500, Other, "SymbolNotFound", "NOT_FOUND"),
    (600, Status, "NotReady", "NOT_READY"),
    (700, Fault, "IllegalAddress", "ILLEGAL_ADDRESS"),
    (701, Other, "LaunchOutOfResources", "LAUNCH_OUT_OF_RESOURCES"),
    (702, Fault, "LaunchTimeout", "LAUNCH_TIMEOUT"),
    (704, Status, "PeerAccessAlreadyEnabled", "PEER_ACCESS_ALREADY_ENABLED"),
    (709, Status, "ContextIsDestroyed", "CONTEXT_IS_DESTROYED"),
    (710, Fault, "Assert", "ASSERT"),
    (714, Fault, "HardwareStackError", "HARDWARE_STACK_ERROR"),
    (715, Fault, "IllegalInstruction", "ILLEGAL_INSTRUCTION"),
    (716, Fault, "MisalignedAddress", "MISALIGNED_ADDRESS"),
    (717, Fault, "InvalidAddressSpace", "INVALID_ADDRESS_SPACE"),
    (718, Fault, "InvalidPc", "INVALID_PC"),
    (719, Fault, "LaunchFailure", "LAUNCH_FAILED"),
    (720, Other, "CooperativeLaunchTooLarge", "COOPERATIVE_LAUNCH_TOO_LARGE"),
    (721, Fault, "TensorMemoryLeak", "TENSOR_MEMORY_LEAK"),
    (801, Other, "NotSupported", "NOT_SUPPORTED"),
    (802, Machine, "SystemNotReady", "SYSTEM_NOT_READY"),
    (803, Machine, "SystemDriverMismatch", "SYSTEM_DRIVER_MISMATCH"),
    (912, Other, "InvalidClusterSize", "INVALID_CLUSTER_SIZE"),
    (999, Machine, "Unknown", "UNKNOWN"),
];

/// The runtime's numbers up to CUDA 10.0, each with its present number.
const RENUMBERED: &[(u32, u32)] = &[
    (4, 719),
    (6, 702),
    (7, 701),
    (8, 98),
    (10, 101),
    (11, 1),
    (29, 4),
    (30, 999),
    (33, 400),
    (34, 600),
    (38, 100),
    (39, 214),
    (40, 302),
    (41, 303),
    (47, 200),
    (48, 209),
    (50, 704),
    (59, 710),
    (71, 801),
    (72, 714),
    (73, 715),
    (74, 716),
    (75, 717),
    (76, 718),
    (77, 700),
    (78, 218),
    (82, 720),
];
const RENUMBERED_IN: Version = Version::new(10, 1);

impl ErrorCode {
    pub const INVALID_VALUE: Self = Self(1);
    pub const OUT_OF_MEMORY: Self = Self(2);
    pub const INVALID_CONFIGURATION: Self = Self(9);
    pub const DEVICE_UNAVAILABLE: Self = Self(46);
    pub const NO_DEVICE: Self = Self(100);
    pub const INVALID_PTX: Self = Self(218);

    /// Converts a number that this version of the runtime returned.
    pub fn from_runtime(number: u32, runtime: Version) -> Self {
        if runtime >= RENUMBERED_IN {
            return Self(number);
        }
        Self(RENUMBERED.iter().find(|(old, _)| *old == number).map_or(number, |(_, new)| *new))
    }

    /// Whether only a kernel launch can return this error.
    pub fn comes_from_launch(self) -> bool {
        const INVALID_DEVICE_FUNCTION: u32 = 98;
        const LAUNCH_OUT_OF_RESOURCES: u32 = 701;
        self == Self::INVALID_CONFIGURATION || matches!(self.0, INVALID_DEVICE_FUNCTION | LAUNCH_OUT_OF_RESOURCES)
    }

    pub fn class(self) -> ErrorClass {
        KNOWN_ERRORS.iter().find(|known| known.0 == self.0).map_or(Other, |known| known.1)
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match KNOWN_ERRORS.iter().find(|known| known.0 == self.0) {
            Some((code, _, name, _)) => write!(f, "cudaError{name} ({code})"),
            None => write!(f, "CUDA error {}", self.0),
        }
    }
}

/// Parses a number, or the runtime's or driver's name with or without its prefix: `710`, `cudaErrorAssert`,
/// `illegal-address`.
impl FromStr for ErrorCode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(number @ 1..) = text.trim().parse() {
            return Ok(Self(number));
        }
        let normalize = |name: &str| name.to_lowercase().replace(['_', '-', ' '], "");
        let written = normalize(text);
        let name = written.strip_prefix("cudaerror").unwrap_or(&written);
        let found = KNOWN_ERRORS
            .iter()
            .find(|known| !name.is_empty() && [known.2, known.3].map(normalize).contains(&name.into()));
        found.map(|known| Self(known.0)).ok_or_else(|| {
            format!("`{text}` is not a CUDA error\nhint: write a name such as assert or cudaErrorIllegalAddress, or its number")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_old_numbers_lead_to_one_code() {
        for text in ["700", "illegal-address", "cudaErrorIllegalAddress", "CUDA_ERROR_ILLEGAL_ADDRESS"] {
            assert_eq!(text.parse(), Ok(ErrorCode(700)));
        }
        assert!(["", "0", "cudaError", "nonsense"].iter().all(|text| text.parse::<ErrorCode>().is_err()));
        assert_eq!(ErrorCode::from_runtime(77, Version::new(9, 2)).class(), Fault);
        assert_eq!(ErrorCode::from_runtime(4, Version::new(10, 0)).class(), Fault);
        assert_eq!(ErrorCode::from_runtime(4, Version::new(10, 1)).class(), Status);
    }
}
