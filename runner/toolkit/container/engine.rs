//! The container engine and its images.

use crate::files;
use crate::progress::Task;
use crate::toolkit::lock::Lock;
use anyhow::{Context, Result, anyhow, bail};
use bollard::auth::DockerCredentials;
use bollard::query_parameters::{
    BuildImageOptions, CreateImageOptions, InspectImageOptions, ListImagesOptions, RemoveImageOptions,
};
use bollard::{Docker, models::ImageInspect};
use docker_credential::DockerCredential;
use futures_util::StreamExt;
use indexmap::IndexMap;
use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

/// On every container and built image of ours.
pub const LABEL: &str = "org.cuda-matrix";
const REPOSITORY: &str = "cuda-matrix";
const MAX_CONTEXT_BYTES: u64 = 2 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Pull {
    /// Pull an image that is not here.
    #[default]
    Missing,
    /// Never reach for a registry.
    Never,
}

#[derive(Clone)]
pub struct Engine {
    pub(super) docker: Docker,
    pub is_podman: bool,
    /// Root in its containers is this user.
    pub is_rootless: bool,
    pub version: String,
}

pub struct Image {
    pub id: String,
    /// Its name, with its digest where it came from a registry.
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

/// `host:5000/name` of `host:5000/name:tag@sha256:…`.
fn repository(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or(name);
    name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(repository, _)| repository)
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

impl Engine {
    pub async fn connect() -> Result<Self> {
        let connect = async {
            let docker = match Docker::connect_with_defaults() {
                Err(error) if std::env::var_os("DOCKER_HOST").is_none() => {
                    Docker::connect_with_podman_defaults().map_err(|_| error)
                }
                connected => connected,
            };
            let docker = tokio::time::timeout(Duration::from_secs(20), docker?.negotiate_version()).await??;
            let (version, info) = tokio::try_join!(docker.version(), docker.info())?;
            anyhow::Ok(Self {
                is_podman: version.components.iter().flatten().any(|component| component.name.contains("Podman")),
                is_rootless: info.security_options.iter().flatten().any(|option| option.contains("rootless")),
                version: version.version.unwrap_or_default(),
                docker: docker.with_timeout(Duration::from_secs(900)),
            })
        };
        connect.await.map_err(|error| {
            anyhow!(
                "no Docker engine answers: {error:#}\n\
                 hint: start Docker or Podman and check DOCKER_HOST and your access to its socket; CUDA 12.0 and later need neither"
            )
        })
    }

    async fn inspect(&self, name: &str) -> Result<Option<ImageInspect>> {
        match self.docker.inspect_image(name, None::<InspectImageOptions>).await {
            Err(bollard::errors::Error::DockerResponseServerError { status_code: 404, .. }) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    async fn pull(&self, name: &str, pull: Pull) -> Result<ImageInspect> {
        if pull == Pull::Never {
            bail!("the image {name} is not here, and `--pull never` was given\nhint: docker pull {name}");
        }
        let task = Task::start(&format!("pulling {name}"));
        // Without a tag, the engine would pull every tag.
        let whole = if repository(name) == name { format!("{name}:latest") } else { name.to_owned() };
        let options = CreateImageOptions { from_image: Some(whole), ..Default::default() };
        let mut events = std::pin::pin!(self.docker.create_image(Some(options), None, credentials(name)));
        let mut layers = HashMap::new();
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| {
                anyhow!("can't pull {name}: {error}\nhint: check its name, and `docker login` if it is private")
            })?;
            if let (Some("Downloading"), Some(detail)) = (event.status.as_deref(), event.progress_detail) {
                layers.insert(event.id, (detail.current.unwrap_or(0), detail.total.unwrap_or(0)));
                let (done, total) = layers.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
                task.detail(&format!("{} of {} MB", done / 1_000_000, total / 1_000_000));
            }
        }
        self.inspect(name).await?.with_context(|| format!("{name} is not here after pulling it"))
    }

