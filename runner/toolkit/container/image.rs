//! Images: finding, pulling, pinning and building them.

use super::dockerfile::{self, Dockerfile};
use super::engine::{Engine, LABEL};
use crate::files;
use crate::progress::{self, Task};
use crate::toolkit::lock::Lock;
use anyhow::{Context, Result, anyhow, bail};
use bollard::auth::DockerCredentials;
use bollard::models::ImageInspect;
use bollard::query_parameters::{
    BuildImageOptions, CreateImageOptions, InspectImageOptions, ListImagesOptions, RemoveImageOptions,
};
use docker_credential::DockerCredential;
use futures_util::StreamExt;
use std::collections::HashMap;

const REPOSITORY: &str = "cuda-matrix";

/// When to pull an image from its registry.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Pull {
    /// Pull an image that is not here.
    #[default]
    Missing,
    /// Never contact a registry.
    Never,
}

/// A container image that is on this machine.
#[derive(Clone)]
pub struct Image {
    pub id: String,
    /// Its name, with its digest if it came from a registry.
    pub reference: String,
    pub env: Vec<(String, String)>,
}

impl Image {
    fn new(reference: String, found: ImageInspect) -> Self {
        let env = found.config.and_then(|config| config.env).unwrap_or_default();
        let env = env.iter().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into()));
        Self { id: found.id.unwrap_or_default(), reference, env: env.collect() }
    }
}

/// The name without its tag and digest: `host:5000/name` for `host:5000/name:tag@sha256:…`.
fn repository(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or(name);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(repository, _)| repository)
}

/// The repository as Docker prints it. Podman and users may spell out what Docker leaves implied.
fn familiar_name(name: &str) -> &str {
    repository(name).trim_start_matches("docker.io/").trim_start_matches("library/")
}

/// The digest that an image has in the repository of this name.
fn digest_in(name: &str, image: &ImageInspect) -> Option<String> {
    let known = image.repo_digests.iter().flatten().find(|known| familiar_name(known) == familiar_name(name))?;
    Some(known.split_once('@')?.1.to_owned())
}

/// What `docker login` or `podman login` stored for an image's registry.
fn credentials(name: &str) -> Option<DockerCredentials> {
    let host =
        name.split_once('/').map(|(host, _)| host).filter(|host| host.contains(['.', ':']) || *host == "localhost");
    let server = host.filter(|host| *host != "docker.io").unwrap_or("https://index.docker.io/v1/");
    let stored =
        docker_credential::get_credential(server).or_else(|_| docker_credential::get_podman_credential(server));
    let known = DockerCredentials { serveraddress: Some(server.to_owned()), ..Default::default() };
    Some(match stored.ok()? {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..known },
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user), password: Some(password), ..known }
        }
    })
}

/// The proxies in the Docker client's settings, which `docker build` passes to a Dockerfile as build arguments.
fn proxy_arguments() -> HashMap<String, String> {
    let folder = crate::settings::non_empty_variable("DOCKER_CONFIG")
        .map(Into::into)
        .or_else(|| Some(dirs::home_dir()?.join(".docker")));
    let text = files::read_lossy(&folder.unwrap_or_default().join("config.json"));
    let settings: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
    let arguments = ["http", "https", "ftp", "no", "all"].into_iter().filter_map(|kind| {
        let value = settings["proxies"]["default"][format!("{kind}Proxy")].as_str()?;
        let name = format!("{kind}_proxy");
        Some([(name.to_uppercase(), value.to_owned()), (name, value.to_owned())])
    });
    arguments.flatten().collect()
}

