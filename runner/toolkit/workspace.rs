//! A run's scratch folder, and clearing up after runs that were killed.

use super::process_tracking;
use super::sandbox::{self, Sandbox};
use super::{Command, host, listed_by_ldd};
use crate::files;
use crate::settings::WORKSPACE_VARIABLE;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use tokio::sync::OnceCell;

/// Names the machine that a workspace belongs to.
const HOST_FILE: &str = "host";
/// Locks may not reach across a network file system, so another machine's workspace is left alone for this long.
const OTHER_HOST_GRACE: std::time::Duration = std::time::Duration::from_secs(7 * 24 * 3600);

/// One run's scratch folder. Dropping it kills the run's remaining processes and removes the folder.
pub struct Workspace {
    root: PathBuf,
    temporary: PathBuf,
    next: AtomicUsize,
    has_namespaces: OnceCell<bool>,
    launcher: OnceCell<Vec<String>>,
    /// While this lock is held, other runs know that the workspace is in use.
    _lock: std::fs::File,
}

impl Workspace {
    pub async fn open() -> Result<Self> {
        let parent = files::cache_folder()?.join("work");
        // Without this lock, another run could remove the new workspace as abandoned before its own lock file exists.
        let _parent_lock = files::lock(parent.with_extension("lock")).await?;
        fs_err::create_dir_all(&parent)?;
        for other in fs_err::read_dir(&parent)?.flatten().map(|entry| entry.path()) {
            if !is_in_use(&other) {
                remove_workspace(&other);
            }
        }
        let root = tempfile::Builder::new().prefix("").tempdir_in(&parent)?.keep();
        let lock = files::lock(root.join("lock")).await?;
        fs_err::write(root.join(HOST_FILE), host_name())?;
        let mut temporary = root.join("tmp");
        fs_err::create_dir(&temporary)?;
        if fs_err::os::unix::fs::symlink(&temporary, short_temporary_path(&root)).is_ok() {
            temporary = short_temporary_path(&root);
        }
        Ok(Self {
            root,
            temporary,
            next: AtomicUsize::new(0),
            has_namespaces: OnceCell::new(),
            launcher: OnceCell::new(),
            _lock: lock,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A path that nothing has used yet.
    pub fn new_path(&self) -> PathBuf {
        self.root.join(self.next.fetch_add(1, Ordering::Relaxed).to_string())
    }

    /// A new, empty folder.
    pub fn folder(&self) -> Result<PathBuf> {
        let folder = self.new_path();
        fs_err::create_dir(&folder)?;
        Ok(folder)
    }

    /// A folder that has these libraries under the loader's names, and no others.
    pub fn library_folder(&self, libraries: &super::Libraries) -> Result<PathBuf> {
        Self::link_libraries(self.root.join(format!("lib-{}", files::digest(libraries))), libraries)
    }

    /// Like `library_folder`, at a path that is the same in every run, because cache keys include a build's
    /// `LD_LIBRARY_PATH`.
    pub fn stable_library_folder(&self, libraries: &super::Libraries) -> Result<PathBuf> {
        Self::link_libraries(files::cache_folder()?.join("links").join(files::digest(libraries)), libraries)
    }

    fn link_libraries(folder: PathBuf, libraries: &super::Libraries) -> Result<PathBuf> {
        fs_err::create_dir_all(&folder)?;
        for (name, file) in libraries {
            match fs_err::os::unix::fs::symlink(file, folder.join(name)) {
                Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
                _ => {}
            }
        }
        Ok(folder)
    }

    /// The environment that every command starts from.
    pub fn env(&self) -> Vec<(String, String)> {
        let scratch = files::path_string(&self.temporary);
        let path = super::host::SYSTEM_PATH;
        [
            ("PATH", path),
            ("HOME", &scratch),
            ("TMPDIR", &scratch),
            ("LC_ALL", "C"),
            (WORKSPACE_VARIABLE, &files::path_string(&self.root)),
        ]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into()
    }

    /// Whether cells can have mount namespaces here.
    pub async fn has_namespaces(&self) -> bool {
        let try_one = async || {
            anyhow::ensure!(
                crate::settings::non_empty_variable("MATRIX_NO_NAMESPACES").is_none(),
                "MATRIX_NO_NAMESPACES is set"
            );
            let sandbox = Sandbox { cell: Some(self.root.clone()), working: "/".into(), ..Sandbox::default() };
            let argv =
                [files::this_program()?, sandbox::COMMAND.into(), serde_json::to_string(&sandbox)?, "true".into()];
            let output = host::run(&Command::new(argv, &self.root).with_env(self.env())).await?;
            anyhow::ensure!(output.succeeded(), "{}", output.stderr.trim());
            Ok(())
        };
        let check = async || try_one().await.inspect_err(|why| tracing::debug!("no mount namespaces: {why:#}")).is_ok();
        *self.has_namespaces.get_or_init(check).await
    }

    /// The command line that starts a copy of this program with copies of its libraries, which works in any image.
    pub async fn portable_launcher(&self) -> Result<Vec<String>> {
        let copy = async || {
            let (folder, program) = (self.folder()?, files::this_program()?);
            let listing = host::run(&Command::new(["ldd", &program], &self.root).with_env(self.env())).await?.stdout;
            let loader = listing.split_whitespace().find(|word| word.starts_with('/') && word.contains("/ld-linux"));
            let mut parts = listed_by_ldd(&listing);
            parts.retain(|name, _| !name.contains('/'));
            parts.insert("ld.so".into(), loader.context("ldd names no loader for this program")?.into());
            parts.insert("matrix".into(), program.into());
            let [loader, program] = ["ld.so", "matrix"].map(|name| files::path_string(&folder.join(name)));
            let launcher = vec![loader, "--library-path".into(), files::path_string(&folder), program];
            let copy_part =
                move |(name, path): (String, PathBuf)| files::link_or_copy(&path.canonicalize()?, &folder.join(name));
            files::blocking(move || parts.into_iter().try_for_each(copy_part)).await?;
            Ok(launcher)
        };
        self.launcher.get_or_try_init(copy).await.cloned()
    }

    /// Whether a run other than this one is under way.
    pub fn has_other_runs(&self) -> bool {
        let all = self.root.parent().and_then(|parent| parent.read_dir().ok()).into_iter().flatten().flatten();
        all.map(|entry| entry.path()).any(|other| other != self.root && is_in_use(&other))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        remove_workspace(&self.root);
    }
}

/// TMPDIR must be short: with a long one, link-time optimisation fails in nvlink 11.8 and 12.0.
fn short_temporary_path(root: &Path) -> PathBuf {
    format!("/tmp/matrix-{}", root.file_name().unwrap_or_default().display()).into()
}

fn is_in_use(root: &Path) -> bool {
    let host_file = root.join(HOST_FILE);
    let is_recent = |file: std::fs::Metadata| {
        file.modified().is_ok_and(|time| time.elapsed().unwrap_or_default() < OTHER_HOST_GRACE)
    };
    if host_file.metadata().is_ok_and(is_recent) && files::read_lossy(&host_file) != host_name() {
        return true;
    }
    // NFS locks only a file that is open for writing.
    std::fs::OpenOptions::new().write(true).open(root.join("lock")).is_ok_and(|lock| lock.try_lock().is_err())
}

fn host_name() -> String {
    files::read_lossy(Path::new("/proc/sys/kernel/hostname"))
}

fn remove_workspace(root: &Path) {
    process_tracking::kill_marked(root);
    if short_temporary_path(root).read_link().is_ok_and(|target| target.starts_with(root)) {
        fs_err::remove_file(short_temporary_path(root)).ok();
    }
    files::discard(root);
}
