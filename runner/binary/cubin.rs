//! Reading a cubin: its architecture, and the registers and memory that each kernel uses.

use crate::cuda::load::DeviceCode;
use crate::cuda::{Capability, CodeKind, Target};
use crate::record::Resources;
use object::{Object, ObjectSection, ObjectSymbol};
use std::collections::HashMap;

/// Attributes of the `.nv.info` section. The value of each is a symbol's index and a number.
const REGISTERS: u8 = 0x2f;
const FRAME_SIZE: u8 = 0x11;
/// The bit of a symbol's `st_other` that marks a kernel.
const IS_KERNEL: u8 = 0x10;
/// An attribute of this format has a length, and then its value. Other formats hold the value in the length's place.
const SIZED_FORMAT: u8 = 4;

fn attributes(mut info: &[u8]) -> HashMap<(u8, usize), u64> {
    let mut found = HashMap::new();
    while let [format, attribute, low, high, rest @ ..] = info {
        let length = if *format == SIZED_FORMAT { usize::from(u16::from_le_bytes([*low, *high])) } else { 0 };
        let Some((value, after)) = rest.split_at_checked(length) else { break };
        if let ([symbol, number], []) = value.as_chunks() {
            found.insert((*attribute, u32::from_le_bytes(*symbol) as usize), u32::from_le_bytes(*number).into());
        }
        info = after;
    }
    found
}

/// The architecture of a cubin. None for any other file.
pub fn code(cubin: &[u8]) -> Option<DeviceCode> {
    const CUDA_MACHINE: [u8; 2] = [190, 0];
    // The offsets of fields in the ELF header.
    const ABI_VERSION: usize = 8;
    const MACHINE: usize = 18;
    const FLAGS: usize = 0x30;
    if !cubin.starts_with(&object::elf::ELFMAG) || cubin.get(MACHINE..MACHINE + 2)? != CUDA_MACHINE {
        return None;
    }
    // ABI version 8 moved the capability to the second byte of the flags.
    let capability = *cubin.get(FLAGS + usize::from(cubin[ABI_VERSION] >= 8))?;
    Some(DeviceCode { target: Target::plain(CodeKind::Machine, Capability(capability.into())), ptx: None })
}

/// What each kernel uses. The list is empty if the cubin can't be read.
pub fn resources(cubin: &[u8], arch: &str) -> Vec<Resources> {
    let Ok(file) = object::File::parse(cubin) else { return Vec::new() };
    let info = attributes(file.section_by_name(".nv.info").and_then(|section| section.data().ok()).unwrap_or_default());
    let sizes: HashMap<&str, u64> =
        file.sections().filter_map(|section| Some((section.name().ok()?, section.size()))).collect();
    let describe = |symbol: object::Symbol| {
        if elf_other(&symbol)? & IS_KERNEL == 0 {
            return None;
        }
        let name = symbol.name().ok()?;
        let readable = cpp_demangle::Symbol::new(name).ok().and_then(|parsed| parsed.demangle().ok());
        Some(Resources {
            kernel: readable.unwrap_or_else(|| name.to_owned()),
            arch: arch.to_owned(),
            registers: *info.get(&(REGISTERS, symbol.index().0))?,
            stack: info.get(&(FRAME_SIZE, symbol.index().0)).copied().unwrap_or(0),
            shared: sizes.get(format!(".nv.shared.{name}").as_str()).copied().unwrap_or(0),
            code: *sizes.get(format!(".text.{name}").as_str())?,
        })
    };
    file.symbols().filter_map(describe).collect()
}

fn elf_other(symbol: &object::Symbol) -> Option<u8> {
    if let object::SymbolFlags::Elf { st_other, .. } = symbol.flags() { Some(st_other.0) } else { None }
}
