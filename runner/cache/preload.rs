//! The libraries that observed programs are started with. Their sources in `preload/` say what they are for.

use super::Env;
use crate::files;
use anyhow::Result;
use std::path::{Path, PathBuf};

pub const VARIABLE: &str = "LD_PRELOAD";

/// A shared library that is embedded in this program.
pub struct PreloadLibrary {
    file_name: &'static str,
    content: &'static [u8],
}

pub const FOR_COMPILERS: PreloadLibrary =
    PreloadLibrary { file_name: "realpath.so", content: include_bytes!(concat!(env!("OUT_DIR"), "/realpath.so")) };
pub const FOR_CMAKE: PreloadLibrary =
    PreloadLibrary { file_name: "lookups.so", content: include_bytes!(concat!(env!("OUT_DIR"), "/lookups.so")) };

impl PreloadLibrary {
    /// Writes the library to a folder of this run, and returns its path.
    pub fn install(&self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join(self.file_name);
        if !path.exists() {
            files::write_atomically(&path, self.content)?;
        }
        Ok(path)
    }
}

/// Sets `LD_PRELOAD` to the library, unless the build has set that variable itself. A path with a space is not used,
/// because the loader would split it.
pub fn with_library(env: &Env, library: &Path) -> Env {
    let (mut env, library) = (env.clone(), files::path_string(library));
    if !library.contains(' ') {
        env.entry(VARIABLE.into()).or_insert(library);
    }
    env
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;
    use std::process::Command;

    const PROGRAM: &str = r#"
        #include <dirent.h>
        #include <errno.h>
        #include <fcntl.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/stat.h>
        #include <unistd.h>
        static int opened(int file) { return file < 0 ? -errno : close(file); }
        int main(int count, char **paths) {
            for (int i = 1; i < count; i++) {
                char buffer[4096], *real = realpath(paths[i], i % 2 ? buffer : NULL);
                printf("%s: %s %d\n", paths[i], real ? real : "", real ? 0 : errno);
                printf("%d ", opened(open(paths[i], O_RDONLY | O_NOCTTY)));
                printf("%d ", opened(openat(AT_FDCWD, paths[i], O_RDONLY | O_DIRECTORY)));
                printf("%d ", readlink(paths[i], buffer, sizeof buffer) < 0 ? -errno : buffer[0]);
                printf("%d ", access(paths[i], X_OK) ? -errno : 0);
                DIR *folder = opendir(paths[i]);
                printf("%d ", folder ? (readdir(folder) != NULL) + closedir(folder) : -errno);
                struct stat file;
                printf("%d ", stat(paths[i], &file) ? -errno : (int)file.st_mode);
                printf("%d\n", lstat(paths[i], &file) ? -errno : (int)file.st_mode);
            }
        }"#;

    #[test]
    fn they_answer_as_the_c_library_does() {
        let folder = tempfile::tempdir().unwrap();
        fs_err::write(folder.path().join("a.c"), PROGRAM).unwrap();
        let script = "cc -O2 -D_FORTIFY_SOURCE=2 a.c -o cc1 && mkdir -p d/d && touch file d/file && ln -s d/d link && \
                      ln -s ../file d/link && ln -s loop loop && ln -s / root && ln -s absent dangling";
        assert!(Command::new("sh").args(["-c", script]).current_dir(&folder).status().unwrap().success());
        let parts = ["d", "file", "link", "loop", "root", "absent", "dangling", "..", ".", ""];
        let paths = itertools::repeat_n(parts, 3).multi_cartesian_product();
        let paths = paths.map(|parts| format!("{}/{}", folder.path().display(), parts.join("/"))).collect_vec();
        let answers = |env: Env| {
            let output = Command::new(folder.path().join("cc1")).args(&paths).args(&paths).envs(env).output().unwrap();
            assert!(output.status.success() && output.stderr.is_empty());
            String::from_utf8(output.stdout).unwrap()
        };
        for library in [FOR_COMPILERS, FOR_CMAKE] {
            assert_eq!(
                answers(with_library(&Env::new(), &library.install(folder.path()).unwrap())),
                answers(Env::new())
            );
        }
    }
}
