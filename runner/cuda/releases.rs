//! What each CUDA release supports on Linux x86_64. This table is used for planning and for diagnoses. What an
//! installed toolkit reports takes precedence over it.
//!
//! Architectures are from CMake, LLVM and Spack, host compilers from Spack and nixpkgs, drivers and PTX
//! versions from NVIDIA's release notes. Rows 12.0, 12.4, 12.8, 13.0 and 13.2 to 13.5 are measured.

use super::{Capability, Target, Version};

/// A CUDA release, with the newest host compilers and PTX ISA version that it supports.
#[derive(Debug)]
pub struct Release {
    pub version: Version,
    pub max_gcc: u32,
    pub max_clang: u32,
    /// The driver that the first general release required.
    pub driver: Option<&'static str>,
    pub ptx: (u32, u32),
    /// The tag of NVIDIA's `cuda` image.
    pub image_tag: Option<&'static str>,
}

const fn release(
    (major, minor): (u32, u32),
    max_gcc: u32,
    max_clang: u32,
    driver: &'static str,
    ptx: (u32, u32),
    image_tag: &'static str,
) -> Release {
    Release {
        version: Version::new(major, minor),
        max_gcc,
        max_clang,
        driver: Some(driver),
        ptx,
        image_tag: Some(image_tag),
    }
}

/// A release that is known only from its toolkit's files, which name neither its driver nor its image.
const fn measured((major, minor): (u32, u32), max_gcc: u32, max_clang: u32) -> Release {
    let ptx = (major - PTX_MAJOR_OFFSET, minor);
    Release { version: Version::new(major, minor), max_gcc, max_clang, driver: None, ptx, image_tag: None }
}

/// How far the PTX ISA's major version is behind CUDA's. For example, CUDA 13.5 writes PTX 9.5.
const PTX_MAJOR_OFFSET: u32 = 4;

pub const RELEASES: &[Release] = &[
    release((9, 0), 6, 3, "384.81", (6, 0), "9.0-devel-ubuntu16.04"),
    release((9, 1), 6, 4, "390.46", (6, 1), "9.1-devel-ubuntu16.04"),
    release((9, 2), 7, 5, "396.26", (6, 2), "9.2-devel-ubuntu18.04"),
    release((10, 0), 7, 6, "410.48", (6, 3), "10.0-devel-ubuntu18.04"),
    release((10, 1), 8, 8, "418.39", (6, 4), "10.1-devel-ubuntu18.04"),
    release((10, 2), 8, 8, "440.33", (6, 5), "10.2-devel-ubuntu18.04"),
    release((11, 0), 9, 9, "450.51.05", (7, 0), "11.0.3-devel-ubuntu20.04"),
    release((11, 1), 10, 10, "455.23", (7, 1), "11.1.1-devel-ubuntu20.04"),
    release((11, 2), 10, 11, "460.27.03", (7, 2), "11.2.2-devel-ubuntu20.04"),
    release((11, 3), 10, 11, "465.19.01", (7, 3), "11.3.1-devel-ubuntu20.04"),
    release((11, 4), 11, 12, "470.42.01", (7, 4), "11.4.3-devel-ubuntu20.04"),
    release((11, 5), 11, 12, "495.29.05", (7, 5), "11.5.2-devel-ubuntu20.04"),
    release((11, 6), 11, 13, "510.39.01", (7, 6), "11.6.2-devel-ubuntu20.04"),
    release((11, 7), 11, 13, "515.43.04", (7, 7), "11.7.1-devel-ubuntu20.04"),
    release((11, 8), 11, 14, "520.61.05", (7, 8), "11.8.0-devel-ubuntu22.04"),
    release((12, 0), 12, 14, "525.60.13", (8, 0), "12.0.1-devel-ubuntu22.04"),
    release((12, 1), 12, 15, "530.30.02", (8, 1), "12.1.1-devel-ubuntu22.04"),
    release((12, 2), 12, 16, "535.54.03", (8, 2), "12.2.2-devel-ubuntu22.04"),
    release((12, 3), 12, 16, "545.23.06", (8, 3), "12.3.2-devel-ubuntu22.04"),
    release((12, 4), 13, 17, "550.54.14", (8, 4), "12.4.1-devel-ubuntu22.04"),
    release((12, 5), 13, 17, "555.42.02", (8, 5), "12.5.1-devel-ubuntu22.04"),
    release((12, 6), 13, 18, "560.28.03", (8, 5), "12.6.3-devel-ubuntu24.04"),
    release((12, 8), 14, 19, "570.26", (8, 7), "12.8.1-devel-ubuntu24.04"),
    release((12, 9), 14, 19, "575.51.03", (8, 8), "12.9.1-devel-ubuntu24.04"),
    release((13, 0), 15, 20, "580.65.06", (9, 0), "13.0.2-devel-ubuntu24.04"),
    release((13, 1), 15, 21, "590.44.01", (9, 1), "13.1.1-devel-ubuntu24.04"),
    release((13, 2), 15, 21, "595.45.04", (9, 2), "13.2.0-devel-ubuntu24.04"),
    measured((13, 3), 15, 21),
    measured((13, 4), 16, 22),
    measured((13, 5), 16, 22),
];

