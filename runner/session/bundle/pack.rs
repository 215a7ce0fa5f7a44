//! Writing a bundle.

use super::{FORMAT, MANIFEST, Manifest, Node, Packed, TOP, WINDOW_LOG};
use crate::binary;
use crate::build::{Action, Runnable, tree};
use crate::config::{Case, Kind, is_source};
use crate::files;
use crate::record::Journal;
use crate::report::Results;
use crate::session::Heading;
use crate::toolkit::{Command, Provisioner, conda, host, listed_by_ldd};
use anyhow::Result;
use indexmap::IndexMap;
use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

enum Content {
    File(PathBuf),
    Bytes(Vec<u8>),
}

#[derive(Default)]
struct Load {
    cells: Vec<Packed>,
    tree: BTreeMap<PathBuf, Node>,
    /// By digest.
    contents: IndexMap<String, Content>,
    /// Where each library and each case's folder went.
    placed: HashMap<PathBuf, PathBuf>,
}

#[derive(Default)]
pub struct Packer(Mutex<Load>);

impl Load {
    fn add_file(&mut self, place: PathBuf, path: &Path, changed: Option<Vec<u8>>, relocatable: bool) -> Result<()> {
        let file = fs_err::metadata(path)?;
        let digest = changed
            .as_deref()
            .map_or_else(|| files::digest_of_file(path), |bytes| Ok(files::digest_of_bytes(bytes)))?;
        self.contents.entry(digest.clone()).or_insert(changed.map_or(Content::File(path.to_owned()), Content::Bytes));
        self.tree.insert(
            place,
            Node::File {
                digest,
                executable: file.permissions().mode() & 0o100 != 0,
                modified: file.modified()?,
                relocatable,
            },
        );
        Ok(())
    }

    /// Hidden files stay behind: they are where credentials are kept. libtool's programs are the exception.
    fn add_tree(
        &mut self,
        place: &Path,
        folder: &Path,
        wanted: &dyn Fn(&Path) -> bool,
        moves: &[(&Path, &Path)],
    ) -> Result<()> {
        self.tree.insert(place.to_owned(), Node::Folder);
        for entry in tree::entries(folder, |inside| {
            wanted(inside)
                && !inside.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".") && name != ".libs")
        }) {
            let entry = entry?;
            let (path, target) = (entry.path(), place.join(entry.path().strip_prefix(folder)?));
            let stays_inside =
                |link: &PathBuf| link.is_relative() && path.canonicalize().is_ok_and(|real| real.starts_with(folder));
            if let Some(link) = path.read_link().ok().filter(stays_inside) {
                self.tree.insert(target, Node::Link(link));
            } else if entry.path_is_symlink() && path.is_dir() {
                let real = fs_err::canonicalize(path)?;
                anyhow::ensure!(
                    !folder.starts_with(&real) && target.iter().count() < 64,
                    "the link {} makes a loop",
                    path.display()
                );
                self.add_tree(&target, &real, &|_| true, moves)?;
            } else if path.is_dir() {
                self.tree.insert(target, Node::Folder);
            } else if !moves.is_empty() && path.extension().is_some_and(|ending| ending == "cmake" || ending == "tcl") {
                // CTest's files name the build tree and the sources by their whole paths.
                let relocate = |text: String, (from, to): &(&Path, &Path)| {
                    text.replace(&files::text(from), &format!("{TOP}/{}", to.display()))
                };
                let text = moves.iter().fold(String::from_utf8_lossy(&fs_err::read(path)?).into_owned(), relocate);
                self.add_file(target, path, Some(text.into_bytes()), true)?;
            } else if path.is_file() {
                self.add_file(target, path, None, false)?;
            }
        }
        Ok(())
    }

    fn add_library(&mut self, path: &Path) -> Result<PathBuf> {
        let real = fs_err::canonicalize(path)?;
        if let Some(place) = self.placed.get(&real) {
            return Ok(place.clone());
        }
        let place = PathBuf::from(format!("libraries/{}", self.placed.len()));
        self.add_file(place.clone(), &real, binary::without_debug_info(&binary::map(&real)?), false)?;
        self.placed.insert(real, place.clone());
        Ok(place)
    }

    /// The files that a case may read as it runs: those in its folder, and those beside it that it names.
    fn add_sources(&mut self, case: &Case, reads_above: bool) -> Result<PathBuf> {
        let top = Path::new("sources").join(files::digest(&case.name));
        let place = top.join(case.folder.file_name().unwrap_or("case".as_ref()));
        if self.tree.contains_key(&place) {
            return Ok(place);
        }
        let sources = if let Kind::Program { sources } = &case.kind { &sources[..] } else { &[] };
        let texts = sources.iter().map(|source| files::read_lossy(&case.folder.join(source)));
        let text: String =
            texts.chain(case.run.args.iter().chain(case.run.env.values()).map(|arg| format!("\"{arg}\""))).collect();
        let is_named = |inside: &Path| {
            let name = inside.iter().next().unwrap_or_default().to_string_lossy();
            ["\"", "/", "="]
                .iter()
                .any(|before| ["\"", "/"].iter().any(|after| text.contains(&format!("{before}{name}{after}"))))
        };
        if let Some(parent) = case.folder.parent().filter(|_| reads_above) {
            self.add_tree(&top, parent, &is_named, &[])?;
        }
        let is_data = |inside: &Path| match case.kind {
            Kind::Program { .. } => is_named(inside) || (case.owns_folder && !is_source(inside)),
            Kind::CMake { .. } => true,
            Kind::Kernel { .. } | Kind::Commands { .. } => false,
        };
        self.add_tree(&place, &case.folder, &is_data, &[])?;
        Ok(place)
    }
}

