//! Toolkits from NVIDIA's redistributable archives, which `redistrib_X.Y.Z.json` lists.

use super::conda::{http_client, with_hosts_only};
use super::{Provisioner, Toolkit, ToolkitRequirements, unpacked};
use crate::cuda::Version;
use crate::plan::Library;
use crate::{files, settings};
use anyhow::{Context, Result, bail, ensure};
use reqwest_middleware::ClientWithMiddleware;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::path::Path;
use url::Url;

const PUBLIC_URL: &str = "https://developer.download.nvidia.com/compute/cuda/redist/";
const PLATFORM: &str = "linux-x86_64";
/// The highest update number, the Z of X.Y.Z, that any release has had.
const LAST_UPDATE: u32 = 5;
const NVCC: &str = "cuda_nvcc";
/// The components that make up the compiler. Each release has only some of them.
const COMPILER_COMPONENTS: [&str; 7] =
    [NVCC, "cuda_cudart", "cuda_cccl", "cuda_thrust", "cuda_crt", "libnvvm", "cuda_culibos"];

/// By component: the path on the server, and the SHA-256.
type Archives = BTreeMap<String, (String, String)>;

struct RedistServer {
    url: Url,
    client: ClientWithMiddleware,
}

impl RedistServer {
    fn connect() -> Result<Self> {
        let address = settings::non_empty_variable("MATRIX_REDIST_MIRROR").unwrap_or(PUBLIC_URL.into());
        let url =
            Url::parse(&format!("{}/", address.trim_end_matches('/'))).context("MATRIX_REDIST_MIRROR is not a URL")?;
        Ok(Self { client: http_client(&url)?.build(), url })
    }

    async fn get(&self, path: &str) -> Result<reqwest::Response> {
        self.client.get(self.url.join(&format!("./{path}"))?).send().await.map_err(with_hosts_only)
    }

    /// The archives of the release's last update.
    async fn archives(&self, version: Version) -> Result<Archives> {
        for update in (0..=LAST_UPDATE).rev() {
            let name = format!("redistrib_{version}.{update}.json");
            let response = self.get(&name).await?;
            if response.status() == reqwest::StatusCode::NOT_FOUND {
                continue;
            }
            let text = response.error_for_status().map_err(with_hosts_only)?.bytes().await.map_err(with_hosts_only)?;
            let listing: BTreeMap<String, serde_json::Value> =
                serde_json::from_slice(&text).with_context(|| format!("{name} is not a list of archives"))?;
            let describe = |(component, entry): (String, serde_json::Value)| {
                let field = |name: &str| Some(entry[PLATFORM][name].as_str()?.to_owned());
                Some((component, field("relative_path").zip(field("sha256"))?))
            };
            return Ok(listing.into_iter().filter_map(describe).collect());
        }
        bail!("NVIDIA's archives have no CUDA {version}")
    }

    async fn download(&self, path: &str, hash: &str, folder: &Path) -> Result<std::fs::File> {
        let mut response = self.get(path).await?.error_for_status().map_err(with_hosts_only)?;
        let (mut file, mut hasher) = (tempfile::tempfile_in(folder)?, Sha256::new());
        while let Some(chunk) = response.chunk().await.map_err(with_hosts_only)? {
            hasher.update(&chunk);
            file.write_all(&chunk)?;
        }
        ensure!(hex::encode(hasher.finalize()) == hash.to_lowercase(), "its SHA-256 does not match the pinned one");
        file.rewind()?;
        Ok(file)
    }
}

/// Each archive has one top folder. Its content is merged into `root`, over that of earlier archives.
fn unpack(archive: std::fs::File, root: &Path) -> Result<()> {
    let staging = tempfile::tempdir_in(root)?;
    tar::Archive::new(liblzma::read::XzDecoder::new(archive)).unpack(&staging)?;
    let entries: Vec<_> = walkdir::WalkDir::new(&staging).min_depth(2).into_iter().collect::<Result<_, _>>()?;
    for entry in entries {
        let target = root.join(entry.relative_path().iter().skip(1).collect::<std::path::PathBuf>());
        if entry.file_type().is_dir() {
            ensure!(
                !target.is_symlink(),
                "{} is a link in one archive and a folder in another",
                entry.file_name().display()
            );
            fs_err::create_dir_all(target)?;
        } else {
            fs_err::rename(entry.path(), target)?;
        }
    }
    Ok(())
}

impl Provisioner {
    /// Returns the archives that the cases need. All of the release's archives are pinned, so that a library that is
    /// added later comes from the same update.
    pub(super) async fn pin_archives(&self, version: Version, needs: &ToolkitRequirements) -> Result<Archives> {
        let mut archives = match self.lock.find(|pins| pins.archives.get(&version.to_string()).cloned()) {
            Some(pinned) => pinned,
            None => RedistServer::connect()?.archives(version).await?,
        };
        ensure!(archives.contains_key(NVCC), "NVIDIA's archives of CUDA {version} have no nvcc for {PLATFORM}");
        self.lock.pin(|pins| drop(pins.archives.insert(version.to_string(), archives.clone()))).await?;
        let libraries = Library::components(&needs.packages);
        archives.retain(|name, _| {
            COMPILER_COMPONENTS.contains(&name.as_str()) || libraries.iter().any(|(_, wanted)| wanted == name)
        });
        Ok(archives)
    }

    pub(super) async fn use_archives(
        &self,
        toolkit: &mut Toolkit,
        version: Version,
        needs: &ToolkitRequirements,
    ) -> Result<String> {
        let archives = self.pin_archives(version, needs).await?;
        let fill = async |folder: &Path| {
            let server = RedistServer::connect()?;
            for (path, hash) in archives.values() {
                let file =
                    server.download(path, hash, folder).await.with_context(|| format!("can't download {path}"))?;
                let root = folder.to_owned();
                files::blocking(move || unpack(file, &root)).await.with_context(|| format!("can't unpack {path}"))?;
            }
            // nvcc looks for its libraries here.
            if !folder.join("lib64").exists() {
                fs_err::os::unix::fs::symlink("lib", folder.join("lib64"))?;
            }
            Ok(())
        };
        let root = unpacked::install(&format!("CUDA {version} ({} archives)", archives.len()), &archives, fill).await?;
        toolkit.contents = archives.into_values().map(|(path, _)| path).collect();
        self.use_unpacked(toolkit, &root).await
    }
}
