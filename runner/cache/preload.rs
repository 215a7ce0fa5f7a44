//! The library that observed compilers are started with. `preload/realpath.rs` says what it is for.

use super::Env;
use crate::files;
use anyhow::Result;
use std::path::{Path, PathBuf};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/realpath.so"));
const VARIABLE: &str = "LD_PRELOAD";

/// Puts the library in a folder of this run, and returns its path.
pub fn install(folder: &Path) -> Result<PathBuf> {
    let path = folder.join("realpath.so");
    if !path.exists() {
        files::write_whole(&path, LIBRARY)?;
    }
    Ok(path)
}

/// The loader splits the variable at spaces, and a build's own libraries are left alone.
pub fn with_library(env: &Env, library: &Path) -> Env {
    let (mut env, library) = (env.clone(), files::text(library));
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
        #include <errno.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(int count, char **paths) {
            for (int i = 1; i < count; i++) {
                char buffer[4096], *real = realpath(paths[i], i % 2 ? buffer : NULL);
                printf("%s: %s %d\n", paths[i], real ? real : "", real ? 0 : errno);
            }
        }"#;

    #[test]
    fn it_answers_as_the_c_library_does() {
        let folder = tempfile::tempdir().unwrap();
        fs_err::write(folder.path().join("a.c"), PROGRAM).unwrap();
        let script = "cc -O2 -D_FORTIFY_SOURCE=2 a.c && mkdir -p d/d && touch file d/file && ln -s d/d link && \
                      ln -s ../file d/link && ln -s loop loop && ln -s / root";
        assert!(Command::new("sh").args(["-c", script]).current_dir(&folder).status().unwrap().success());
        let parts = ["d", "file", "link", "loop", "root", "absent", "..", ".", ""];
        let paths = itertools::repeat_n(parts, 3).multi_cartesian_product();
        let paths = paths.map(|parts| format!("{}/{}", folder.path().display(), parts.join("/"))).collect_vec();
        let answers = |env: Env| {
            let output = Command::new(folder.path().join("a.out")).args(&paths).envs(env).output().unwrap();
            assert!(output.status.success() && output.stderr.is_empty());
            String::from_utf8(output.stdout).unwrap()
        };
        assert_eq!(answers(with_library(&Env::new(), &install(folder.path()).unwrap())), answers(Env::new()));
    }
}
