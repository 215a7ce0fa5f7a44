//! The container engine: Docker or Podman, with root or without.

use anyhow::{Result, anyhow};
use bollard::Docker;
use bollard::models::DeviceRequest;
use bollard::query_parameters::{ListContainersOptions, RemoveContainerOptions};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

/// The label on every container and image that `matrix` creates.
pub const LABEL: &str = "org.cuda-matrix";

/// A connection to Docker or Podman, with the facts about it that affect how containers are started.
#[derive(Clone)]
pub struct Engine {
    pub(super) docker: Docker,
    pub is_podman: bool,
    /// Root inside its containers is the current user outside them.
    pub is_rootless: bool,
    /// The engine remaps user ids by default (`userns-remap`).
    pub(super) remaps_users: bool,
    /// Podman and containerd's store give a digest even to an image that no registry has.
    pub(super) digests_every_image: bool,
    pub version: String,
}

impl Engine {
    /// Connects to DOCKER_HOST or the current context. If neither is set and Docker does not answer, it tries Podman.
    pub async fn connect() -> Result<Self> {
        let found = match Self::query(Docker::connect_with_defaults()).await {
            Err(error) if crate::settings::non_empty_variable("DOCKER_HOST").is_none() => {
                Self::query(Docker::connect_with_podman_defaults()).await.map_err(|_| error)
            }
            found => found,
        };
        found.map_err(|error| {
            anyhow!(
                "no Docker engine answers: {error:#}\n\
                 hint: start Docker or Podman and check DOCKER_HOST and your access to its socket; CUDA 12.0 and later need neither"
            )
        })
    }

    async fn query(docker: Result<Docker, bollard::errors::Error>) -> Result<Self> {
        let docker = tokio::time::timeout(Duration::from_secs(20), docker?.negotiate_version()).await??;
        let (version, info) = tokio::try_join!(docker.version(), docker.info())?;
        let is_podman = version.components.iter().flatten().any(|component| component.name.contains("Podman"));
        let has_option = |name: &str| info.security_options.iter().flatten().any(|option| option.contains(name));
        // Older Podman does not say that it is rootless.
        let store = info.docker_root_dir.as_ref().and_then(|folder| Path::new(folder).metadata().ok());
        let is_users_store = store.is_some_and(|folder| folder.uid() != 0);
        let mut store_facts = info.driver_status.iter().flatten().flatten();
        Ok(Self {
            is_podman,
            is_rootless: has_option("name=rootless") || (is_podman && is_users_store),
            remaps_users: has_option("name=userns"),
            digests_every_image: is_podman || store_facts.any(|fact| fact.starts_with("io.containerd.snapshotter")),
            version: version.version.unwrap_or_default(),
            docker: docker.with_timeout(Duration::from_secs(900)),
        })
    }

    /// The ways to ask for GPUs, in the order to try them.
    pub(super) fn gpu_requests(&self) -> Vec<DeviceRequest> {
        let hook =
            DeviceRequest { count: Some(-1), capabilities: Some(vec![vec!["gpu".into()]]), ..Default::default() };
        let all = Some(vec!["nvidia.com/gpu=all".into()]);
        let cdi = DeviceRequest { driver: Some("cdi".into()), device_ids: all, ..Default::default() };
        if self.is_podman { vec![cdi] } else { vec![hook, cdi] }
    }

    /// Advice on what the engine needs to give a container a GPU. Even if there is none, only starting a container
    /// proves that it can.
    pub fn gpu_setup_hint(&self) -> Option<&'static str> {
        let has_cdi = ["/etc/cdi/nvidia.yaml", "/var/run/cdi/nvidia.yaml"].iter().any(|file| Path::new(file).exists());
        let is_at_least = |major, minor| {
            let numbers: Vec<u32> = self.version.split('.').map_while(|number| number.parse().ok()).collect();
            numbers >= vec![major, minor]
        };
        if self.is_podman && !is_at_least(5, 4) {
            return Some("upgrade to Podman 5.4, since older ones drop a request for a GPU");
        }
        if self.is_podman {
            return (!has_cdi).then_some("nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml");
        }
        let is_ready = which::which("nvidia-container-runtime-hook").is_ok() || (has_cdi && is_at_least(25, 0));
        (!is_ready).then_some("install the NVIDIA Container Toolkit")
    }

    pub(super) async fn remove_container(&self, id: &str) {
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        // It may be removing itself already.
        self.docker.remove_container(id, Some(options)).await.ok();
    }

    /// Removes this run's containers, and those that earlier runs left by being killed before the container had
    /// started.
    pub async fn remove_containers(&self, workspace: &Path) {
        let filters = Some([("label".to_owned(), vec![LABEL.to_owned()])].into());
        let all =
            self.docker.list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() })).await;
        let has_ended = |owner: &Path| owner == workspace || (owner.parent() == workspace.parent() && !owner.exists());
        let ours = all.into_iter().flatten().filter_map(|container| {
            let labels = container.labels?;
            if has_ended(Path::new(labels.get(LABEL)?)) { container.id } else { None }
        });
        futures_util::future::join_all(ours.map(async |id| self.remove_container(&id).await)).await;
    }
}
