//! matrix.lock: the exact packages and images behind each toolkit.

use crate::cuda::Version;
use crate::files;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

/// Format 2 adds `archives`. A file without them stays at format 1, which older releases read.
const FORMAT: u32 = 2;

/// The contents of a lock file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pins {
    format: u32,
    /// The versions that each range resolved to.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ranges: BTreeMap<String, Vec<Version>>,
    /// Each image with its digest.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, String>,
    /// The conda environments, by the specifications that were requested.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub conda: BTreeMap<String, CondaEnvironment>,
    /// The Python packages, by the requirements that were requested. Each is `name==version`, and a toolkit's wheels
    /// also have their hashes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pip: BTreeMap<String, Vec<String>>,
    /// NVIDIA's archives, by release and component: the path on the server, and the SHA-256.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub archives: BTreeMap<String, BTreeMap<String, (String, String)>>,
}

/// The pinned packages of one conda request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CondaEnvironment {
    pub channel: String,
    pub packages: Packages,
    /// The packages that each CUDA library adds to `packages`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub libraries: BTreeMap<String, Packages>,
}

/// `subdir/file name` to SHA-256.
pub type Packages = BTreeMap<String, String>;

impl Pins {
    pub fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self::default());
        }
        let pins: Self = crate::config::yaml::read(path)?;
        match pins.format {
            1..=FORMAT => Ok(pins),
            0 => bail!(
                "{} is not a lock file of matrix\nhint: remove it, and the next run writes a new one",
                path.display()
            ),
            newer => {
                bail!(
                    "{} has format {newer}, and this matrix reads up to {FORMAT}\nhint: upgrade matrix",
                    path.display()
                )
            }
        }
    }

    fn write(&self, path: &Path) -> Result<()> {
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        let body = serde_saphyr::to_string_with_options(
            &Self { format: if self.archives.is_empty() { 1 } else { FORMAT }, ..self.clone() },
            options,
        )?;
        let text = format!("# Written by matrix. Commit it; `matrix lock` updates it.\n{body}");
        files::rewrite(path, text)
    }
}

/// Reads and updates matrix.lock. A pin that the project lacks comes from what this machine resolved before, and only
/// then from the network.
pub struct Lock {
    project_file: Option<PathBuf>,
    machine_file: PathBuf,
    project_pins: Mutex<Pins>,
    /// Read on first use. While the pins are being renewed it is empty, so that everything is resolved again.
    machine_pins: OnceLock<Pins>,
    renewing: bool,
}

impl Lock {
    fn new(project_file: Option<PathBuf>, pins: Pins, renewing: bool) -> Result<Self> {
        let machine_file = files::toolkit_folder()?.join("resolved.lock");
        let machine_pins = if renewing { OnceLock::from(Pins::default()) } else { OnceLock::new() };
        Ok(Self { project_file, machine_file, project_pins: Mutex::new(pins), machine_pins, renewing })
    }

    pub fn open(project_file: Option<PathBuf>) -> Result<Self> {
        let pins = project_file.as_deref().map(Pins::read).transpose()?.unwrap_or_default();
        Self::new(project_file, pins, false)
    }

    /// Starts with no pins, and does not write the project's file until `save`.
    pub fn renew(project_file: PathBuf) -> Result<Self> {
        // The file holds other profiles' pins too, so a file that can't be read must not be replaced.
        Pins::read(&project_file)
            .context("the lock file can't be updated; fix it, or remove it to pin everything again")?;
        Self::new(Some(project_file), Pins::default(), true)
    }

    /// Keeps every pin except the versions of the ranges, and does not write the project's file until `save`.
    pub fn renew_ranges(project_file: PathBuf) -> Result<Self> {
        let kept = Pins { ranges: BTreeMap::new(), ..Pins::read(&project_file)? };
        Self::new(Some(project_file), kept, true)
    }

    pub fn is_renewing(&self) -> bool {
        self.renewing
    }

    /// Whether the file that is being renewed pins this image.
    pub fn had_image(&self, name: &str) -> bool {
        self.project_file
            .as_deref()
            .and_then(|path| Pins::read(path).ok())
            .is_some_and(|pins| pins.images.contains_key(name))
    }

    /// Looks for a pin in the project, and then on this machine.
    pub fn find<T>(&self, get: impl Fn(&Pins) -> Option<T>) -> Option<T> {
        self.in_project(&get).or_else(|| self.on_machine(get))
    }

    pub fn in_project<T>(&self, get: impl Fn(&Pins) -> Option<T>) -> Option<T> {
        get(&self.project_pins.lock().unwrap())
    }

    pub fn on_machine<T>(&self, get: impl Fn(&Pins) -> Option<T>) -> Option<T> {
        get(self.machine_pins.get_or_init(|| Pins::read(&self.machine_file).unwrap_or_default()))
    }

    /// Applies a change to the project's pins. If they change, the machine's file is updated, and so is the project's
    /// unless it is being renewed.
    pub async fn pin(&self, change: impl Fn(&mut Pins)) -> Result<()> {
        {
            let project = &mut *self.project_pins.lock().unwrap();
            let before = project.clone();
            change(project);
            if before == *project {
                return Ok(());
            }
        }
        // Each file is read again under the lock, since another run may have added to it.
        let _lock = files::lock(self.machine_file.with_extension("turn")).await?;
        let update = |path: &Path, mut pins: Pins| {
            change(&mut pins);
            pins.write(path)
        };
        update(&self.machine_file, Pins::read(&self.machine_file).unwrap_or_default())?;
        if !self.renewing
            && let Some(path) = &self.project_file
            && let Err(error) = Pins::read(path).and_then(|pins| update(path, pins))
        {
            crate::progress::say(&format!("warning: the pins were not saved: {error:#}"));
        }
        Ok(())
    }

    /// Writes renewed pins over the old ones. Those of other profiles stay.
    pub fn save(&self) -> Result<()> {
        let Some(path) = &self.project_file else { return Ok(()) };
        let renewed = self.project_pins.lock().unwrap().clone();
        let mut pins = Pins::read(path)?;
        pins.ranges.extend(renewed.ranges);
        pins.images.extend(renewed.images);
        pins.conda.extend(renewed.conda);
        pins.pip.extend(renewed.pip);
        pins.archives.extend(renewed.archives);
        pins.write(path)
    }
}
