//! Diagnoses from an investigation of a failure. The catalogue's diagnoses come from the log alone.

use super::Diagnosis;
use crate::cuda::Version;
use crate::cuda::nvcc::{Args, Kind};
use crate::record::{Finding, Investigation, Remedy, RemedyOutcome};
use itertools::Itertools;
use std::sync::LazyLock;

/// An example of each kind of finding, for `matrix explain ID` and docs/causes.md.
pub static EXAMPLES: LazyLock<Vec<Diagnosis>> = LazyLock::new(|| {
    let findings: Vec<Finding> = serde_saphyr::from_str(include_str!("findings.yaml")).expect("valid YAML");
    findings.iter().map(|finding| describe(finding, Version::new(13, 0))).collect()
});

fn diagnosis(id: &str, cause: String, fix: String) -> Diagnosis {
    Diagnosis { id: id.into(), cause, fix, ..Diagnosis::default() }
}

fn describe(finding: &Finding, cuda: Version) -> Diagnosis {
    let with_remedy = |remedy: &Remedy, found: Diagnosis| Diagnosis { remedy: Some(remedy.clone()), ..found };
    match finding {
        Finding::Absent { name, header, present_in, absent_in } => absent(name, header.as_deref(), present_in, absent_in, cuda),
        Finding::Undeclared { name, header, remedy } => with_remedy(remedy, diagnosis(
            "header-not-included",
            format!("CUDA {cuda} declares {name} in <{header}>, which is not included."),
            format!("Add #include <{header}>."),
        )),
        Finding::SignatureDiffers { function, here, other, there } => diagnosis(
            "signature-changed",
            format!("The signature of {function} differs between releases: CUDA {cuda} has ({here}), and CUDA {other} has ({there})."),
            "Pass the arguments that each release takes, and choose the call with #if CUDART_VERSION.".into(),
        ),
        Finding::ProjectMacro { name, place, header } => diagnosis(
            "macro-collision",
            format!("The project's macro {name} ({place}) replaces a name in {header}."),
            format!("Rename the macro, or #define {name} after the library's headers are included."),
        ),
        Finding::HeaderMacro { name, header } => diagnosis(
            "macro-collision",
            format!("{header} defines a macro {name}, which replaces the project's own name {name}."),
            format!("Rename the project's {name}, or #undef it after that header is included."),
        ),
        Finding::Namespace { name, place } => diagnosis(
            "namespace-collision",
            format!("The project's own namespace {name} ({place}) collides with the ::{name} that the toolkit's headers use."),
            "Rename the project's namespace, or drop the `using namespace` that makes it visible. Include the toolkit's \
             headers before that directive, and outside any namespace."
                .into(),
        ),
        Finding::Vendored { library, folder } => diagnosis(
            "cccl-versions-mixed",
            format!("The project uses its own copy of {library}, in {folder}, which does not fit CUDA {cuda}."),
            format!("Take that copy off the include path, and use the {library} that comes with the toolkit."),
        ),
        Finding::VersionTestedEarly { name, header, remedy } => with_remedy(remedy, diagnosis(
            "version-tested-too-early",
            format!("The code tests {name} before any header has defined it, so it takes the branch for another version."),
            format!("Add #include <{header}> before the test of {name}."),
        )),
        Finding::BrokenHeader { header, host_compiler } => diagnosis(
            "header-does-not-compile",
            format!("A file that only includes <{header}> has the same error with CUDA {cuda}, {host_compiler} and these flags."),
            "Use another release of the toolkit or the host compiler, or keep that header out of the file.".into(),
        ),
        Finding::Remedy { remedy } => with_remedy(remedy, by_remedy(remedy, cuda)),
    }
}

