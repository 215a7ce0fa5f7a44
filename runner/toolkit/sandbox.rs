//! Keeping a cell's commands out of the user's files and the toolkits.
//!
//! Where the machine allows it, a command runs in a mount namespace. There the cell's directory has the same path for
//! every cell, which lets cells share cached steps and lets a bundle keep its paths. Elsewhere Landlock protects what
//! it can. A verdict depends on neither.

use anyhow::{Context, Result};
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{getgid, getuid};
use serde::{Deserialize, Serialize};
use std::ffi::CString;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

pub const COMMAND: &str = "internal-sandbox";
/// Where the cell's directory is mounted.
pub const CELL_ROOT: &str = "/usr/local/matrix/cell";
/// Where the machine's whole file system is mounted read-only.
pub const HOST_ROOT: &str = "/usr/local/matrix/host";
pub const STANDARD_CUDA_HOME: &str = "/usr/local/cuda";
/// This folder is replaced by a private copy, so that the mount points above can be created without root.
const USR_LOCAL: &str = "/usr/local";

/// The restrictions for one command. They are passed as JSON to the process that applies them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    pub read_only: Vec<PathBuf>,
    /// Folders that stay writable even if they are inside a `read_only` folder.
    pub writable: Vec<PathBuf>,
    /// The directory to mount at `CELL_ROOT`. Without one, there is no namespace.
    pub cell: Option<PathBuf>,
    /// Makes /usr/local/cuda a link to the cell's `CUDA_HOME`.
    pub replaces_cuda_home: bool,
    /// The command's working folder.
    pub working: PathBuf,
}

/// Replaces this process with the command.
pub fn main(sandbox: &str, argv: &[String]) -> Result<i32> {
    let sandbox: Sandbox = serde_json::from_str(sandbox)?;
    match &sandbox.cell {
        Some(cell) => enter_namespace(&sandbox, cell).context("can't set up the cell's mount namespace")?,
        None => restrict_with_landlock(&sandbox).context("can't set up Landlock")?,
    }
    let error = std::process::Command::new(&argv[0]).args(&argv[1..]).current_dir(&sandbox.working).exec();
    eprintln!("{}: {error}", argv[0]);
    // A shell uses the same statuses.
    const NOT_FOUND: i32 = 127;
    const NOT_EXECUTABLE: i32 = 126;
    Ok(if error.kind() == std::io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE })
}

fn bind(source: &Path, target: &Path) -> Result<()> {
    let bound = mount(Some(source), target, None::<&str>, MsFlags::MS_BIND | MsFlags::MS_REC, None::<&str>);
    bound.with_context(|| format!("can't mount {}", target.display()))
}

/// Makes the mount at this path, and all mounts below it, read-only. This system call needs Linux 5.12.
fn make_read_only(path: &Path) -> Result<()> {
    let attributes = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let name = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: both pointers outlive the call, and the size is that of the structure.
    let status = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            name.as_ptr(),
            libc::AT_RECURSIVE,
            &attributes,
            size_of_val(&attributes),
        )
    };
    nix::errno::Errno::result(status).map(drop).with_context(|| format!("can't make {} read-only", path.display()))
}

/// An open folder. Its `path` still leads to the original after something is mounted over the folder.
struct FolderHandle(fs_err::File);

