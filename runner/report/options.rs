//! A run's options as results.json stores them, so that `--rerun-failed` can plan the same run again.

use crate::config::SourcePreference;
use crate::cuda::Link;
use crate::gpu::sanitizer;
use crate::toolkit::container::Pull;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Each field is named after its option. Paths are as they were typed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredOptions {
    pub files: Vec<PathBuf>,
    pub config: Option<PathBuf>,
    pub profile: Option<String>,
    pub source: SourcePreference,
    pub pull: Pull,
    pub case: Vec<String>,
    pub cuda: Vec<String>,
    pub arch: Vec<String>,
    pub link: Vec<Link>,
    pub variant: Vec<String>,
    pub compiler: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub driver: Vec<String>,
    /// The nvcc flags after `--`.
    pub flags: Vec<String>,
    pub require_gpu: bool,
    pub sanitize: Vec<sanitizer::Tool>,
}
