//! What a compilation read, and what it looked for without finding it.

use crate::files;
use crate::toolkit::{Command, Toolkit};
use anyhow::{Result, ensure};
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, SystemTime};

/// Paths are as the compiler was given them, so relative ones hold in another checkout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The files that can change, with their digests.
    pub files: BTreeMap<String, String>,
    /// Every name that was or may have been asked for, and the folders in which a new file could answer to one.
    names: BTreeSet<String>,
    folders: BTreeSet<String>,
    /// The files that those make up now.
    present: BTreeSet<String>,
}

/// What one run of the preprocessor showed.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub manifest: Manifest,
    pub mentions_arch_list: bool,
    /// It depends on something that can't be followed, or a file changed meanwhile.
    pub is_opaque: bool,
}

#[derive(Clone, Default)]
struct Mentions {
    asked_for: Vec<String>,
    arch_list: bool,
    opaque: bool,
}

type Stamp = (u64, u64, u64, i64, i64);

/// What is known of files, for the length of a run.
#[derive(Default)]
pub struct Headers {
    digests: Mutex<HashMap<Stamp, String>>,
    /// By digest, or for a toolkit's own files by toolkit and path.
    mentions: Mutex<HashMap<String, Mentions>>,
}

/// Whether the toolkit's identity already stands for this file.
fn is_fixed(toolkit: &Toolkit, path: &Path) -> bool {
    static INSTALLED: LazyLock<Option<PathBuf>> = LazyLock::new(|| files::toolkit_folder().ok());
    !toolkit.shares(path) || INSTALLED.as_ref().is_some_and(|folder| path.starts_with(folder))
}

impl Manifest {
    pub fn absorb(&mut self, other: &Self) {
        self.files.extend(other.files.clone());
        self.names.extend(other.names.iter().cloned());
        self.folders.extend(other.folders.iter().cloned());
    }

    /// Notes which files exist now, once everything is absorbed.
    pub fn seal(&mut self, folder: &Path) {
        self.present = self.find_present(folder);
    }

    fn find_present(&self, base: &Path) -> BTreeSet<String> {
        let mut present = BTreeSet::new();
        for folder in &self.folders {
            let real = base.join(folder);
            // One listing saves asking for hundreds of names that can't be there.
            let entries = real.read_dir().into_iter().flatten().flatten();
            let entries: HashSet<String> =
                entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
            let may_exist =
                |name: &str| name.starts_with(['.', '/']) || entries.contains(name.split('/').next().unwrap_or(name));
            // The compiler takes a precompiled header in place of the header.
            let names = self.names.iter().chain(entries.iter().filter(|entry| entry.ends_with(".gch")));
            present.extend(
                names
                    .filter(|name| may_exist(name) && real.join(name).is_file())
                    .map(|name| format!("{folder}/{name}")),
            );
        }
        present
    }
}