fn absent(name: &str, header: Option<&str>, present_in: &[Version], absent_in: &[Version], cuda: Version) -> Diagnosis {
    let kind = if header.is_some() { "name" } else { "header" };
    let availability_in = |version| {
        header.map_or(format!("CUDA {version} has it"), |header| format!("CUDA {version} declares it in <{header}>"))
    };
    match (present_in.iter().filter(|other| **other < cuda).max(), present_in.iter().min()) {
        (Some(last), _) => {
            let first = absent_in.iter().filter(|other| *other > last).fold(&cuda, Ord::min);
            diagnosis(
                &format!("{kind}-removed"),
                format!("{name} was removed: {}, and CUDA {first} does not.", availability_in(last)),
                format!("Port the code to its replacement, or stay on CUDA {last}."),
            )
        }
        (None, first) => diagnosis(
            &format!("{kind}-too-new"),
            format!("CUDA {cuda} is too old for {name}: {}.", availability_in(first.unwrap_or(&cuda))),
            "Use a newer toolkit. Or guard the code with CUDART_VERSION, and give older toolkits a fallback.".into(),
        ),
    }
}

fn by_remedy(remedy: &Remedy, cuda: Version) -> Diagnosis {
    let (added, words) = (Args::parse(&remedy.add), remedy.add.join(" "));
    match added.0.first().map(|arg| (arg.kind, &arg.value)) {
        None => {
            let flag = remedy.remove.join(" ");
            diagnosis(
                "flag-breaks-build",
                format!("The flag {flag} makes this build fail with CUDA {cuda}."),
                format!("Drop {flag}, or change what it objects to."),
            )
        }
        Some((Kind::Standard, standard)) => diagnosis(
            "needs-other-standard",
            format!(
                "With CUDA {cuda}, the code or a header that it includes needs {standard} in place of the standard that the build uses."
            ),
            format!("Build with {words}."),
        ),
        Some((Kind::HostCompiler, _)) => diagnosis(
            "needs-other-host-compiler",
            format!("The code does not build with this host compiler and CUDA {cuda}."),
            format!("Use another host compiler, as with {words}."),
        ),
        Some((Kind::Library, library)) => diagnosis(
            "library-not-linked",
            format!("The missing symbol is in lib{library}, which is not linked."),
            format!("Link with {words}."),
        ),
        Some((Kind::IncludePath, _)) => diagnosis(
            "header-not-found",
            format!("CUDA {cuda} has the header in a folder that is not searched."),
            format!("Add {words}."),
        ),
        Some((_, header)) if words.starts_with("-include") => diagnosis(
            "header-not-included",
            format!("The code needs <{header}>, which is not included before its use."),
            format!("Add #include <{header}> at the top of the file."),
        ),
        Some(_) => diagnosis(
            "needs-flag",
            format!("With CUDA {cuda}, this code needs {words}."),
            format!("Add {words} to the nvcc flags."),
        ),
    }
}

/// The catalogue's diagnosis, checked against an investigation and completed by it.
pub fn refine(from_log: Option<Diagnosis>, investigation: &Investigation, cuda: Version) -> Option<Diagnosis> {
    let effect = |found: &Diagnosis| investigation.effect_of(found.remedy.as_ref()?);
    let from_log = from_log.filter(|found| effect(found) != Some(RemedyOutcome::SameError));
    // A finding takes precedence, since an investigation looks for one only where it would say more than the log.
    let mut found = investigation.finding.as_ref().map(|finding| describe(finding, cuda)).or(from_log)?;
    if let Some((version, message)) = &investigation.deprecation {
        found.cause += &format!(" CUDA {version} deprecated it with the message \"{message}\".");
    }
    let helped = investigation
        .trials
        .iter()
        .filter(|(_, effect)| *effect == RemedyOutcome::Builds)
        .map(|(remedy, _)| remedy)
        .collect_vec();
    if let Some(remedy) = helped.first() {
        let subject = investigation.source.as_ref().map_or("it links".into(), |source| format!("{source} compiles"));
        found.fix += &format!(" Verified: {subject} {remedy}.");
        (found.remedy, found.verified) = (Some((*remedy).clone()), true);
    }
    Some(found)
}
