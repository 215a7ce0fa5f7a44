//! Reads the batches of lookups that `preload/batch.rs` sends from inside GCC.

use super::inputs::Snapshot;
use super::observe::{Access, Event};
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

/// A `faccessat` call with this value in place of a directory's descriptor carries a batch. Its other arguments are the
/// batch's address, its length and its position.
pub const MARKER: i32 = -0x4d59;
pub const MAX_BYTES: usize = 128 << 10;
pub const FIRST: u64 = 0;
pub const LAST: u64 = 2;
const STATUS_BYTES: usize = 144;
const _: () = assert!(size_of::<libc::stat>() <= STATUS_BYTES);

/// Returns None if the batch is damaged.
pub fn parse(mut bytes: &[u8]) -> Option<Vec<Event>> {
    let mut events = Vec::new();
    while let Some((kind, rest)) = bytes.split_first() {
        let (status, rest) = rest.split_at_checked(STATUS_BYTES)?;
        let path = CStr::from_bytes_until_nul(rest).ok()?.to_bytes();
        bytes = &rest[path.len() + 1..];
        // SAFETY: the slice is long enough, and any bytes are a valid `stat`.
        let status = unsafe { status.as_ptr().cast::<libc::stat>().read_unaligned() };
        let (access, found) = match kind {
            0 => (Access::Stat, Snapshot::ABSENT),
            1 => (Access::LinkStat, Snapshot::from_status(&status, Access::LinkStat)),
            2 => (Access::Read, Snapshot::from_status(&status, Access::Read)),
            _ => return None,
        };
        events.push(Event::PastInput(OsStr::from_bytes(path).into(), access, found));
    }
    Some(events)
}

#[cfg(test)]
mod tests {
    use super::super::{Env, observe, preload};
    use super::*;
    use itertools::Itertools;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    /// The batched lookups of a command, and whether the observer gave up on it.
    fn observe_script(script: &str, folder: &Path) -> (Vec<(PathBuf, Access, Snapshot)>, bool) {
        let env = preload::with_library(&Env::new(), &preload::FOR_COMPILERS.install(folder).unwrap());
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(folder).envs(env);
        let (mut lookups, mut gave_up) = (Vec::new(), false);
        let status = observe::run(&mut command, &mut |event| match event {
            Event::PastInput(path, access, found) => lookups.push((path, access, found)),
            Event::Unknown(_) => gave_up = true,
            _ => {}
        });
        assert!(status.unwrap().success());
        (lookups, gave_up)
    }

    #[test]
    fn every_header_is_reported_with_its_state_even_if_that_takes_several_batches() {
        let folder = tempfile::tempdir().unwrap();
        let (first, second) = (folder.path().join("first"), folder.path().join("second"));
        [&first, &second].into_iter().for_each(|path| fs_err::create_dir(path).unwrap());
        let names = (0..2 * MAX_BYTES / STATUS_BYTES).map(|number| format!("{number}.h")).collect_vec();
        names.iter().for_each(|name| fs_err::write(second.join(name), "").unwrap());
        fs_err::write(folder.path().join("a.c"), names.iter().map(|name| format!("#include <{name}>\n")).join(""))
            .unwrap();
        let (lookups, gave_up) = observe_script("gcc -E -I$PWD/first -I$PWD/second a.c -o a.i", folder.path());
        assert!(!gave_up);
        for name in names {
            let (missing, found) = (first.join(&name), second.join(&name));
            assert!(lookups.contains(&(missing, Access::Stat, Snapshot::ABSENT)), "{name}");
            assert!(lookups.contains(&(found.clone(), Access::Read, Snapshot::take(&found, Access::Read))), "{name}");
        }
    }

    #[test]
    fn a_compiler_that_ends_without_its_last_batch_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let program = "#include <fcntl.h>\n#include <unistd.h>\nint main() { open(\"/bin/sh\", O_NOCTTY); _exit(0); }";
        fs_err::write(folder.path().join("a.c"), program).unwrap();
        assert!(!observe_script("gcc a.c -o cc1", folder.path()).1);
        assert!(observe_script("./cc1", folder.path()).1);
    }
}