/// conda-forge's ctest and the libraries that it loads, as paths inside its prefix.
async fn portable_ctest(provisioner: &Provisioner) -> Result<(PathBuf, Vec<PathBuf>)> {
    let prefix = provisioner.conda.provide(&conda::Request::tools(&conda::CMAKE_TOOLS)).await?.path;
    let listing = host::run(&Command::new(["ldd", "bin/ctest"], &prefix).with_env(provisioner.workspace.env())).await?;
    let libraries = listed_by_ldd(&listing.stdout).into_iter().filter(|(_, path)| path.starts_with(&prefix));
    // It refuses to start without this one of its modules.
    let marker = files::matching(&prefix, "share/cmake-*/Modules/CMake.cmake")?.into_iter();
    let marker = marker.filter_map(|path| Some(path.strip_prefix(&prefix).ok()?.to_owned()));
    let parts =
        libraries.map(|(name, _)| Path::new("lib").join(name)).chain(marker).chain(["bin/ctest".into()]).collect();
    Ok((prefix, parts))
}

impl Packer {
    pub fn add_finished(&self, heading: &Heading, journal: &Journal) {
        self.0.lock().unwrap().cells.push(Packed {
            heading: heading.clone(),
            journal: journal.clone(),
            runnable: None,
        });
    }

    /// The cell's files must stay where they are until `write`.
    pub async fn add(
        &self,
        heading: &Heading,
        journal: &Journal,
        mut runnable: Runnable,
        case: &Case,
        provisioner: &Provisioner,
    ) -> Result<()> {
        let ctest_place = Path::new("cmake/bin/ctest");
        let needs_ctest =
            matches!(runnable.action, Action::CTest { .. }) && !self.0.lock().unwrap().tree.contains_key(ctest_place);
        let ctest = if needs_ctest { Some(portable_ctest(provisioner).await?) } else { None };

        let mut load = self.0.lock().unwrap();
        for (prefix, part) in ctest.iter().flat_map(|(prefix, parts)| parts.iter().map(move |part| (prefix, part))) {
            let path = prefix.join(part);
            let stripped =
                binary::is_elf(&path).then(|| binary::without_debug_info(&binary::map(&path).ok()?)).flatten();
            load.add_file(Path::new("cmake").join(part), &path, stripped, false)?;
        }
        let (toolkit, case_index, index) = (heading.order.1, heading.order.0, heading.order.2);
        let place = PathBuf::from(format!("cells/{toolkit}/{case_index}-{index}"));
        let sources = load.add_sources(case, runnable.runs_in_place)?;
        let built = runnable.folder.clone();
        match &mut runnable.action {
            Action::Program { file } | Action::Kernel { file, .. } => {
                load.add_tree(&place, &built, &|inside| inside == Path::new(file), &[])?
            }
            Action::Script(_) => load.add_tree(&place, &built, &|_| true, &[])?,
            Action::CTest { ctest, .. } => {
                *ctest = ctest_place.to_owned();
                let is_needed = |inside: &Path| {
                    !inside.ends_with("CMakeFiles")
                        && inside.extension().is_none_or(|ending| ending != "a" && ending != "ninja")
                };
                load.add_tree(&place, &built, &is_needed, &[(&built, &place), (&case.folder, &sources)])?;
            }
        }
        for path in runnable.libraries.values_mut() {
            *path = load.add_library(path)?;
        }
        for folder in &mut runnable.library_folders {
            *folder = place.join(folder.strip_prefix(&built)?);
        }
        runnable.env.retain(|(_, value)| !value.contains('/'));
        let runnable = Some(Runnable { folder: place, sources, ..runnable });
        load.cells.push(Packed { heading: heading.clone(), journal: journal.clone(), runnable });
        Ok(())
    }

    pub fn write(self, path: &Path, results: Results, diagnoses: Option<(String, Option<String>)>) -> Result<()> {
        let Load { cells, tree, contents, .. } = self.0.into_inner().unwrap();
        let manifest = Manifest { format: FORMAT, results, diagnoses, cells, tree };
        files::Draft::new(path, |sink| archive(&manifest, contents, sink))?.publish()
    }
}

fn archive(manifest: &Manifest, mut contents: IndexMap<String, Content>, sink: impl std::io::Write) -> Result<()> {
    let mut encoder = zstd::Encoder::new(sink, 9)?;
    encoder.long_distance_matching(true)?;
    encoder.window_log(WINDOW_LOG)?;
    encoder.include_checksum(true)?;
    let mut archive = tar::Builder::new(encoder);
    let mut append = |name: &str, bytes: &[u8]| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, bytes)
    };
    append(MANIFEST, &serde_json::to_vec(manifest)?)?;
    // In the tree's order, which puts a toolkit's programs side by side.
    for node in manifest.tree.values() {
        let Node::File { digest, .. } = node else { continue };
        match contents.swap_remove(digest) {
            Some(Content::File(file)) => append(digest, &binary::map(&file)?)?,
            Some(Content::Bytes(bytes)) => append(digest, &bytes)?,
            None => {}
        }
    }
    archive.into_inner()?.finish()?;
    Ok(())
}
