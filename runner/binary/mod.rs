//! What is inside a binary: its device code and the libraries that it needs.

pub mod cubin;
pub mod fatbin;
pub mod inspect;

use crate::cuda::load::{DeviceCode, Module};
use crate::cuda::{CodeKind, Target};
use anyhow::{Context, Result};
use fatbin::Fatbin;
use object::read::elf::{Dyn, ElfFile64, SectionHeader};
use object::{Object, ObjectSection, elf};
use std::path::Path;

pub fn map(path: &Path) -> Result<memmap2::Mmap> {
    let file = fs_err::File::open(path)?;
    // SAFETY: the map is only read. A file that shrinks meanwhile stops the process, and corrupts nothing.
    unsafe { memmap2::Mmap::map(file.file()) }.with_context(|| format!("can't read {}", path.display()))
}

/// Reads a little-endian number of up to eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

pub fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    std::fs::File::open(path).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut magic)).is_ok()
        && magic == elf::ELFMAG
}

/// The fat binaries that a file gives to the driver. For an object that is not device-linked yet, these are its
/// relocatable fat binaries.
pub fn fatbins(bytes: &[u8]) -> Result<Vec<Fatbin<'_>>> {
    let file = object::File::parse(bytes).context("not a complete ELF or PE file")?;
    let mut found = Vec::new();
    // PE cuts section names off after eight characters.
    for names in [[".nv_fatbin", ".nv_fatb"], ["__nv_relfatbin", "__nv_rel"]] {
        for section in file.sections().filter(|section| section.name().is_ok_and(|name| names.contains(&name))) {
            found.extend(fatbin::parse(section.data()?)?);
        }
        if found.iter().any(|fatbin| !fatbin.images.is_empty()) {
            break;
        }
    }
    Ok(found)
}

impl Fatbin<'_> {
    pub fn has_kernels(&self) -> bool {
        self.images.first().is_some_and(fatbin::Image::has_kernels)
    }

    pub fn module(&self) -> Module {
        Module(self.images.iter().map(|image| DeviceCode { target: image.target, ptx: image.ptx }).collect())
    }
}

/// The target and ISA version that PTX text declares.
pub fn ptx_code(text: &[u8]) -> Option<DeviceCode> {
    let header = String::from_utf8_lossy(&text[..text.len().min(4096)]);
    let directive = |name: &str| {
        header.lines().find_map(|line| line.strip_prefix(name))?.split([' ', ',']).find(|word| !word.is_empty())
    };
    let target = Target { code: CodeKind::Ptx, ..directive(".target")?.parse().ok()? };
    let (major, minor) = directive(".version")?.split_once('.')?;
    Some(DeviceCode { target, ptx: major.parse().ok().zip(minor.parse().ok()) })
}

/// The fat binaries with kernels that were compiled into this object or program, and not taken from a library.
pub fn own_fatbins(bytes: &[u8]) -> Vec<Fatbin<'_>> {
    const MAX_OWN_FATBINS: usize = 8;
    const STUB_AND_PROGRAM: usize = 2;
    let mut all =
        if bytes.starts_with(&fatbin::MAGIC) { fatbin::parse(bytes) } else { fatbins(bytes) }.unwrap_or_default();
    // A static library adds dozens of fat binaries. They follow nvcc's stub and the program's own code.
    if all.len() > MAX_OWN_FATBINS {
        all.truncate(STUB_AND_PROGRAM);
    }
    all.retain(Fatbin::has_kernels);
    all
}

/// The modules with kernels in any output of nvcc. The list is empty if the file can't be read.
pub fn own_modules(path: &Path) -> Vec<Module> {
    let Ok(bytes) = map(path) else { return Vec::new() };
    let bare_code = if bytes.starts_with(&elf::ELFMAG) { cubin::code(&bytes) } else { ptx_code(&bytes) };
    if let Some(code) = bare_code {
        let has_kernels = fatbin::has_kernels(code.target.code, &bytes);
        return if has_kernels { vec![Module(vec![code])] } else { Vec::new() };
    }
    own_fatbins(&bytes).iter().map(Fatbin::module).collect()
}

/// The names that a shared library defines.
pub fn exported_names(library: &[u8]) -> Vec<String> {
    use object::ObjectSymbol;
    let Ok(file) = object::File::parse(library) else { return Vec::new() };
    file.dynamic_symbols()
        .filter(|symbol| !symbol.is_undefined())
        .filter_map(|symbol| Some(symbol.name().ok()?.to_owned()))
        .collect()
}

/// Whether an executable or library calls CUDA's runtime, driver or libraries.
pub fn calls_cuda(path: &Path) -> bool {
    let Ok(bytes) = map(path) else { return false };
    let Ok(file) = object::File::parse(&*bytes) else { return false };
    static NAME: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"^(cu(da|blas|fft|rand|sparse|solver|dnn|pti)?|nvrtc|nvjpeg|nccl|npp[is]?)[A-Z]").unwrap()
    });
    file.symbols()
        .chain(file.dynamic_symbols())
        .any(|symbol| object::ObjectSymbol::name(&symbol).is_ok_and(|name| NAME.is_match(name)))
}

/// What an ELF file tells the dynamic loader: the libraries that it needs, and its RPATH or RUNPATH.
#[derive(Debug, Default, serde::Serialize)]
pub struct DynamicSection {
    pub needed: Vec<String>,
    pub search_path: String,
}

pub fn dynamic_section(path: &Path) -> Result<DynamicSection> {
    dynamic(&map(path)?).with_context(|| format!("can't read {}", path.display()))
}

fn dynamic(bytes: &[u8]) -> Result<DynamicSection> {
    let file: ElfFile64 = ElfFile64::parse(bytes)?;
    let (endian, sections) = (file.endian(), file.elf_section_table());
    let mut found = DynamicSection::default();
    for section in sections.iter() {
        let Some((entries, strings)) = section.dynamic(endian, bytes)? else { continue };
        let strings = sections.strings(endian, bytes, strings)?;
        for entry in entries {
            let text = || entry.string(endian, strings).map(|text| String::from_utf8_lossy(text).into_owned());
            match entry.d_tag(endian) {
                elf::DT_NEEDED => found.needed.push(text()?),
                elf::DT_RPATH | elf::DT_RUNPATH => found.search_path = text()?,
                _ => {}
            }
        }
    }
    Ok(found)
}

/// A shared library cut off after its last loaded byte. In conda-forge's C++ library, most of the file follows that
/// byte. None if the library has no debug information.
pub fn without_debug_info(bytes: &[u8]) -> Option<Vec<u8>> {
    use object::ObjectSegment;
    let file: ElfFile64 = ElfFile64::parse(bytes).ok()?;
    file.section_by_name(".debug_info")?;
    let end = file.segments().map(|segment| segment.file_range()).map(|(start, size)| start + size).max()?;
    let mut kept = bytes.get(..end as usize)?.to_vec();
    // The section table was cut off, so the header must no longer refer to it.
    const SECTION_TABLE_OFFSET: std::ops::Range<usize> = 0x28..0x30;
    const SECTION_COUNT_AND_NAMES_INDEX: std::ops::Range<usize> = 0x3c..0x40;
    kept[SECTION_TABLE_OFFSET].fill(0);
    kept[SECTION_COUNT_AND_NAMES_INDEX].fill(0);
    Some(kept)
}
