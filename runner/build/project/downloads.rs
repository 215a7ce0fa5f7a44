//! Shares what a project downloads during its build, as with CMake's FetchContent and CPM, between cells.

use super::Job;
use crate::text::{quote, shell_line};
use crate::{files, intercept};
use anyhow::Result;
use std::path::Path;

/// Names the folder in which the cells of a run share their downloads.
pub const FOLDER_VARIABLE: &str = "MATRIX_DOWNLOADS";
/// A build that downloads gets the caller's values of these variables. They may contain passwords, so they are left out
/// of bundles.
pub const NETWORK_VARIABLES: [&str; 11] = [
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
];

pub fn variables(job: &Job, downloads: &Path) -> Vec<(String, String)> {
    let given = NETWORK_VARIABLES.iter().filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?)));
    // A container lacks this machine's certificate files.
    let usable =
        given.filter(|(_, value)| !value.starts_with('/') || job.toolkit.is_shared_with_host(Path::new(value)));
    usable.chain([(FOLDER_VARIABLE.to_owned(), files::path_string(downloads))]).collect()
}

/// Writes the cell's `git` script, which shares clones between cells and passes every other command to the real git.
pub async fn write_git_script(job: &Job, script: &Path, git: &Path, downloads: &Path) -> Result<()> {
    let git = files::path_string(git);
    let clone = [
        job.toolkit.launcher().await?,
        vec![intercept::git::COMMAND.into(), files::path_string(downloads), git.clone()],
    ];
    let (clone, git) = (shell_line(clone.concat()), quote(&git));
    files::write_script(script, &format!("#!/bin/sh\n[ \"$1\" = clone ] && exec {clone} \"$@\"\nexec {git} \"$@\"\n"))
}