impl Headers {
    /// A file's digest, and when it last changed. An editor can keep a file's size and time, but not its change time.
    pub fn digest(&self, path: &Path) -> Option<(String, SystemTime)> {
        let file = path.metadata().ok()?;
        let changed = SystemTime::UNIX_EPOCH + Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
        let stamp = (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        if let Some(digest) = self.digests.lock().unwrap().get(&stamp) {
            return Some((digest.clone(), changed));
        }
        let digest = files::digest_of_file(path).ok()?;
        // Within one tick of the file system's clock, a second change would leave the same stamp.
        if changed.elapsed().is_ok_and(|age| age > Duration::from_millis(20)) {
            self.digests.lock().unwrap().insert(stamp, digest.clone());
        }
        Some((digest, changed))
    }

    pub fn still_holds(&self, manifest: &Manifest, folder: &Path) -> bool {
        let unchanged =
            |(path, digest): (&String, &String)| self.digest(&folder.join(path)).is_some_and(|now| now.0 == *digest);
        manifest.files.iter().all(unchanged) && manifest.find_present(folder) == manifest.present
    }

    /// Reads the line markers of preprocessed text. `argv` made it, starting at `started`.
    pub async fn read(
        &self,
        toolkit: &Toolkit,
        folder: &Path,
        argv: &[String],
        text: &[u8],
        started: SystemTime,
    ) -> Result<Reading> {
        let mut reading = Reading::default();
        let mut paths = BTreeSet::new();
        // Flag 1 marks entering a file. Other markers may come from `#line`, which can name anything.
        let markers =
            text.split(|byte| *byte == b'\n').filter(|line| line.starts_with(b"# 1 \"") || line.starts_with(b"# 0 \""));
        for (index, line) in markers.enumerate() {
            let line = String::from_utf8_lossy(&line[5..]);
            let Some((path, flags)) = line.rsplit_once('"') else { continue };
            if (index == 0 || flags.starts_with(" 1")) && !path.starts_with('<') {
                reading.is_opaque |= path.contains('\\');
                paths.insert(path.to_owned());
            }
        }
        let mut keys = BTreeMap::new();
        for path in &paths {
            let real = folder.join(path);
            if is_fixed(toolkit, &real) {
                keys.insert(path, format!("{}{path}", toolkit.identity));
            } else if let Some((digest, _)) = self.digest(&real).filter(|(_, changed)| *changed < started) {
                reading.manifest.files.insert(path.clone(), digest.clone());
                keys.insert(path, digest);
            } else {
                reading.is_opaque = true;
            }
        }
        self.scan(toolkit, folder, &keys).await?;

        let parent = |path: &String| path.rsplit_once('/').map_or(".", |(parent, _)| parent).to_owned();
        let searched = argv
            .iter()
            .tuple_windows()
            .filter_map(|(before, arg)| arg.strip_prefix("-I").or((before == "-isystem").then_some(arg)));
        let searched = searched.map(|folder| folder.trim_end_matches('/').to_owned()).collect_vec();
        let is_users = |path: &String| {
            !path.starts_with("/usr/")
                && !toolkit.probe().is_ok_and(|probe| Path::new(path).starts_with(&probe.include_folder))
        };
        let beside = reading.manifest.files.keys().filter(|path| is_users(path)).map(parent);
        let system = toolkit.spec.source.is_local_install();
        let folders = searched
            .into_iter()
            .chain(beside)
            .chain([".".to_owned()])
            .chain(system.then(|| "/usr/local/include".to_owned()));
        reading.manifest.folders = folders.filter(|searched| !is_fixed(toolkit, &folder.join(searched))).collect();
        let manifest = &mut reading.manifest;
        let mentions = self.mentions.lock().unwrap();
        for (path, key) in keys {
            // The name that it was included by is one of its path's endings.
            let endings = path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([path.as_str()]);
            let is_plausible = |name: &&str| {
                manifest.files.contains_key(path) && is_users(path)
                    || name.matches('/').count() < 6 && !name.contains("include/")
            };
            manifest.names.extend(
                endings.filter(is_plausible).filter(|name| !name.starts_with('/')).map(String::from).collect_vec(),
            );
            let found = &mentions[&key];
            manifest.names.extend(found.asked_for.iter().cloned());
            reading.mentions_arch_list |= found.arch_list;
            reading.is_opaque |= found.opaque && manifest.files.contains_key(path) && is_users(path);
        }
        Ok(reading)
    }

    /// Searches the files that are new to this run. grep does it, since a container's headers can't be read from here.
    async fn scan(&self, toolkit: &Toolkit, folder: &Path, keys: &BTreeMap<&String, String>) -> Result<()> {
        static ASKED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"__has_include(?:_next)?\s*\(\s*(?:[<"]([^>"]+))?"#).unwrap());
        const OPAQUE: [&str; 6] = ["__DATE__", "__TIME__", "__TIMESTAMP__", ".incbin", "#embed", "__has_embed"];
        let is_new = |key: &String| !self.mentions.lock().unwrap().contains_key(key);
        let mut new: BTreeMap<&str, Mentions> =
            keys.iter().filter(|(_, key)| is_new(key)).map(|(path, _)| (path.as_str(), Mentions::default())).collect();
        if new.is_empty() {
            return Ok(());
        }
        let words = ["__has_include", "__CUDA_ARCH_LIST__"].into_iter().chain(OPAQUE).flat_map(|word| ["-e", word]);
        let argv = ["grep", "-HZaF"].into_iter().chain(words).chain(["--"]).chain(new.keys().copied());
        let output = toolkit.run(Command::new(argv, folder)).await?;
        ensure!(matches!(output.end.code(), Some(0 | 1)), "can't search the headers: {}", output.stderr);
        for (path, line) in output.stdout.lines().filter_map(|line| line.split_once('\0')) {
            let Some(found) = new.get_mut(path) else { continue };
            found.arch_list |= line.contains("__CUDA_ARCH_LIST__");
            found.opaque |= OPAQUE.iter().any(|word| line.contains(word));
            for asked in ASKED.captures_iter(line) {
                found.asked_for.extend(asked.get(1).map(|name| name.as_str().to_owned()));
                found.opaque |= asked.get(1).is_none();
            }
        }
        let found = keys.iter().filter_map(|(path, key)| Some((key.clone(), new.remove(path.as_str())?)));
        self.mentions.lock().unwrap().extend(found);
        Ok(())
    }

    /// The user's files that a link may read, or nothing if one of them points at others.
    pub fn link_inputs(&self, folder: &Path, understood: &super::flags::Understood) -> Option<Vec<(String, String)>> {
        // What a shared library needs may lie beside it, so all of a folder's libraries count.
        let beside = understood.library_folders.iter().flat_map(|searched| {
            let names = folder.join(searched).read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
            let names = names.map(|name| name.to_string_lossy().into_owned()).sorted();
            let is_library = |name: &String| name.starts_with("lib") && (name.ends_with(".a") || name.contains(".so"));
            names.filter(is_library).map(move |name| format!("{searched}/{name}"))
        });
        let input = |path: String| {
            let mut start = [0; 7];
            std::io::Read::read_exact(&mut std::fs::File::open(folder.join(&path)).ok()?, &mut start).ok()?;
            // A linker script or a thin archive.
            (start.starts_with(b"\x7fELF") || start == *b"!<arch>").then_some(())?;
            Some((path.clone(), self.digest(&folder.join(path))?.0))
        };
        understood.files.iter().cloned().chain(beside).map(input).collect()
    }
}
