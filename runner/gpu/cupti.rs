//! Finding a CUPTI library for the monitor.
//!
//! CUPTI's callbacks come from the driver, so one CUPTI library works with the runtime of every toolkit.

use crate::cuda::Version;
use crate::toolkit::{Provisioner, Toolkit, conda, sandbox::STANDARD_CUDA_HOME};
use crate::{binary, files};
use std::path::{Path, PathBuf};

/// conda-forge's CUPTI needs a driver for at least this CUDA version. An older toolkit's own CUPTI is not used either.
const MIN_CUDA_VERSION: Version = Version::new(12, 0);

fn find_in(install: &Path, major: Option<u32>) -> Option<PathBuf> {
    let pattern = format!("libcupti.so.{}", major.map_or("[0-9][0-9]".into(), |major| major.to_string()));
    let folders = ["lib64", "lib", "extras/CUPTI/lib64"].map(|folder| install.join(folder));
    folders.iter().find_map(|folder| files::matching(folder, &pattern).ok()?.pop())
}

/// The CUPTI in /usr/local/cuda, if it has the driver's major version.
pub fn installed(driver: Version) -> Option<PathBuf> {
    find_in(Path::new(STANDARD_CUDA_HOME), Some(driver.major))?.canonicalize().ok()
}

/// Uses a local toolkit's own CUPTI, which needs no network, or else conda-forge's. `driver` is None for a bundle.
pub async fn provide(provisioner: &Provisioner, toolkit: &Toolkit, driver: Option<Version>) -> Option<PathBuf> {
    let is_recent =
        toolkit.version >= MIN_CUDA_VERSION && driver.is_none_or(|driver| driver.major >= toolkit.version.major);
    if is_recent
        && toolkit.spec.source.is_local_install()
        && let Some(install) = toolkit.install_folder()
        && let Some(found) = find_in(&install, None)
    {
        return Some(found);
    }
    if driver.is_some_and(|driver| driver < MIN_CUDA_VERSION) {
        return None;
    }
    let prefix = provisioner.conda.provide(&conda::Request::cupti()).await;
    find_in(&prefix.inspect_err(|why| tracing::debug!("no CUPTI: {why:#}")).ok()?.path, None)
}

/// Whether a program or library may subscribe to CUPTI itself. CUPTI takes only one subscriber.
pub fn is_used_by(file: &Path) -> bool {
    let mentions = |bytes: &[u8]| {
        ["libcupti", "cuptiSubscribe", "cuptiActivity"]
            .iter()
            .any(|name| memchr::memmem::find(bytes, name.as_bytes()).is_some())
    };
    binary::map(file).is_ok_and(|bytes| mentions(&bytes))
}
