//! The driver as a container sees it.

use crate::cuda::Version;
use crate::files;
use crate::toolkit::{Command, Place, Toolkit};
use anyhow::Result;

/// An engine may accept the request for a GPU and drop it, and an image may bring a newer driver library.
pub async fn driver_version(toolkit: &Toolkit) -> Result<Option<Version>> {
    const SOURCE: &str = r#"#include <dlfcn.h>
#include <stdio.h>
int main() {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int version = 0, count = 0;
    if (!driver || ((int (*)(unsigned))dlsym(driver, "cuInit"))(0)) return 1;
    ((int (*)(int *))dlsym(driver, "cuDeviceGetCount"))(&count);
    ((int (*)(int *))dlsym(driver, "cuDriverGetVersion"))(&version);
    printf("%d", version);
    return count == 0;
}
"#;
    let Place::Container(container) = &toolkit.place else { return Ok(None) };
    if !container.was_given_gpu().await? {
        return Ok(None);
    }
    let folder = toolkit.workspace.folder()?;
    files::write_whole(&folder.join("driver.cpp"), SOURCE)?;
    let script = Command::script(r#""$CXX" driver.cpp -ldl -o driver && ./driver"#, &folder);
    let output = toolkit.run(script.with_env([("CXX", toolkit.compiler.path.as_deref().unwrap_or("g++"))])).await?;
    Ok(output.stdout.parse().ok().filter(|_| output.succeeded()).map(Version::from_api))
}