impl Engine {
    async fn inspect(&self, name: &str) -> Result<Option<ImageInspect>> {
        match self.docker.inspect_image(name, None::<InspectImageOptions>).await {
            Err(bollard::errors::Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    async fn pull(&self, name: &str, pull: Pull) -> Result<ImageInspect> {
        if pull == Pull::Never {
            bail!("the image {name} is not on this machine, and `--pull never` was given\nhint: docker pull {name}");
        }
        let task = Task::start(&format!("pulling {name}"));
        // Without a tag, the engine would pull every tag.
        let whole = if repository(name) == name { format!("{name}:latest") } else { name.to_owned() };
        let options = CreateImageOptions { from_image: Some(whole), ..Default::default() };
        let mut events = std::pin::pin!(self.docker.create_image(Some(options), None, credentials(name)));
        let mut layers = HashMap::new();
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| {
                anyhow!("can't pull {name}: {error}\nhint: check the network and the image's name, and run `docker login` if the image is private")
            })?;
            if let (Some("Downloading"), Some(detail)) = (event.status.as_deref(), event.progress_detail) {
                layers.insert(event.id, (detail.current.unwrap_or(0), detail.total.unwrap_or(0)));
                let (done, total) = layers.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
                task.detail(&format!("{} of {} MB", done / 1_000_000, total / 1_000_000));
            }
        }
        self.inspect(name).await?.with_context(|| format!("{name} is still missing after it was pulled"))
    }

    /// The image that matrix.lock pins for this name, or else the one that has the name now.
    pub async fn image(&self, name: &str, pull: Pull, lock: &Lock) -> Result<Image> {
        if let Some(digest) = lock.in_project(|pins| pins.images.get(name).cloned()) {
            let wanted = format!("{}@{digest}", repository(name));
            let found = match self.inspect(&wanted).await? {
                Some(found) => found,
                None => self.pull(&wanted, pull).await.with_context(|| format!("matrix.lock pins {name}"))?,
            };
            return Ok(Image::new(format!("{name}@{digest}"), found));
        }
        let (found, is_from_registry) = match self.inspect(name).await? {
            Some(here) if !(lock.is_renewing() && pull == Pull::Missing && digest_in(name, &here).is_some()) => {
                (here, !self.digests_every_image)
            }
            here => {
                let pulled = self.pull(name, pull).await;
                let may_be_built_locally = self.digests_every_image && !lock.had_image(name);
                match (pulled, here) {
                    (Err(error), Some(here)) if may_be_built_locally => {
                        progress::say(&format!(
                            "warning: {name} could not be pulled, so it is treated as a locally built image: {error:#}"
                        ));
                        (here, false)
                    }
                    (pulled, _) => (pulled?, true),
                }
            }
        };
        // A locally built image has no digest that another machine could pull.
        let digest = if is_from_registry && !name.contains('@') { digest_in(name, &found) } else { None };
        let Some(digest) = digest else { return Ok(Image::new(name.to_owned(), found)) };
        lock.pin(|pins| drop(pins.images.insert(name.to_owned(), digest.clone()))).await?;
        Ok(Image::new(format!("{name}@{digest}"), found))
    }

    /// The id of each image that a Dockerfile uses, by the name that it has in the Dockerfile.
    pub async fn base_image_ids(
        &self,
        dockerfile: &Dockerfile,
        pull: Pull,
        lock: &Lock,
    ) -> Result<HashMap<String, String>> {
        let mut ids = HashMap::new();
        for name in dockerfile.images() {
            ids.insert(name.to_owned(), self.image(name, pull, lock).await?.id);
        }
        Ok(ids)
    }

    /// Builds a Dockerfile, unless this machine has an image from the same Dockerfile, arguments, files and base
    /// images.
    pub async fn build(&self, dockerfile: &Dockerfile, pull: Pull, lock: &Lock) -> Result<Image> {
        let context = dockerfile.context(&self.base_image_ids(dockerfile, pull, lock).await?)?;
        let tag =
            format!("{REPOSITORY}:{}", &files::digest(&(files::digest_of_bytes(&context), &dockerfile.args))[..16]);
        let _lock = files::lock(files::toolkit_folder()?.join("locks").join(&tag)).await?;
        if let Some(found) = self.inspect(&tag).await? {
            return Ok(Image::new(tag, found));
        }
        let task = Task::start(&format!("building {} as {tag}", dockerfile.path.display()));
        let options = BuildImageOptions {
            dockerfile: dockerfile::NAME.into(),
            t: Some(tag.clone()),
            buildargs: Some(proxy_arguments().into_iter().chain(dockerfile.args.clone()).collect()),
            labels: Some([(LABEL.to_owned(), "image".to_owned())].into()),
            rm: true,
            forcerm: true,
            ..Default::default()
        };
        let mut events =
            std::pin::pin!(self.docker.build_image(options, None, Some(bollard::body_full(context.into()))));
        let mut printed = Vec::new();
        while let Some(event) = events.next().await {
            let last_lines = || printed[printed.len().saturating_sub(12)..].concat();
            let event = event
                .map_err(|error| anyhow!("can't build {}: {error}\n{}", dockerfile.path.display(), last_lines()))?;
            printed.extend(event.stream.inspect(|line| task.detail(line.trim())));
        }
        Ok(Image::new(tag.clone(), self.inspect(&tag).await?.context("the build left no image")?))
    }

    /// The tags and sizes of the images that `build` made. An image derived from one inherits the label, not the name.
    pub async fn own_images(&self) -> Result<Vec<(String, u64)>> {
        let options = ListImagesOptions {
            filters: Some([("label".to_owned(), vec![LABEL.to_owned()])].into()),
            ..Default::default()
        };
        let images = self.docker.list_images(Some(options)).await?;
        let tags =
            images.into_iter().flat_map(|image| image.repo_tags.into_iter().map(move |tag| (tag, image.size as u64)));
        let is_ours = |tag: &str| familiar_name(tag).trim_start_matches("localhost/") == REPOSITORY;
        Ok(tags.filter(|(tag, _)| is_ours(tag)).collect())
    }

    pub async fn remove_image(&self, tag: &str) -> Result<()> {
        Ok(self.docker.remove_image(tag, None::<RemoveImageOptions>, None).await.map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_digest_belongs_to_its_repository_in_any_spelling() {
        let digest = |name, known: &str| {
            super::digest_in(
                name,
                &super::ImageInspect { repo_digests: Some(vec![format!("{known}@sha256:1")]), ..Default::default() },
            )
        };
        for (name, known) in [
            ("docker.io/library/debian:12", "debian"),
            ("debian", "docker.io/library/debian"),
            ("nvidia/cuda:12.8.1-devel-ubuntu24.04", "docker.io/nvidia/cuda"),
            ("host:5000/cuda", "host:5000/cuda"),
        ] {
            assert_eq!(digest(name, known).as_deref(), Some("sha256:1"), "{name}");
        }
        assert_eq!(digest("cuda:mine", "nvidia/cuda"), None);
        assert_eq!(digest("mine:dev", "localhost/mine"), None);
    }
}