/// A GPU generation, with the first release that builds for it and the first that no longer does.
#[derive(Debug)]
pub struct Generation {
    pub capability: Capability,
    pub name: &'static str,
    pub added: Version,
    pub removed: Option<Version>,
}

const fn generation(sm: u32, name: &'static str, added: (u32, u32), removed_in_major: Option<u32>) -> Generation {
    let removed = match removed_in_major {
        Some(major) => Some(Version::new(major, 0)),
        None => None,
    };
    Generation { capability: Capability(sm), name, added: Version::new(added.0, added.1), removed }
}

pub const GENERATIONS: &[Generation] = &[
    generation(20, "Fermi", (3, 0), Some(9)),
    generation(21, "Fermi", (3, 2), Some(9)),
    generation(30, "Kepler", (4, 2), Some(11)),
    generation(32, "Kepler", (6, 0), Some(11)),
    generation(35, "Kepler", (5, 0), Some(12)),
    generation(37, "Kepler", (6, 5), Some(12)),
    generation(50, "Maxwell", (6, 0), Some(13)),
    generation(52, "Maxwell", (6, 5), Some(13)),
    generation(53, "Maxwell", (7, 0), Some(13)),
    generation(60, "Pascal", (8, 0), Some(13)),
    generation(61, "Pascal", (8, 0), Some(13)),
    generation(62, "Pascal", (8, 0), Some(13)),
    generation(70, "Volta", (9, 0), Some(13)),
    generation(72, "Volta", (9, 1), Some(13)),
    generation(75, "Turing", (10, 0), None),
    generation(80, "Ampere", (11, 0), None),
    generation(86, "Ampere", (11, 1), None),
    generation(87, "Ampere", (11, 4), None),
    generation(88, "Ampere", (13, 0), None),
    generation(89, "Ada", (11, 8), None),
    generation(90, "Hopper", (11, 8), None),
    generation(100, "Blackwell", (12, 8), None),
    generation(101, "Blackwell", (12, 8), Some(13)),
    generation(103, "Blackwell", (12, 9), None),
    generation(107, "compute capability 10.7", (13, 4), None),
    generation(110, "Blackwell", (13, 0), None),
    generation(120, "Blackwell", (12, 8), None),
    generation(121, "Blackwell", (12, 9), None),
];

pub fn find(version: Version) -> Option<&'static Release> {
    RELEASES.iter().find(|release| release.version == version)
}

pub fn generation_of(capability: Capability) -> Option<&'static Generation> {
    GENERATIONS.iter().find(|generation| generation.capability == capability)
}

/// The oldest generation that reports list by default.
pub const MAXWELL: Capability = Capability(50);

/// The capabilities that a release builds for, in order.
pub fn capabilities(version: Version) -> Vec<Capability> {
    let builds = |gpu: &&Generation| gpu.added <= version && gpu.removed.is_none_or(|end| version < end);
    GENERATIONS.iter().filter(builds).map(|generation| generation.capability).collect()
}

/// The first release that builds this target, suffix included.
pub fn first_release_for(target: &Target) -> Option<Version> {
    let added = generation_of(target.capability)?.added;
    match target.suffix {
        None => Some(added),
        Some('a') => (target.capability.0 >= 90).then(|| added.max(Version::new(12, 0))),
        Some(_) => (target.capability.0 >= 100).then(|| added.max(Version::new(12, 9))),
    }
}

/// The first release whose driver loads this PTX ISA version.
pub fn first_with_ptx(ptx: (u32, u32)) -> Option<&'static Release> {
    RELEASES.iter().find(|release| release.ptx >= ptx)
}

/// The first CUDA version with this PTX ISA version, also past the end of the table.
pub fn version_with_ptx(ptx: (u32, u32)) -> Version {
    first_with_ptx(ptx).map_or(Version::new(ptx.0 + PTX_MAJOR_OFFSET, ptx.1), |release| release.version)
}

/// The oldest driver that runs this release's machine code. From CUDA 11 on, it is the same for a whole major version.
pub fn oldest_driver(version: Version) -> Option<&'static str> {
    match version.major {
        11 => Some("450.80.02"),
        12.. => find(Version::new(version.major, 0))?.driver,
        _ => find(version)?.driver,
    }
}
