//! Logs to causes and fixes.
//!
//! The knowledge is data: `catalogue/` says what each message means, and `tables/` what each toolkit declares.

mod catalogue;
mod entry;
mod facts;
mod log;
mod one_or_more;
mod pages;
mod pattern;
mod tables;
mod template;

pub use catalogue::Catalogue;
pub use entry::Entry;
pub use log::{first_error, source_location};

use crate::cuda::{Arch, Capability, Link, Stage, Version};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub id: String,
    pub cause: String,
    pub fix: String,
}

/// What is known about a failure. Whatever is left out is read from the log, where the log tells.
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
