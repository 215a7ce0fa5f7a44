//! `matrix clean`.

use super::{ExitStatus, machine_error};
use crate::toolkit::Workspace;
use crate::toolkit::container::Engine;
use crate::{cache, files, gpu, progress};
use anyhow::{Context, Result};
use indicatif::DecimalBytes;
use std::path::Path;

/// With no option, everything is removed.
#[derive(Debug, clap::Args)]
pub struct CleanArgs {
    /// Remove the installed toolkits and their downloaded packages
    #[arg(long)]
    toolkits: bool,
    /// Remove the step cache and the driver's JIT cache
    #[arg(long)]
    cache: bool,
    /// Remove the images that matrix built from Dockerfiles
    #[arg(long)]
    images: bool,
}

pub async fn clean(args: CleanArgs) -> Result<ExitStatus> {
    let everything = !(args.toolkits || args.cache || args.images);
    let workspace = Workspace::open().await?;
    if workspace.has_other_runs() {
        return Err(machine_error(anyhow::anyhow!("another run is using the cache\nhint: wait for it to end")));
    }
    let remove = |folder: &Path| -> Result<()> {
        let size = files::disk_use(folder);
        if folder.exists() {
            // A partly removed toolkit must not look installed, so the whole folder is moved away first.
            let bin =
                tempfile::Builder::new().prefix("matrix-removing").tempdir_in(folder.parent().unwrap_or(folder))?;
            fs_err::rename(folder, bin.path().join("old"))?;
            bin.close()?;
        }
        progress::say(&format!("freed {} in {}", DecimalBytes(size), folder.display()));
        Ok(())
    };
    if everything || args.cache {
        remove(&files::cache_folder()?.join("links"))?;
        remove(&gpu::jit_cache_folder()?)?;
        remove(&cache::folder()?)?;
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
                .map_err(machine_error)?;
            progress::say(&format!("removed the image {tag} ({})", DecimalBytes(size)));
        }
    }
    Ok(ExitStatus::AsExpected)
}
