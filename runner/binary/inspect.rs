//! Reading any file that may hold device code: an executable, a library, an archive, an object or a wheel.

use super::fatbin::{self, Fatbin};
use crate::cuda::load::Module;
use crate::cuda::{Version, releases};
use anyhow::{Context, Result, bail, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

/// The largest unpacked size of one file in a wheel.
const MAX_MEMBER_BYTES: u64 = 4 << 30;
/// The files of a wheel may unpack to at most this many times the wheel's size.
const MAX_EXPANSION: u64 = 200;

/// The device code in a file, the toolkits that compiled it, and the shared libraries that the file needs.
#[derive(Debug, Default)]
pub struct Contents {
    /// Each distinct set of device code, with the number of modules that have it.
    pub modules: BTreeMap<Module, usize>,
    /// The keys of `modules` for which some module has kernels. The others have no kernel that could fail to load.
    pub with_kernels: BTreeSet<Module>,
    pub toolkits: BTreeSet<Version>,
    pub needed: BTreeSet<String>,
}

impl Contents {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        let mut contents = Self::default();
        if bytes.starts_with(b"PK") {
            contents.add_wheel(bytes)?;
        } else if !contents.add(bytes)? {
            bail!("it is not an executable, library, archive, object, fat binary or wheel");
        }
        Ok(contents)
    }

    /// Returns false if the bytes are not of a kind that can hold device code.
    fn add(&mut self, bytes: &[u8]) -> Result<bool> {
        if bytes.starts_with(b"!<arch>\n") {
            for member in object::read::archive::ArchiveFile::parse(bytes)?.members() {
                let member = member.context("the archive is damaged")?;
                let data = member.data(bytes).context("the archive is cut short")?;
                if data.starts_with(b"\x7fELF") {
                    self.add_object(data).with_context(|| String::from_utf8_lossy(member.name()).into_owned())?;
                }
            }
        } else if bytes.starts_with(&fatbin::MAGIC) {
            self.add_fatbins(&fatbin::parse(bytes)?);
        } else if bytes.starts_with(b"\x7fELF") || bytes.starts_with(b"MZ") {
            self.add_object(bytes)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn add_object(&mut self, bytes: &[u8]) -> Result<()> {
        ensure!(
            super::cubin::code(bytes).is_none(),
            "it is a bare cubin; `nvcc -fatbin` makes a file that can be inspected"
        );
        self.add_fatbins(&super::fatbins(bytes)?);
        self.needed.extend(super::dynamic(bytes).unwrap_or_default().needed);
        Ok(())
    }

    fn add_fatbins(&mut self, fatbins: &[Fatbin]) {
        for fatbin in fatbins.iter().filter(|fatbin| !fatbin.images.is_empty()) {
            let module = fatbin.module();
            // Unpacking is the slow part, so it stops at the first module of each kind that has kernels.
            if !self.with_kernels.contains(&module) && fatbin.has_kernels() {
                let from_ptx =
                    || Some(releases::first_with_ptx(fatbin.images.iter().find_map(|image| image.ptx)?)?.version);
                self.toolkits.extend(fatbin.images.iter().find_map(fatbin::Image::toolkit).or_else(from_ptx));
                self.with_kernels.insert(module.clone());
            }
            *self.modules.entry(module).or_default() += 1;
        }
    }

    fn add_wheel(&mut self, bytes: &[u8]) -> Result<()> {
        let mut wheel = zip::ZipArchive::new(std::io::Cursor::new(bytes)).context("the wheel is damaged")?;
        let (mut budget, mut bundled_libraries) = (MAX_EXPANSION * bytes.len() as u64, BTreeSet::new());
        for index in 0..wheel.len() {
            let mut member = wheel.by_index(index).context("the wheel is damaged")?;
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            let mut start = Vec::new();
            member.by_ref().take(8).read_to_end(&mut start).with_context(|| format!("{name} is damaged"))?;
            let is_windows_library = start.starts_with(b"MZ") && (name.ends_with(".dll") || name.ends_with(".pyd"));
            let is_host_elf = start.starts_with(b"\x7fELF") && !name.ends_with(".cubin");
            if !(is_windows_library
                || is_host_elf
                || start.starts_with(b"!<arch>")
                || start.starts_with(&fatbin::MAGIC))
            {
                continue;
            }
            // The file is unpacked to disk, so that a large library does not need as much memory.
            let mut copy = tempfile::NamedTempFile::new()?;
            let limit = budget.min(MAX_MEMBER_BYTES);
            let size = std::io::copy(&mut start.chain(member).take(limit), &mut copy)
                .with_context(|| format!("{name} is damaged"))?;
            ensure!(size < limit, "{name} is too large to unpack");
            budget -= size;
            self.add(&super::map(copy.path())?).context(name.clone())?;
            bundled_libraries.extend(name.rsplit('/').next().map(String::from));
        }
        self.needed.retain(|name| !bundled_libraries.contains(name));
        Ok(())
    }
}
