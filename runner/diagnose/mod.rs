//! Finding the cause of a failure in its log, and suggesting a fix.
//!
//! The knowledge is data: `catalogue/` says what each message means, and `tables/` what each toolkit declares.

mod catalogue;
mod deprecation;
mod entry;
mod facts;
mod failure;
mod findings;
mod log;
mod one_or_more;
mod pages;
mod pattern;
mod tables;
mod template;

pub use catalogue::Catalogue;
pub use entry::Entry;
pub use failure::{
    errors, failed_download, failed_stage, is_refusal, lacks_native_gpu, machine_fault, missing_name, missing_symbol,
    not_found, unset_option,
};
pub use findings::refine;
pub use log::{first_error, source_location};
pub use tables::option_added_in;

use crate::cuda::{Arch, Capability, Link, Stage, Version};
use crate::record::Remedy;
use serde::{Deserialize, Serialize};

/// The cause of a failure and its fix, under the id of a catalogue entry or a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub id: String,
    pub cause: String,
    pub fix: String,
    /// The fix as a change to nvcc's flags, if it is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
    /// The failing command succeeded with the remedy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verified: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Deprecation,
}

/// One distinct error or deprecation warning of a build.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub message: String,
    /// The source line with a caret under it, if the compiler quoted one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub diagnosis: Option<Diagnosis>,
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (&self.file, self.line) {
            // A compiler's message already starts with its file and line.
            (Some(file), _) if self.message.contains(file) => f.write_str(&self.message),
            (Some(file), Some(line)) => write!(f, "{file}:{line}: {}", self.message),
            (Some(file), None) => write!(f, "{file}: {}", self.message),
            (None, _) => f.write_str(&self.message),
        }
    }
}

/// What is known about a failure. A field that is None is read from the log, if the log shows it.
#[derive(Clone, Copy, Default)]
pub struct Evidence<'a> {
    /// All steps so far, in order. Each starts with a line `$ <command>`.
    pub log: &'a str,
    pub stage: Option<Stage>,
    pub cuda: Option<Version>,
    pub arch: Option<&'a Arch>,
    pub link: Option<Link>,
    pub gpu: Option<Capability>,
    /// The newest CUDA that the driver supports.
    pub driver: Option<Version>,
}
