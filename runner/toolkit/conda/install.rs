//! Installing pinned packages into a prefix that never changes afterwards.

use super::channel::{self, Channel};
use crate::files;
use crate::toolkit::lock::Packages;
use anyhow::{Context, Result};
use rattler::install::Installer;
use rattler_cache::package_cache::PackageCache;
use rattler_conda_types::{PackageRecord, RepoDataRecord, Subdir, VersionWithSource};
use std::path::{Path, PathBuf};

/// Written last, so that an interrupted install never looks finished.
const FINISHED_MARKER: &str = "matrix-packages.json";

/// The finished prefixes, with what they hold.
pub fn installed(toolkits: &Path) -> Vec<(PathBuf, Packages)> {
    let prefixes = toolkits.join("conda").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let read = |prefix: &Path| serde_json::from_slice(&std::fs::read(prefix.join(FINISHED_MARKER)).ok()?).ok();
    prefixes.filter_map(|prefix| read(&prefix).map(|packages| (prefix, packages))).collect()
}

/// The prefix that has exactly these packages. A prefix with more would let an undeclared dependency work.
pub(super) fn find(toolkits: &Path, packages: &Packages) -> Option<PathBuf> {
    installed(toolkits).into_iter().filter(|(_, contents)| contents == packages).map(|(prefix, _)| prefix).min()
}

fn record(channel: &Channel, file: &str, hash: &str) -> Result<RepoDataRecord> {
    let (name, version, build) = channel::parse_package_path(file).context("not a conda file name")?;
    let (subdir, file_name) = file.split_once('/').unwrap_or_default();
    let mut package_record = PackageRecord::new(name.parse()?, version.parse::<VersionWithSource>()?, build.parse()?);
    package_record.subdir = subdir.to_owned();
    package_record.sha256 = Some(<[u8; 32]>::try_from(&hex::decode(hash)?[..])?.into());
    let identifier = file_name.parse().map_err(|_| anyhow::anyhow!("not a conda file name"))?;
    Ok(RepoDataRecord {
        package_record,
        identifier,
        url: channel.url.join(&format!("./{file}"))?,
        channel: Some(channel::NAME.into()),
    })
}

pub(super) async fn install(channel: &Channel, toolkits: &Path, packages: &Packages) -> Result<PathBuf> {
    let name = files::digest(packages)[..16].to_owned();
    let prefix = toolkits.join("conda").join(&name);
    let _lock = files::lock(toolkits.join("locks").join(name)).await?;
    if prefix.join(FINISHED_MARKER).exists() {
        return Ok(prefix);
    }
    if prefix.exists() {
        fs_err::remove_dir_all(&prefix)?;
    }
    let records = packages
        .iter()
        .map(|(file, hash)| record(channel, file, hash).with_context(|| format!("matrix.lock: bad entry {file}")));
    Installer::new()
        .with_download_client(channel.client.clone())
        .with_package_cache(PackageCache::new(toolkits.join("packages")))
        .with_target_platform(Subdir::Linux64)
        .with_max_concurrent_requests(8)
        .install(&prefix, records.collect::<Result<Vec<_>>>()?)
        .await
        .map_err(channel::with_hosts_only)?;
    files::write_atomically(&prefix.join(FINISHED_MARKER), serde_json::to_vec(packages)?)?;
    Ok(prefix)
}
