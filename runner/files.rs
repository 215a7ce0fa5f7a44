//! Where `matrix` keeps things, and writing files so that they are whole or absent.

use anyhow::{Context, Result};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Everything goes under this name, so that `matrix clean` can't meet a file of the user's.
const OWN: &str = "matrix-v1";

fn own_folder(variable: &str, default: &str) -> Result<PathBuf> {
    let chosen = std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = chosen.or_else(|| Some(dirs::cache_dir()?.join("cuda-matrix").join(default)));
    let folder = base.with_context(|| format!("there is no home folder\nhint: set {variable}"))?.join(OWN);
    fs_err::create_dir_all(&folder).with_context(|| format!("set {variable} to a folder that you can write to"))?;
    Ok(fs_err::canonicalize(folder)?)
}

pub fn toolkit_folder() -> Result<PathBuf> {
    own_folder("MATRIX_TOOLKIT_DIR", "toolkits")
}

pub fn cache_folder() -> Result<PathBuf> {
    own_folder("MATRIX_CACHE_DIR", "cache")
}

/// A file that takes its name only when `persist` is called.
pub fn draft(path: &Path) -> Result<tempfile::NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs_err::create_dir_all(folder)?;
    let draft = tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(0o666)).tempfile_in(folder);
    draft.with_context(|| format!("can't write {}", path.display()))
}

pub fn write_whole(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut draft = draft(path)?;
    draft.write_all(bytes.as_ref()).with_context(|| format!("can't write {}", path.display()))?;
    draft.persist(path)?;
    Ok(())
}

pub fn write_script(path: &Path, text: &str) -> Result<()> {
    write_whole(path, text)?;
    Ok(fs_err::set_permissions(path, std::fs::Permissions::from_mode(0o755))?)
}

/// Waits until no other process holds this lock. Dropping the file releases it.
pub async fn lock(path: PathBuf) -> Result<std::fs::File> {
    fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
    let file = fs_err::File::create(&path)?.into_file();
    // Polled, so that Ctrl-C is not held up.
    while let Err(error) = file.try_lock() {
        if let std::fs::TryLockError::Error(error) = error {
            return Err(error).with_context(|| format!("can't lock {}", path.display()));
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    Ok(file)
}

pub fn digest_of_file(path: &Path) -> std::io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(fs_err::File::open(path)?)?.finalize().to_hex()[..32].to_owned())
}

pub fn digest_of_bytes(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].to_owned()
}

/// A name for a value. Going through JSON keeps its parts apart.
pub fn digest(value: &impl serde::Serialize) -> String {
    digest_of_bytes(&serde_json::to_vec(value).expect("keys are plain data"))
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

pub fn free_bytes(folder: &Path) -> Result<u64> {
    let disk = nix::sys::statvfs::statvfs(folder)?;
    Ok(disk.blocks_available() * disk.fragment_size())
}

pub fn disk_use(folder: &Path) -> u64 {
    use {itertools::Itertools, std::os::unix::fs::MetadataExt};
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.unique_by(MetadataExt::ino).map(|file| file.blocks() * 512).sum()
}