impl FolderHandle {
    fn open(folder: &Path) -> Result<Self> {
        Ok(Self(fs_err::File::open(folder)?))
    }

    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

fn enter_namespace(sandbox: &Sandbox, cell: &Path) -> Result<()> {
    if unshare(CloneFlags::CLONE_NEWNS).is_err() {
        let (user, group) = (getuid(), getgid());
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)?;
        fs_err::write("/proc/self/setgroups", "deny")?;
        fs_err::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs_err::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    // A slave mount still receives the machine's new mounts, such as those of an automounter.
    mount(None::<&str>, "/", None::<&str>, MsFlags::MS_SLAVE | MsFlags::MS_REC, None::<&str>)?;

    let cell = FolderHandle::open(cell)?;
    let is_covered = |path: &&PathBuf| sandbox.read_only.iter().any(|folder| path.starts_with(folder));
    let writable = sandbox.writable.iter().filter(is_covered).map(|path| Ok((FolderHandle::open(path)?, path)));
    let writable: Vec<(FolderHandle, &PathBuf)> = writable.collect::<Result<_>>()?;
    for folder in sandbox.read_only.iter().filter(|folder| folder.is_dir()) {
        bind(folder, folder)?;
        make_read_only(folder)?;
    }
    for (original, path) in writable {
        bind(&original.path(), path)?;
    }

    shadow_usr_local(sandbox.replaces_cuda_home)?;
    for folder in [CELL_ROOT, HOST_ROOT] {
        fs_err::create_dir_all(folder)?;
    }
    bind(Path::new("/"), Path::new(HOST_ROOT))?;
    make_read_only(Path::new(HOST_ROOT))?;
    bind(&cell.path(), Path::new(CELL_ROOT))?;
    if sandbox.replaces_cuda_home {
        fs_err::os::unix::fs::symlink(Path::new(CELL_ROOT).join("cuda"), STANDARD_CUDA_HOME)?;
    }
    Ok(())
}

/// Mounts a tmpfs over /usr/local, and puts back what was there.
fn shadow_usr_local(leaves_out_cuda: bool) -> Result<()> {
    let original = FolderHandle::open(Path::new(USR_LOCAL))?;
    let entries: Vec<_> = fs_err::read_dir(USR_LOCAL)?.map(|entry| Ok(entry?.file_name())).collect::<Result<_>>()?;
    mount(Some("tmpfs"), USR_LOCAL, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
    for name in entries.iter().filter(|name| *name != "matrix" && !(leaves_out_cuda && *name == "cuda")) {
        let (source, target) = (original.path().join(name), Path::new(USR_LOCAL).join(name));
        if let Ok(destination) = source.read_link() {
            fs_err::os::unix::fs::symlink(destination, target)?;
            continue;
        }
        if source.is_dir() {
            fs_err::create_dir(&target)?
        } else {
            fs_err::write(&target, "")?
        }
        bind(&source, &target)?;
    }
    Ok(())
}

/// Lists everything except the protected folders, because Landlock's rules can only allow access.
fn list_unprotected(protected: &[&PathBuf], folder: &Path, allowed: &mut Vec<PathBuf>) {
    let entries = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    for path in entries.filter(|path| !path.is_symlink() && !protected.contains(&path)) {
        if protected.iter().any(|inner| inner.starts_with(&path)) {
            list_unprotected(protected, &path, allowed);
        } else {
            allowed.push(path);
        }
    }
}

fn restrict_with_landlock(sandbox: &Sandbox) -> Result<()> {
    // Landlock would forbid new files directly in a protected folder's ancestors. That would break a shared folder such
    // as /tmp, so folders below a shared one are not protected.
    let is_shared =
        |folder: &Path| folder.metadata().is_ok_and(|found| found.permissions().mode() & libc::S_IWOTH != 0);
    let protected: Vec<&PathBuf> =
        sandbox.read_only.iter().filter(|folder| !folder.ancestors().any(is_shared)).collect();
    let mut allowed = sandbox.writable.clone();
    list_unprotected(&protected, Path::new("/"), &mut allowed);
    // Before ABI version 2, Landlock refuses every move between folders.
    let writes = AccessFs::from_write(ABI::V2);
    let required = landlock::Compatible::set_compatibility(Ruleset::default(), landlock::CompatLevel::HardRequirement);
    let Ok(ruleset) = required.handle_access(writes) else { return Ok(()) };
    let ruleset = landlock::Compatible::set_compatibility(ruleset, landlock::CompatLevel::BestEffort);
    let ruleset = ruleset.handle_access(AccessFs::Truncate)?.create()?;
    ruleset.add_rules(path_beneath_rules(allowed, writes | AccessFs::Truncate))?.restrict_self()?;
    Ok(())
}
