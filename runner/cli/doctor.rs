//! `matrix doctor`.

use super::{ExitStatus, print};
use crate::cuda::releases;
use crate::files;
use crate::gpu::device::{self, Devices};
use crate::toolkit::conda;
use crate::toolkit::container::Engine;
use anyhow::Result;
use indicatif::DecimalBytes;
use itertools::Itertools;
use std::path::Path;

/// Roughly the space that three toolkits with cuBLAS take.
const RECOMMENDED_FREE_BYTES: u64 = 10_000_000_000;

fn print_check(subject: &str, state: &str, fix: Option<&str>) {
    let (state, mark) = (crate::text::for_display(state), if fix.is_some() { "lacks" } else { "ok" });
    print(&format!(
        "{mark:6}{subject:11}{state}{}",
        fix.map(|fix| format!("\n{:17}fix: {fix}", "")).unwrap_or_default()
    ));
}

pub async fn doctor() -> Result<ExitStatus> {
    let devices = device::find().await.0;
    check_gpus(&devices);
    check_engine().await;
    check_toolkits()?;
    check_disk("toolkits", &files::toolkit_folder()?, "MATRIX_TOOLKIT_DIR")?;
    check_disk("cache", &files::cache_folder()?, "MATRIX_CACHE_DIR")?;
    Ok(if matches!(devices, Devices::Broken(_)) { ExitStatus::Untrusted } else { ExitStatus::AsExpected })
}

fn check_gpus(devices: &Devices) {
    match devices {
        Devices::Found { gpus, .. } => {
            let newer = releases::RELEASES.iter().filter(|release| release.version > gpus[0].cuda);
            let newest = newer.filter_map(|release| Some((release.driver?, release.version))).next_back();
            let fix = newest.map(|(driver, version)| {
                format!("PTX from newer toolkits is `unsupported` here; driver {driver} runs the PTX of CUDA {version}")
            });
            print_check("driver", &format!("{}, for CUDA up to {}", gpus[0].driver, gpus[0].cuda), fix.as_deref());
            gpus.iter().for_each(|gpu| print_check("GPU", &format!("{} (sm_{})", gpu.name, gpu.capability.0), None));
        }
        Devices::None(why) => print_check(
            "GPU",
            &format!("{why}, so cells are built and not run"),
            Some("install the driver, or use `matrix build --bundle` here and `matrix run --bundle` on a GPU host"),
        ),
        Devices::Broken(why) => {
            print_check("driver", why, Some("see what nvidia-smi says; after a driver update, reboot"))
        }
    }
}

async fn check_engine() {
    match Engine::connect().await {
        Ok(engine) => {
            let name = if engine.is_podman { "Podman" } else { "Docker" };
            print_check(
                "containers",
                &format!("{name} {}{}", engine.version, if engine.is_rootless { ", rootless" } else { "" }),
                None,
            );
            let fix = engine.gpu_setup_hint();
            let state = fix.map_or(
                "it is set up to give containers a GPU",
                |_| "it can't give containers a GPU, so their cells run on the host",
            );
            print_check("", state, fix);
            for (tag, size) in engine.own_images().await.unwrap_or_default() {
                print_check("image", &format!("{tag} ({})", DecimalBytes(size)), None);
            }
        }
        Err(error) => {
            let text = format!("{error:#}");
            let (state, fix) = text.split_once("\nhint: ").unwrap_or((&text, ""));
            print_check("containers", state, Some(fix));
        }
    }
}

fn check_toolkits() -> Result<()> {
    let toolkits = files::toolkit_folder()?;
    let main_package = |packages: crate::toolkit::lock::Packages| {
        let mut parts = packages.keys().filter_map(|file| conda::parse_package_path(file));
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
    print_check(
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
        print_check("", &format!("a local install, for `path: {}`", root.display()), None);
    }
    Ok(())
}

fn check_disk(name: &str, folder: &Path, variable: &str) -> Result<()> {
    let free = files::free_bytes(folder)?;
    let fix =
        (free < RECOMMENDED_FREE_BYTES).then(|| format!("run `matrix clean`, or set {variable} to a larger disk"));
    let state = format!(
        "{name}: {} in {}, with {} free",
        DecimalBytes(files::disk_use(folder)),
        folder.display(),
        DecimalBytes(free)
    );
    print_check("disk", &state, fix.as_deref());
    Ok(())
}
