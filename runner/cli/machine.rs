//! Looking after the machine and the pins: `doctor`, `clean` and `lock`.

use super::selection::{Chosen, Selection};
use super::{Status, print, untrusted};
use crate::config::Source;
use crate::cuda::releases;
use crate::gpu::device::{self, Devices};
use crate::session::Outfitter;
use crate::toolkit::container::Engine;
use crate::toolkit::lock::Lock;
use crate::toolkit::{Workspace, conda};
use crate::{build, files, plan, progress};
use anyhow::{Context, Result, bail};
use indicatif::DecimalBytes;
use itertools::Itertools;
use std::path::Path;

/// About what three toolkits with cuBLAS take.
const COMFORTABLE_FREE_BYTES: u64 = 10_000_000_000;

fn finding(subject: &str, state: &str, fix: Option<&str>) {
    let (state, mark) = (crate::text::for_display(state), if fix.is_some() { "lacks" } else { "ok" });
    print(&format!(
        "{mark:6}{subject:11}{state}{}",
        fix.map(|fix| format!("\n{:17}fix: {fix}", "")).unwrap_or_default()
    ));
}

pub async fn doctor() -> Result<Status> {
    let devices = device::find().await.0;
    match &devices {
        Devices::Found { gpus, .. } => {
            let newest = releases::RELEASES.last().filter(|newest| newest.version > gpus[0].cuda);
            let fix = newest.map(|newest| {
                format!(
                    "PTX from newer toolkits is `unsupported` here; driver {} runs that of {}",
                    newest.driver, newest.version
                )
            });
            finding("driver", &format!("{}, for CUDA up to {}", gpus[0].driver, gpus[0].cuda), fix.as_deref());
            gpus.iter().for_each(|gpu| finding("GPU", &format!("{} (sm_{})", gpu.name, gpu.capability.0), None));
        }
        Devices::None(why) => finding(
            "GPU",
            &format!("{why}, so cells are built and not run"),
            Some("install the driver, or use `matrix build --bundle` here and `matrix run --bundle` on a GPU host"),
        ),
        Devices::Broken(why) => finding("driver", why, Some("see what nvidia-smi says; after a driver update, reboot")),
    }
    match Engine::connect().await {
        Ok(engine) => {
            let name = if engine.is_podman { "Podman" } else { "Docker" };
            finding(
                "containers",
                &format!("{name} {}{}", engine.version, if engine.is_rootless { ", rootless" } else { "" }),
                None,
            );
            let (state, fix) = match (engine.offers_gpus(), engine.is_podman) {
                (true, _) => ("it is set up to pass a GPU in", None),
                (false, true) => (
                    "it can't pass a GPU in, so its cells run on the host",
                    Some("nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"),
                ),
                (false, false) => (
                    "it can't pass a GPU in, so its cells run on the host",
                    Some("install the NVIDIA Container Toolkit"),
                ),
            };
            finding("", state, fix);
            for (tag, size) in engine.own_images().await.unwrap_or_default() {
                finding("image", &format!("{tag} ({})", DecimalBytes(size)), None);
            }
        }
        Err(error) => {
            let text = format!("{error:#}");
            let (state, fix) = text.split_once("\nhint: ").unwrap_or((&text, ""));
            finding("containers", state, Some(fix));
        }
    }
    let toolkits = files::toolkit_folder()?;
    let main_package = |packages: crate::toolkit::lock::Packages| {
        let mut parts = packages.keys().filter_map(|file| conda::parts(file));
        parts
            .find(|(name, ..)| ["cuda-nvcc", "cudatoolkit"].contains(name))
            .map(|(name, version, _)| format!("{name} {version}"))
    };
    let installed = conda::installed(&toolkits)
        .into_iter()
        .filter_map(|(_, packages)| main_package(packages))
        .sorted()
        .dedup()
        .join(", ");
    finding(
        "toolkits",
        if installed.is_empty() { "none from conda-forge yet; a run fetches what it needs" } else { &installed },
        None,
    );
    let local = glob::glob("/usr/local/cuda*/bin/nvcc")?
        .flatten()
        .chain(which::which("nvcc"))
        .filter_map(|nvcc| nvcc.canonicalize().ok())
        .unique();
    for root in local.filter_map(|nvcc| Some(nvcc.parent()?.parent()?.to_owned())) {
        finding("", &format!("a local install, for `path: {}`", root.display()), None);
    }
    for (name, folder, variable) in
        [("toolkits", &toolkits, "MATRIX_TOOLKIT_DIR"), ("cache", &files::cache_folder()?, "MATRIX_CACHE_DIR")]
    {
        let free = files::free_bytes(folder)?;
        let fix =
            (free < COMFORTABLE_FREE_BYTES).then(|| format!("run `matrix clean`, or set {variable} to a larger disk"));
        let state = format!(
            "{name}: {} in {}, with {} free",
            DecimalBytes(files::disk_use(folder)),
            folder.display(),
            DecimalBytes(free)
        );
        finding("disk", &state, fix.as_deref());
    }
    Ok(if matches!(devices, Devices::Broken(_)) { Status::Untrusted } else { Status::AsExpected })
}