    /// The image that matrix.lock pins for this name, or else the one that has the name now.
    pub async fn image(&self, name: &str, pull: Pull, lock: &Lock) -> Result<Image> {
        let pinned = lock.in_project(|pins| pins.images.get(name).cloned());
        let wanted = pinned.as_ref().map_or(name.to_owned(), |digest| format!("{}@{digest}", repository(name)));
        let found = match self.inspect(&wanted).await? {
            Some(found)
                if !lock.is_renewing()
                    || pull == Pull::Never
                    || found.repo_digests.iter().flatten().next().is_none() =>
            {
                found
            }
            _ => self.pull(&wanted, pull).await?,
        };
        let same_repository =
            |known: &&String| repository(known).ends_with(repository(name).trim_start_matches("docker.io/"));
        let own = found.repo_digests.iter().flatten().find(same_repository).and_then(|known| known.split_once('@'));
        // An image that was made here has no digest that another machine could ask for.
        let Some(digest) = pinned.or(own.map(|(_, digest)| digest.to_owned())).filter(|_| !name.contains('@')) else {
            return Ok(Image::new(name.to_owned(), found));
        };
        lock.pin(|pins| drop(pins.images.insert(name.to_owned(), digest.clone()))).await?;
        Ok(Image::new(format!("{name}@{digest}"), found))
    }

    /// The images that a recipe starts from, by the names that it gives them.
    pub async fn bases(
        &self,
        recipe: &Path,
        args: &IndexMap<String, String>,
        pull: Pull,
        lock: &Lock,
    ) -> Result<Vec<(String, Image)>> {
        let mut bases = Vec::new();
        for name in super::recipe::base_images(&fs_err::read_to_string(recipe)?, args) {
            let image = self.image(&name, pull, lock).await?;
            bases.push((name, image));
        }
        Ok(bases)
    }

    /// Builds a recipe, unless an image of the same recipe, arguments, files and base is here.
    pub async fn build(
        &self,
        recipe: &Path,
        args: &IndexMap<String, String>,
        pull: Pull,
        lock: &Lock,
    ) -> Result<Image> {
        let bases = self.bases(recipe, args, pull, lock).await?;
        let text = super::recipe::with_pinned_bases(&fs_err::read_to_string(recipe)?, args, &bases);
        let context = super::recipe::context(recipe, &text, MAX_CONTEXT_BYTES)?;
        let base_ids: Vec<&String> = bases.iter().map(|(_, image)| &image.id).collect();
        let tag = format!("{REPOSITORY}:{}", &files::digest(&(files::digest_of_bytes(&context), args, base_ids))[..16]);
        if let Some(found) = self.inspect(&tag).await? {
            return Ok(Image::new(tag, found));
        }
        let task = Task::start(&format!("building {} as {tag}", recipe.display()));
        let options = BuildImageOptions {
            dockerfile: super::recipe::NAME.into(),
            t: Some(tag.clone()),
            buildargs: Some(args.clone().into_iter().collect()),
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
            let event =
                event.map_err(|error| anyhow!("can't build {}: {error}\n{}", recipe.display(), last_lines()))?;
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
        let is_ours = |tag: &str| {
            repository(tag).trim_start_matches("localhost/").trim_start_matches("docker.io/library/") == REPOSITORY
        };
        Ok(tags.filter(|(tag, _)| is_ours(tag)).collect())
    }

    pub async fn remove_image(&self, tag: &str) -> Result<()> {
        Ok(self.docker.remove_image(tag, None::<RemoveImageOptions>, None).await.map(drop)?)
    }

    /// Whether the engine has what it needs to pass a GPU in. Only starting a container proves it.
    pub fn offers_gpus(&self) -> bool {
        let has_cdi = ["/etc/cdi/nvidia.yaml", "/var/run/cdi/nvidia.yaml"].iter().any(|file| Path::new(file).exists());
        if self.is_podman { has_cdi } else { which::which("nvidia-container-runtime-hook").is_ok() || has_cdi }
    }
}
