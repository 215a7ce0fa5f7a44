//! Architectures in all their spellings, and which GPUs their code loads on.

use itertools::Itertools;
use std::{fmt, str::FromStr};

/// A compute capability as nvcc writes it: 90 is 9.0 and 121 is 12.1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Capability(pub u32);

const TEGRA_CAPABILITIES: [u32; 8] = [32, 53, 62, 72, 87, 88, 101, 110];
/// A number outside this range is a typing mistake, and not a compute capability.
const PLAUSIBLE_CAPABILITIES: std::ops::Range<u32> = 20..200;

impl Capability {
    pub fn major(self) -> u32 {
        self.0 / 10
    }

    /// Jetson and DRIVE parts. Their machine code does not run on other GPUs.
    pub fn is_tegra(self) -> bool {
        TEGRA_CAPABILITIES.contains(&self.0)
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.major(), self.0 % 10)
    }
}

/// The form of device code: machine code (SASS) or PTX.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CodeKind {
    Machine,
    Ptx,
}

/// One piece of device code: `sm_90a` or `compute_80`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub capability: Capability,
    /// `a` restricts the code to one compute capability, and `f` to that capability's family.
    pub suffix: Option<char>,
    pub code: CodeKind,
}

impl Target {
    pub fn plain(code: CodeKind, capability: Capability) -> Self {
        Self { capability, suffix: None, code }
    }

    /// `90a` for `sm_90a`.
    pub fn number(&self) -> String {
        format!("{}{}", self.capability.0, self.suffix.map(String::from).unwrap_or_default())
    }

    /// Whether the code suits this GPU. PTX also needs a driver that knows its ISA version.
    pub fn fits(&self, gpu: Capability) -> bool {
        match (self.suffix, self.code) {
            (Some('a'), _) => gpu == self.capability,
            (None, CodeKind::Ptx) => gpu >= self.capability,
            (None, CodeKind::Machine) if self.capability.is_tegra() || gpu.is_tegra() => gpu == self.capability,
            _ => gpu >= self.capability && gpu.major() == self.capability.major(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let prefix = if self.code == CodeKind::Machine { "sm" } else { "compute" };
        write!(f, "{prefix}_{}", self.number())
    }
}

/// All the device code of one binary. Spellings of the same code compare equal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch(Vec<Target>);

impl Arch {
    pub fn new(targets: impl IntoIterator<Item = Target>) -> Self {
        Self(targets.into_iter().sorted().dedup().collect())
    }

    /// The targets, sorted by compute capability.
    pub fn targets(&self) -> &[Target] {
        &self.0
    }

    /// The nvcc flags that build this code. They use `-gencode`, the only form that means the same in every release
    /// from 9.0 on.
    pub fn gencode(&self) -> Vec<String> {
        let flag = |target: &Target| ["-gencode".to_owned(), format!("arch=compute_{},code={target}", target.number())];
        self.0.iter().flat_map(flag).collect()
    }

    /// The value for `CMAKE_CUDA_ARCHITECTURES` and `CUDAARCHS`.
    pub fn cmake(&self) -> String {
        let member = |(first, has_ptx): (Target, bool)| match (first.code, has_ptx) {
            (CodeKind::Machine, true) => first.number(),
            (CodeKind::Machine, false) => format!("{}-real", first.number()),
            (CodeKind::Ptx, _) => format!("{}-virtual", first.number()),
        };
        self.by_number().map(member).join(";")
    }

    /// The value for `TORCH_CUDA_ARCH_LIST`, which has no way to ask for PTX alone.
    pub fn torch(&self) -> String {
        let member = |(first, has_ptx): (Target, bool)| {
            let suffix = first.suffix.map(String::from).unwrap_or_default();
            format!("{}{suffix}{}", first.capability, if has_ptx { "+PTX" } else { "" })
        };
        self.by_number().map(member).join(";")
    }

    /// For each architecture number, such as `90a`, its first target and whether it includes PTX.
    fn by_number(&self) -> impl Iterator<Item = (Target, bool)> {
        (self.0.chunk_by(|a, b| (a.capability, a.suffix) == (b.capability, b.suffix)))
            .map(|same| (same[0], same.iter().any(|target| target.code == CodeKind::Ptx)))
    }
}

fn parse_member(text: &str) -> Option<Vec<Target>> {
    use CodeKind::{Machine, Ptx};
    static SPELLING: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"^(sm_?|compute_?)?([1-9][0-9]?)(\.?)([0-9])([af])?(\+ptx|-real|-virtual)?$").unwrap()
    });
    let found = SPELLING.captures(text)?;
    let part = |index: usize| found.get(index).map_or("", |part| part.as_str());
    let codes: &[CodeKind] = match (part(1).trim_end_matches('_'), part(3), part(6)) {
        ("sm", "", "") | ("", "", "-real") | ("", ".", "") => &[Machine],
        ("compute", "", "") | ("", "", "-virtual") => &[Ptx],
        ("sm", "", "+ptx") | ("", _, "+ptx") | ("", "", "") => &[Machine, Ptx],
        _ => return None,
    };
    let capability = Capability(format!("{}{}", part(2), part(4)).parse().ok()?);
    let suffix = part(5).chars().next();
    if !PLAUSIBLE_CAPABILITIES.contains(&capability.0) {
        return None;
    }
    Some(codes.iter().map(|&code| Target { capability, suffix, code }).collect())
}

