//! What a container may see and do.

use super::{Container, TEMPORARY, engine};
use crate::files;
use anyhow::Result;
use bollard::models::{ContainerCreateBody, DeviceRequest, HostConfig, Mount, MountType};
use nix::unistd::{getgid, getgroups, getuid};
use std::path::Path;

/// Whether mounting this folder would hide the image's own system.
pub fn is_system(folder: &Path) -> bool {
    let whole = ["/", "/usr", "/usr/local", "/opt", "/var"].iter().any(|system| folder == Path::new(system));
    let inside = [
        "/bin",
        "/lib",
        "/lib64",
        "/etc",
        "/dev",
        "/proc",
        "/sys",
        "/usr/bin",
        "/usr/lib",
        "/usr/lib64",
        "/usr/include",
        "/usr/local/bin",
        "/usr/local/lib",
        "/usr/local/include",
    ];
    whole
        || inside.iter().any(|system| folder.starts_with(system))
        || folder.to_string_lossy().starts_with("/usr/local/cuda")
}

fn mount(source: &Path, target: &Path, read_only: bool) -> Mount {
    let (source, target) = (Some(files::path_string(source)), Some(files::path_string(target)));
    Mount { source, target, typ: Some(MountType::BIND), read_only: Some(read_only), ..Default::default() }
}

impl Container {
    pub(super) fn create_request(&self, gpu: Option<DeviceRequest>) -> Result<ContainerCreateBody> {
        let mut writable =
            vec![mount(&self.cache, &self.cache, false), mount(&self.workspace.join("tmp"), TEMPORARY.as_ref(), false)];
        writable.extend(self.cell_mounts.iter().map(|(source, target)| mount(source, target.as_ref(), false)));
        // The cache assumes that the image's files never change, so the root file system is read-only. /tmp is
        // writable, unless it holds the sources.
        let has_own_tmp = !self.read_only.iter().any(|folder| folder == Path::new("/tmp"));
        let tmpfs = has_own_tmp.then(|| [("/tmp".to_owned(), "exec,mode=1777".to_owned())].into());
        // The user's groups are kept, since the sources may be readable only through one of them.
        let (user, groups) = if self.engine.is_rootless {
            ("0:0".to_owned(), None)
        } else {
            (format!("{}:{}", getuid(), getgid()), Some(getgroups()?.iter().map(ToString::to_string).collect()))
        };
        let visible = format!("NVIDIA_VISIBLE_DEVICES={}", if gpu.is_some() { "all" } else { "void" });
        Ok(ContainerCreateBody {
            image: Some(self.image.id.clone()),
            // This replaces the image's entry point, which may print a banner.
            entrypoint: Some(["/bin/sh", "-c", "cat >/dev/null; exit"].map(String::from).into()),
            cmd: Some(Vec::new()),
            user: Some(user),
            env: Some(vec!["NVIDIA_DISABLE_REQUIRE=1".into(), visible]),
            labels: Some([(engine::LABEL.to_owned(), files::path_string(&self.workspace))].into()),
            attach_stdin: Some(true),
            open_stdin: Some(true),
            stdin_once: Some(true),
            host_config: Some(HostConfig {
                mounts: Some(self.read_only.iter().map(|folder| mount(folder, folder, true)).chain(writable).collect()),
                readonly_rootfs: Some(true),
                tmpfs,
                group_add: groups,
                userns_mode: self.engine.remaps_users.then(|| "host".into()),
                network_mode: Some(if self.has_network { "host" } else { "none" }.into()),
                cap_drop: Some(vec!["ALL".into()]),
                // Root can read other users' sources on the host, and must be able to in the container too.
                cap_add: getuid().is_root().then(|| vec!["DAC_OVERRIDE".into()]),
                security_opt: Some(["no-new-privileges", "label=disable"].map(String::from).into()),
                auto_remove: Some(true),
                device_requests: gpu.map(|request| vec![request]),
                ..Default::default()
            }),
            ..Default::default()
        })
    }
}
