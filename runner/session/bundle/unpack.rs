//! Opening a bundle. All of it is checked before any of it runs.

use super::{FORMAT, MANIFEST, Manifest, Node, Packed, TOP, WINDOW_LOG};
use crate::build::Action;
use crate::diagnose::Catalogue;
use crate::files;
use crate::report::Results;
use crate::toolkit::Workspace;
use anyhow::{Context, Result, bail, ensure};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

const MAX_MANIFEST_BYTES: u64 = 2 << 30;
const DAMAGED: &str = "it is damaged, cut short or no bundle";

pub struct Unpacked {
    pub results: Results,
    pub catalogue: Catalogue,
    pub cells: Vec<Packed>,
}

fn inside(top: &Path, path: &Path) -> Result<PathBuf> {
    ensure!(
        path.components().all(|part| matches!(part, Component::Normal(_))),
        "the path {} leads out of it",
        path.display()
    );
    Ok(top.join(path))
}

/// Removes an earlier bundle, and refuses any other file.
pub fn remove(path: &Path) -> Result<()> {
    let mut start = [0; MANIFEST.len()];
    let is_ours =
        zstd::Decoder::new(fs_err::File::open(path)?)?.read_exact(&mut start).is_ok() && start == MANIFEST.as_bytes();
    ensure!(
        is_ours || fs_err::metadata(path)?.len() == 0,
        "{} is here already and is no bundle\nhint: choose another name",
        path.display()
    );
    Ok(fs_err::remove_file(path)?)
}

pub fn unpack(path: &Path, workspace: &Workspace) -> Result<Unpacked> {
    let file = fs_err::File::open(path)?;
    open(file, workspace).with_context(|| format!("can't use the bundle {}", path.display()))
}

fn read_manifest(text: &[u8]) -> Result<Manifest> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice::<Versioned>(text).context(DAMAGED)?.format {
        FORMAT => serde_json::from_slice(text).context(DAMAGED),
        1 => {
            let mut manifest = serde_json::from_slice::<serde_json::Map<_, _>>(text).context(DAMAGED)?.into();
            super::migrate::from_1(&mut manifest);
            serde_json::from_slice(&serde_json::to_vec(&manifest)?).context(DAMAGED)
        }
        newer => {
            bail!("it has format {newer}, and this matrix reads up to {FORMAT}\nhint: upgrade matrix on this machine")
        }
    }
}

fn open(file: fs_err::File, workspace: &Workspace) -> Result<Unpacked> {
    let (store, top) = (workspace.folder()?, workspace.folder()?);
    let mut decoder = zstd::Decoder::new(file)?;
    decoder.window_log_max(WINDOW_LOG)?;
    let mut archive = tar::Archive::new(decoder);
    let mut entries = archive.entries()?;
    let first = entries.next().context(DAMAGED)?.context(DAMAGED)?;
    ensure!(first.path()? == Path::new(MANIFEST), DAMAGED);
    let mut text = Vec::new();
    first.take(MAX_MANIFEST_BYTES).read_to_end(&mut text).context(DAMAGED)?;
    let Manifest { results, diagnoses, mut cells, tree, .. } = read_manifest(&text)?;

    let stored =
        |digest: &str| digest.chars().all(|c| c.is_ascii_hexdigit()).then(|| store.join(digest)).context(DAMAGED);
    for entry in entries {
        let mut entry = entry.context(DAMAGED)?;
        let digest = files::text(&entry.path()?);
        std::io::copy(&mut entry, &mut fs_err::File::create(stored(&digest)?)?).context(DAMAGED)?;
        ensure!(files::digest_of_file(&stored(&digest)?)? == digest, DAMAGED);
    }
    // The checksum, which covers the manifest too, is at the very end.
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink()).context(DAMAGED)?;

    for (path, node) in &tree {
        let is_link = |above: &Path| matches!(tree.get(above), Some(Node::Link(_)));
        ensure!(!path.ancestors().skip(1).any(is_link), "the path {} leads through a link", path.display());
        let target = inside(&top, path)?;
        fs_err::create_dir_all(target.parent().unwrap_or(&top))?;
        match node {
            Node::Folder => fs_err::create_dir_all(&target)?,
            Node::Link(to) => fs_err::os::unix::fs::symlink(to, &target)?,
            Node::File { digest, executable, modified, relocatable } => {
                let source = stored(digest)?;
                if *relocatable {
                    fs_err::write(&target, fs_err::read_to_string(&source)?.replace(TOP, &files::text(&top)))?;
                } else {
                    fs_err::copy(&source, &target).context(DAMAGED)?;
                }
                fs_err::set_permissions(&target, PermissionsExt::from_mode(if *executable { 0o755 } else { 0o644 }))?;
                std::fs::File::open(&target)?.set_modified(*modified)?;
            }
        }
    }
    fs_err::remove_dir_all(store)?;
    for runnable in cells.iter_mut().filter_map(|cell| cell.runnable.as_mut()) {
        let ctest = if let Action::CTest { ctest, .. } = &mut runnable.action { Some(ctest) } else { None };
        let paths =
            [&mut runnable.folder, &mut runnable.sources].into_iter().chain(ctest).chain(&mut runnable.library_folders);
        for path in paths.chain(runnable.libraries.values_mut()) {
            *path = inside(&top, path)?;
        }
        ensure!(runnable.libraries.keys().all(|name| !name.contains('/')), "a library's name leads out of it");
    }
    let (text, profile) = diagnoses.unwrap_or_default();
    Ok(Unpacked { results, catalogue: crate::config::catalogue_of(&text, profile.as_deref())?, cells })
}