impl FromStr for Arch {
    type Err = String;

    /// The members of a fat binary are joined by `+`, `;`, `,` or spaces, with or without brackets.
    fn from_str(text: &str) -> Result<Self, String> {
        // The `+` of `+ptx` is not a separator, so it is hidden while the text is split.
        let lower = text.to_lowercase().replace("+ptx", "\0");
        let members = lower.split(['+', ';', ',', ' ', '[', ']']).filter(|member| !member.is_empty());
        let targets: Option<Vec<_>> = members.map(|member| parse_member(&member.replace('\0', "+ptx"))).collect();
        match targets {
            Some(targets) if !targets.is_empty() => Ok(Self::new(targets.into_iter().flatten())),
            _ => Err(format!(
                "`{text}` is not an architecture; write one like sm_90, sm_90a, compute_90, sm_90+ptx, 90-real or 9.0+PTX"
            )),
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let member = |(first, has_ptx): (Target, bool)| match (first.code, has_ptx) {
            (CodeKind::Machine, true) => format!("{first}+ptx"),
            _ => first.to_string(),
        };
        f.write_str(&self.by_number().map(member).join("+"))
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<Arch>().map(|arch| arch.0[0])
    }
}

super::serde_as_text!(Arch);
super::serde_as_text!(Target);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_mean_what_cmake_and_pytorch_mean() {
        for (spelling, name) in [
            ("SM_90A", "sm_90a"),
            ("90-real", "sm_90"),
            ("90-virtual", "compute_90"),
            ("90", "sm_90+ptx"),
            ("100f", "sm_100f+ptx"),
            ("9.0", "sm_90"),
            ("12.0+PTX", "sm_120+ptx"),
            ("[sm_90+ptx, sm_80]", "sm_80+sm_90+ptx"),
            ("80-real;90-virtual", "sm_80+compute_90"),
        ] {
            assert_eq!(spelling.parse::<Arch>().unwrap().to_string(), name);
        }
        for text in ["", "sm_9", "9", "sm_9.0", "compute_90+ptx", "sm_90x", "hopper", "12", "sm_900"] {
            assert!(text.parse::<Arch>().is_err(), "{text}");
        }
    }

    #[test]
    fn code_fits_the_gpus_that_nvidia_documents() {
        let fits = |arch: &str, gpu| arch.parse::<Arch>().unwrap().targets()[0].fits(Capability(gpu));
        assert!(fits("sm_80", 86) && !fits("sm_80", 90) && !fits("sm_86", 80));
        assert!(fits("sm_87", 87) && !fits("sm_87", 89) && !fits("sm_80", 87) && fits("compute_80", 87));
        assert!(fits("compute_80", 120) && !fits("compute_90", 89));
        assert!(fits("sm_90a", 90) && !fits("compute_90a", 100) && !fits("sm_100a", 103));
        assert!(fits("compute_100f", 103) && !fits("compute_100f", 120));
    }
}