/// With none of the three, all of them.
#[derive(Debug, clap::Args)]
pub struct CleanArgs {
    /// The conda toolkits and their downloads
    #[arg(long)]
    toolkits: bool,
    /// The step cache
    #[arg(long)]
    cache: bool,
    /// The images that matrix built from recipes
    #[arg(long)]
    images: bool,
}

pub async fn clean(args: CleanArgs) -> Result<Status> {
    let everything = !(args.toolkits || args.cache || args.images);
    let workspace = Workspace::open().await?;
    if workspace.has_company() {
        return Err(untrusted(anyhow::anyhow!("another run is using the cache\nhint: wait for it to end")));
    }
    let remove = |folder: &Path| -> Result<()> {
        let size = files::disk_use(folder);
        if folder.exists() {
            // A toolkit that is half gone must not look finished, so the whole folder is moved first.
            let bin =
                tempfile::Builder::new().prefix("matrix-removing").tempdir_in(folder.parent().unwrap_or(folder))?;
            fs_err::rename(folder, bin.path().join("old"))?;
            bin.close()?;
        }
        progress::say(&format!("freed {} in {}", DecimalBytes(size), folder.display()));
        Ok(())
    };
    if everything || args.cache {
        remove(&build::cache::folder()?)?;
    }
    if everything || args.toolkits {
        remove(&files::toolkit_folder()?)?;
    }
    if (everything || args.images)
        && let Ok(engine) = Engine::connect().await
    {
        for (tag, size) in engine.own_images().await? {
            engine
                .remove_image(&tag)
                .await
                .with_context(|| format!("can't remove the image {tag}"))
                .map_err(untrusted)?;
            progress::say(&format!("removed the image {tag} ({})", DecimalBytes(size)));
        }
    }
    Ok(Status::AsExpected)
}

pub async fn lock(selection: Selection) -> Result<Status> {
    let config = selection.load()?;
    let Some(file) = config.lock_file() else {
        bail!("there is no matrix.yaml here or above, so there is nothing to pin")
    };
    let Chosen { config, provisioner, plan, .. } = selection.choose_with(config, Lock::renew(file.clone())?).await?;
    let outfitter = Outfitter::new(&config, &provisioner);
    for (spec, cells) in plan::by_toolkit(plan.cells) {
        match provisioner.pin(&spec, &outfitter.needs(&spec, &cells, false)).await {
            Err(error) if spec.optional => {
                progress::say(&format!("the optional toolkit {} keeps its pin: {error:#}", spec.name))
            }
            pinned => pinned.with_context(|| format!("toolkit {}", spec.name)).map_err(untrusted)?,
        }
        if !matches!(spec.source, Source::Conda(_)) {
            continue;
        }
        let compilers = config.compilers.iter().map(|compiler| conda::Request::compiler(*compiler));
        let is_cmake = |cell: &plan::Cell| matches!(cell.case.kind, crate::config::Kind::CMake { .. });
        for request in compilers.chain(cells.iter().any(is_cmake).then(|| conda::Request::tools(&conda::CMAKE_TOOLS))) {
            provisioner.conda.resolve(&request).await.map_err(untrusted)?;
        }
    }
    provisioner.lock.save()?;
    progress::say(&format!("wrote {}", file.display()));
    Ok(Status::AsExpected)
}
