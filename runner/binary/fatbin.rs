//! Fat binaries: the containers in which nvcc embeds device code.
//!
//! NVIDIA does not document the format. The offsets here agree with cuobjdump from CUDA 11.2 to 13.2.

use crate::cuda::{Capability, Code, Target, Version};
use anyhow::{Context, Result, bail, ensure};
use std::borrow::Cow;
use std::io::Read;

pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

const ARCH_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

/// One piece of machine code or PTX, as it lies in the file.
pub struct Image<'a> {
    pub target: Target,
    /// The ISA version of PTX.
    pub ptx: Option<(u32, u32)>,
    payload: &'a [u8],
    flags: u64,
    unpacked_size: u64,
}

/// The images of one translation unit, of which the driver picks one.
pub struct Fatbin<'a> {
    pub bytes: &'a [u8],
    pub images: Vec<Image<'a>>,
}

fn number(bytes: &[u8], offset: usize, width: usize) -> Result<u64> {
    let field = bytes.get(offset..offset + width).context("a fat binary is cut short")?;
    Ok(super::little_endian(field))
}

/// A header of `header` bytes, the `size` bytes that follow it, and the rest.
fn split(bytes: &[u8], header: u64, size: u64) -> Result<(&[u8], &[u8])> {
    let end = header.checked_add(size).filter(|end| header >= 16 && *end <= bytes.len() as u64);
    let (whole, rest) = bytes.split_at(end.context("a fat binary's size is past the end of its section")? as usize);
    Ok((&whole[header as usize..], rest))
}

/// The fat binaries of a section, which follow each other with padding between.
pub fn parse(mut section: &[u8]) -> Result<Vec<Fatbin<'_>>> {
    let mut fatbins = Vec::new();
    while let Some(start) = section.iter().position(|byte| *byte != 0) {
        let bytes = &section[start..];
        ensure!(bytes.starts_with(&MAGIC), "a section of device code holds something that is no fat binary");
        let (mut body, rest) = split(bytes, number(bytes, 6, 2)?, number(bytes, 8, 8)?)?;
        let mut images = Vec::new();
        while !body.is_empty() {
            let (payload, after) = split(body, number(body, 4, 4)?, number(body, 8, 8)?)?;
            images.extend(image(body, payload)?);
            body = after;
        }
        fatbins.push(Fatbin { bytes: &bytes[..bytes.len() - rest.len()], images });
        section = rest;
    }
    Ok(fatbins)
}

/// Nothing for kinds that no driver loads, such as the intermediate code of link-time optimisation.
fn image<'a>(header: &[u8], payload: &'a [u8]) -> Result<Option<Image<'a>>> {
    let code = match number(header, 0, 2)? {
        1 => Code::Ptx,
        2 | 16 => Code::Machine,
        _ => return Ok(None),
    };
    let flags = number(header, 40, 8)?;
    let suffix = [(ARCH_SPECIFIC, 'a'), (FAMILY_SPECIFIC, 'f')].into_iter().find(|(flag, _)| flags & flag != 0);
    let is_packed = flags & (LZ4 | ZSTD) != 0;
    let packed_size = if is_packed { number(header, 16, 4)? as usize } else { payload.len() };
    Ok(Some(Image {
        target: Target {
            capability: Capability(number(header, 28, 4)? as u32),
            suffix: suffix.map(|(_, letter)| letter),
            code,
        },
        ptx: (code == Code::Ptx).then_some((number(header, 26, 2)? as u32, number(header, 24, 2)? as u32)),
        payload: payload.get(..packed_size).context("compressed device code is cut short")?,
        unpacked_size: if is_packed { number(header, 56, 8)? } else { 0 },
        flags,
    }))
}

/// CUB puts an empty kernel into every file that includes it, and never launches it.
pub fn has_kernels(code: Code, content: &[u8]) -> bool {
    let sign: &[u8] = if code == Code::Ptx { b".entry " } else { b".text." };
    memchr::memmem::find_iter(content, sign).any(|start| {
        let name = content[start + sign.len()..].split(|byte| b"\0(\n".contains(byte)).next().unwrap_or_default();
        memchr::memmem::find(name, b"EmptyKernel").is_none()
    })
}

impl Image<'_> {
    /// The cubin, or the text of the PTX.
    pub fn content(&self) -> Result<Cow<'_, [u8]>> {
        // LZ4 can't expand more than 255 times, so a damaged size is caught before it is allocated.
        if self.unpacked_size > MAX_UNPACKED_BYTES
            || (self.flags & LZ4 != 0 && self.unpacked_size / 255 > self.payload.len() as u64)
        {
            bail!("compressed device code claims a size of {} bytes", self.unpacked_size);
        }
        Ok(if self.flags & LZ4 != 0 {
            lz4_flex::block::decompress(self.payload, self.unpacked_size as usize)
                .context("compressed device code is damaged")?
                .into()
        } else if self.flags & ZSTD != 0 {
            let mut content = Vec::new();
            let mut decoder = zstd::Decoder::new(self.payload)?.single_frame().take(self.unpacked_size);
            decoder.read_to_end(&mut content).context("compressed device code is damaged")?;
            content.into()
        } else {
            self.payload.into()
        })
    }

    /// nvcc embeds an image even for a file without kernels. One that can't be read is taken to have some.
    pub fn has_kernels(&self) -> bool {
        self.content().map_or(true, |content| has_kernels(self.target.code, &content))
    }

    /// The toolkit that assembled machine code.
    pub fn toolkit(&self) -> Option<Version> {
        let content = self.content().ok().filter(|content| content.starts_with(b"\x7fELF"))?;
        if let Some(start) = memchr::memmem::find(&content, b"Cuda compilation tools, release ") {
            return String::from_utf8_lossy(content.get(start + 32..start + 40)?).split(',').next()?.parse().ok();
        }
        // Before it wrote that note, ptxas put the release in the ELF version field.
        let encoded = number(&content, 20, 4).ok().filter(|encoded| (30..200).contains(encoded))? as u32;
        Some(Version::new(encoded / 10, encoded % 10))
    }
}
