//! `matrix init`.

mod pipelines;
mod starter;

use super::ExitStatus;
use crate::config::yaml;
use crate::progress;
use anyhow::{Result, bail};
use include_dir::{Dir, DirEntry, include_dir};
use pipelines::Ci;
use std::io::Write;
use std::path::{Path, PathBuf};

static STOCK: [(&str, Dir); 3] = [
    ("cases", include_dir!("$CARGO_MANIFEST_DIR/cases")),
    ("kernels", include_dir!("$CARGO_MANIFEST_DIR/kernels")),
    ("docker", include_dir!("$CARGO_MANIFEST_DIR/docker")),
];
const STOCK_MATRIX: &str = include_str!("../../../matrix.yaml");

#[derive(Debug, clap::Args)]
pub struct InitArgs {
    /// Write the stock cases and their matrix.yaml
    #[arg(long)]
    stock: bool,
    /// Write a nightly pipeline and a pull-request job too
    #[arg(long, value_enum)]
    ci: Option<Ci>,
    /// The git repository from which the pipelines install matrix [default: the one that this binary was built from]
    #[arg(long, value_name = "URL", requires = "ci", value_parser = pipelines::plain_url)]
    git_url: Option<String>,
}

fn stock_files(folder: &Path, dir: &'static Dir, files: &mut Vec<(PathBuf, Vec<u8>)>) {
    for entry in dir.entries() {
        match entry {
            DirEntry::Dir(inner) => stock_files(folder, inner, files),
            DirEntry::File(file) => files.push((folder.join(file.path()), file.contents().to_vec())),
        }
    }
}

fn is_on_disk((path, content): &(PathBuf, Vec<u8>)) -> bool {
    std::fs::read(path).is_ok_and(|present| present == *content)
}

pub fn init(args: InitArgs) -> Result<ExitStatus> {
    let mut files = Vec::new();
    let existing = yaml::file_in(Path::new("."), "matrix")?;
    if args.stock {
        files.push(("matrix.yaml".into(), STOCK_MATRIX.into()));
        STOCK.iter().for_each(|(name, dir)| stock_files(Path::new(name), dir, &mut files));
    } else if existing.is_none() {
        let starter = starter::matrix_yaml(&std::env::current_dir()?)?;
        files.push(("matrix.yaml".into(), starter.text.into()));
        if !starter.unused.is_empty() {
            let names = crate::text::some_of(&starter.unused, 10);
            progress::say(&format!("no case uses {names}; a case with `commands:` can run any build"));
        }
    } else if args.ci.is_none() {
        bail!("matrix.yaml already exists, so nothing was written");
    }
    // These may be replaced, because they are what this command writes without `--git-url`.
    let mut unedited = Vec::new();
    if let Some(ci) = args.ci {
        let config = match &existing {
            Some(file) => yaml::read_text(file)?,
            None => String::from_utf8(files[0].1.clone())?,
        };
        let config = yaml::parse("matrix.yaml", &config)?;
        files.extend(pipelines::files(ci, &config, args.git_url.as_deref()));
        unedited.extend(pipelines::files(ci, &config, None).into_iter().filter(is_on_disk).map(|(path, _)| path));
    }
    files.retain(|file| !is_on_disk(file));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok() && !unedited.contains(path))
    {
        bail!(
            "{} already exists, so nothing was written\nhint: move it away to write it again, or run this in an empty folder",
            path.display()
        );
    }
    for (path, content) in &files {
        if unedited.contains(path) {
            fs_err::remove_file(path)?;
        }
        fs_err::create_dir_all(path.parent().unwrap_or(path))?;
        fs_err::OpenOptions::new().write(true).create_new(true).open(path)?.write_all(content)?;
    }
    let names: Vec<_> = files.iter().map(|(path, _)| path.display().to_string()).collect();
    let written = if matches!(names.len(), 1..=3) { names.join(", ") } else { format!("{} files", names.len()) };
    progress::say(&format!("wrote {written}; next: matrix run"));
    if args.ci.is_some() {
        if pipelines::known_source(args.git_url.as_deref()).is_none() {
            progress::say(
                "the pipelines install matrix from git: repeat this command with --git-url and the https address of the repository that you cloned, or set the CI variable MATRIX_GIT_URL",
            );
        }
        progress::say("commit the pipelines together with matrix.yaml and the matrix.lock that a run writes");
        progress::say("the nightly pipeline needs your own GPU runner, and fails unless a case runs a test there");
    }
    Ok(ExitStatus::AsExpected)
}
