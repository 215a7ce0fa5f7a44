//! Finding a CUPTI library for the monitor.
//!
//! Its callbacks come from the driver, so one CUPTI serves the runtime of every toolkit.

use crate::cuda::Version;
use crate::toolkit::{Provisioner, Toolkit, conda, sandbox::STANDARD_CUDA_HOME};
use crate::{binary, files};
use std::path::{Path, PathBuf};

/// The oldest drivers that the fetched CUPTI works on.
const FETCHED_NEEDS: Version = Version::new(12, 0);

fn find_in(install: &Path, major: Option<u32>) -> Option<PathBuf> {
    let pattern = format!("libcupti.so.{}", major.map_or("[0-9][0-9]".into(), |major| major.to_string()));
    let folders = ["lib64", "lib", "extras/CUPTI/lib64"].map(|folder| install.join(folder));
    folders.iter().find_map(|folder| files::matching(folder, &pattern).ok()?.pop())
}

/// The machine's own, if it has one of the driver's major version.
pub fn installed(driver: Version) -> Option<PathBuf> {
    find_in(Path::new(STANDARD_CUDA_HOME), Some(driver.major))?.canonicalize().ok()
}

/// A local toolkit's own, so that it needs no network, or else conda-forge's. `driver` is None for a bundle.
pub async fn provide(provisioner: &Provisioner, toolkit: &Toolkit, driver: Option<Version>) -> Option<PathBuf> {
    let is_recent =
        toolkit.version >= FETCHED_NEEDS && driver.is_none_or(|driver| driver.major >= toolkit.version.major);
    let own = toolkit.install_folder().filter(|_| is_recent && toolkit.spec.source.is_local_install());
    if let Some(found) = own.and_then(|install| find_in(&install, None)) {
        return Some(found);
    }
    if driver.is_some_and(|driver| driver < FETCHED_NEEDS) {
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
