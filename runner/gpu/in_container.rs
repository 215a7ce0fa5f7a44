//! The driver as a container sees it.

use crate::cuda::Version;
use crate::files;
use crate::toolkit::{Command, Toolkit};
use anyhow::Result;
use std::path::PathBuf;

#[derive(Clone)]
pub struct ContainerDriver {
    /// The newest CUDA that it supports.
    pub cuda: Version,
    pub library: PathBuf,
}

/// Queries the driver from inside the container, because an engine may accept the request for a GPU and ignore it, and
/// an image may have a newer driver library. Returns None if the container has no GPU.
pub async fn driver(toolkit: &Toolkit) -> Result<Option<ContainerDriver>> {
    const SOURCE: &str = r#"#include <dlfcn.h>
#include <stdio.h>
int main() {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int version = 0, count = 0;
    if (!driver || ((int (*)(unsigned))dlsym(driver, "cuInit"))(0)) return 1;
    ((int (*)(int *))dlsym(driver, "cuDeviceGetCount"))(&count);
    ((int (*)(int *))dlsym(driver, "cuDriverGetVersion"))(&version);
    Dl_info library;
    dladdr(dlsym(driver, "cuInit"), &library);
    printf("%d %s", version, library.dli_fname);
    return count == 0;
}
"#;
    let Some(container) = toolkit.container() else { return Ok(None) };
    if !container.was_given_gpu().await? {
        tracing::debug!("no GPU in the container of {}: {:?}", toolkit.spec.name, container.gpu_refusal());
        return Ok(None);
    }
    let folder = toolkit.workspace.folder()?;
    files::write_atomically(&folder.join("driver.cpp"), SOURCE)?;
    let script = Command::script(r#""$CXX" driver.cpp -ldl -o driver && ./driver"#, &folder);
    let output = toolkit.run(script.with_env([("CXX", toolkit.compiler.path.as_deref().unwrap_or("g++"))])).await?;
    if !output.succeeded() {
        return Ok(None);
    }
    let Some((version, library)) = output.stdout.split_once(' ') else { return Ok(None) };
    Ok(Some(ContainerDriver { cuda: Version::from_api(version.parse()?), library: library.into() }))
}
