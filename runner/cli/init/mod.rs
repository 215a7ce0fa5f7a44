//! `matrix init`.

mod starter;

use super::Status;
use crate::progress;
use anyhow::{Result, bail};
use include_dir::{Dir, DirEntry, include_dir};
use std::io::Write;
use std::path::{Path, PathBuf};

static STOCK: [(&str, Dir); 3] = [
    ("cases", include_dir!("$CARGO_MANIFEST_DIR/cases")),
    ("kernels", include_dir!("$CARGO_MANIFEST_DIR/kernels")),
    ("docker", include_dir!("$CARGO_MANIFEST_DIR/docker")),
];
const STOCK_MATRIX: &str = include_str!("../../../matrix.yaml");

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Ci {
    Github,
    Gitlab,
}

#[derive(Debug, clap::Args)]
pub struct InitArgs {
    /// Write the stock cases and their matrix.yaml
    #[arg(long)]
    stock: bool,
    /// Write a nightly pipeline too
    #[arg(long, value_enum)]
    ci: Option<Ci>,
}

fn stock_files(folder: &Path, dir: &'static Dir, files: &mut Vec<(PathBuf, Vec<u8>)>) {
    for entry in dir.entries() {
        match entry {
            DirEntry::Dir(inner) => stock_files(folder, inner, files),
            DirEntry::File(file) => files.push((folder.join(file.path()), file.contents().to_vec())),
        }
    }
}

pub fn init(args: InitArgs) -> Result<Status> {
    let mut files = Vec::new();
    let has_config = crate::config::yaml::file_in(Path::new("."), "matrix")?.is_some();
    if args.stock {
        files.push(("matrix.yaml".into(), STOCK_MATRIX.into()));
        STOCK.iter().for_each(|(name, dir)| stock_files(Path::new(name), dir, &mut files));
    } else if !has_config {
        let starter = starter::matrix_yaml(&std::env::current_dir()?)?;
        files.push(("matrix.yaml".into(), starter.text.into()));
        if !starter.unused.is_empty() {
            let names = crate::text::some_of(&starter.unused, 10);
            progress::say(&format!("no case uses {names}; a case with `commands:` can run any build"));
        }
    } else if args.ci.is_none() {
        bail!("matrix.yaml is here already, and nothing was written");
    }
    let pinned = |pipeline: &str| pipeline.replace("@VERSION@", env!("CARGO_PKG_VERSION")).into_bytes();
    files.extend(args.ci.map(|ci| match ci {
        Ci::Github => (".github/workflows/cuda-matrix.yml".into(), pinned(include_str!("github.yml"))),
        Ci::Gitlab => (".gitlab-ci.yml".into(), pinned(include_str!("gitlab.yml"))),
    }));
    files.retain(|(path, content)| !std::fs::read(path).is_ok_and(|present| present == *content));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        bail!(
            "{} is here already, and nothing was written\nhint: run this in an empty folder, and copy what you want",
            path.display()
        );
    }
    for (path, content) in &files {
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        fs_err::OpenOptions::new().write(true).create_new(true).open(path)?.write_all(content)?;
    }
    let names: Vec<_> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    let written = if matches!(names.len(), 1 | 2) { names.join(" and ") } else { format!("{} files", names.len()) };
    progress::say(&format!("wrote {written}; next: matrix run"));
    Ok(Status::AsExpected)
}
