//! The step cache.
//!
//! A whole nvcc command is looked up first, by its flags and the files that it read last time. On a miss it is
//! split into nvcc's own steps, each keyed on the content of what goes in.

mod dryrun;
mod flags;
mod headers;
mod hollow;
mod split;
mod store;

pub use store::link_or_copy;

use super::nvcc::{Done, Invocation};
use crate::files;
use crate::memo::Memo;
use crate::toolkit::{End, HostCompiler, Toolkit, Workspace};
use anyhow::{Context, Result, ensure};
use headers::{Headers, Manifest};
use serde::{Deserialize, Serialize};
use split::{Preprocessed, Split};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use store::Store;
use tokio::sync::Semaphore;

/// How many states of its headers one command is remembered for, so that switching branches stays warm.
const STATES_KEPT: usize = 4;

/// What a command or a step did.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Kept {
    exit: i32,
    log: String,
    /// File name to digest.
    outputs: BTreeMap<String, String>,
}

/// An invocation that the cache understands.
struct Request<'a> {
    toolkit: &'a Toolkit,
    compiler: &'a HostCompiler,
    folder: &'a Path,
    slots: Option<&'a Semaphore>,
    /// The arguments before and after the objects.
    before: &'a [String],
    after: &'a [String],
    objects: Vec<(PathBuf, String)>,
    output_ending: String,
    has_debug_info: bool,
    /// The digests of the files that it names: its source, or the libraries that a link may read.
    named_files: Vec<(String, String)>,
    /// A digest of what every step depends on.
    context: String,
}

impl Request<'_> {
    /// Work that holds a slot already must never wait for work that is waiting for one.
    fn lane(&self, key: &str) -> String {
        format!("{key}{}", self.slots.is_some())
    }
}

pub struct Cache {
    lasting: Store,
    /// Preprocessed text, which is of no use to a later run.
    passing: Store,

    headers: Headers,
    listings: Memo<(i32, String)>,
    preprocessed: Memo<Arc<Preprocessed>>,
    steps: Memo<Arc<Kept>>,
}

pub fn folder() -> Result<PathBuf> {
    Ok(files::cache_folder()?.join("steps"))
}

impl Cache {
    pub fn open(workspace: &Workspace) -> Result<Self> {
        Ok(Self {
            lasting: Store::new(folder()?),
            passing: Store::new(workspace.folder()?),
            headers: Headers::default(),
            listings: Memo::default(),
            preprocessed: Memo::default(),
            steps: Memo::default(),
        })
    }

    /// The answer to a question whose key covers all that it depends on.
    pub fn recall<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.lasting.record(key)
    }

    pub fn remember(&self, key: &str, answer: &impl Serialize) -> Result<()> {
        self.lasting.keep_record(key, answer)
    }

    pub fn trim(&self) {
        self.lasting.trim(crate::settings::limits().cache_bytes);
    }

    fn request<'a>(&self, invocation: &'a Invocation) -> Result<Request<'a>> {
        let Invocation { toolkit, compiler, folder, before, after, .. } = invocation;
        let understood = flags::understand(&[&before[1..], after].concat()).context("a flag is not understood")?;
        let is_link = !invocation.objects.is_empty();
        ensure!(is_link || understood.files.len() == 1, "it does not compile one file");
        // Many cases have a main.cu and the same flags, so the source's content is part of the key.
        let source = |name: &String| Some((name.clone(), self.headers.digest(&folder.join(name))?.0));
        let named_files = if is_link {
            self.headers.link_inputs(folder, &understood)
        } else {
            understood.files.iter().map(source).collect()
        };
        let object = |path: &PathBuf| Ok((path.clone(), files::digest_of_file(path)?));
        let folder_text = files::text(folder);
        // nvcc reads the folder's name, and some versions choke on some names.
        ensure!(!folder_text.contains(['"', '\\', '\'', ',', '\n']), "the folder's name needs quoting");
        let is_plain = folder_text.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.+".contains(c));
        let anchor = if understood.has_debug_info || !is_plain { &folder_text } else { &invocation.place_in_project };
        Ok(Request {
            toolkit,
            compiler,
            folder,
            slots: invocation.slots,
            before,
            after,
            objects: invocation.objects.iter().map(object).collect::<Result<_>>()?,
            output_ending: invocation
                .output
                .extension()
                .map(|ending| format!(".{}", ending.display()))
                .unwrap_or_default(),
            has_debug_info: understood.has_debug_info,
            named_files: named_files.context("a file that it names can't be followed")?,
            context: files::digest(&(&toolkit.identity, compiler, anchor)),
        })
    }

    /// Does what the command would do, and says which files it read. An error means that plain nvcc must do it.
    pub async fn invoke(&self, invocation: &Invocation<'_>) -> Result<(Done, Vec<String>)> {
        let request = self.request(invocation)?;
        let objects: Vec<_> = request
            .objects
            .iter()
            .map(|(path, digest)| (path.file_name().map(|name| name.to_string_lossy()), digest))
            .collect();
        let key = files::digest(&(
            &request.context,
            request.before,
            objects,
            request.after,
            &request.output_ending,
            &request.named_files,
        ));
        let deliver =
            |kept: &Kept| kept.outputs.values().all(|digest| self.lasting.fetch_file(digest, &invocation.output));
        let done = |manifest: &Manifest, kept: &Kept, ran: Option<f64>| {
            let done = Done {
                end: End::Exit(kept.exit),
                log: kept.log.clone(),
                seconds: ran.unwrap_or(0.0),
                cached: ran.is_none(),
            };
            (done, manifest.files.keys().cloned().collect())
        };

        let mut states: Vec<(Manifest, Kept)> = self.lasting.record(&key).unwrap_or_default();
        if let Some((manifest, kept)) =
            states.iter().find(|(manifest, kept)| self.headers.still_holds(manifest, request.folder) && deliver(kept))
        {
            return Ok(done(manifest, kept, None));
        }
        let mut split = Split::new(self, &request)?;
        let kept = split.run().await?;
        ensure!(deliver(&kept), "the output is gone");
        if split.is_repeatable {
            states.insert(0, (split.manifest.clone(), kept.clone()));
            states.truncate(STATES_KEPT);
            self.lasting.keep_record(&key, &states)?;
        }
        Ok(done(&split.manifest, &kept, Some(split.seconds.get())))
    }
}
