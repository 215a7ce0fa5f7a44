//! Fat binaries: the containers in which nvcc embeds device code.
//!
//! NVIDIA does not document the format. The offsets here agree with cuobjdump from CUDA 11.2 to 13.2.

use crate::cuda::{Capability, CodeKind, Target, Version};
use anyhow::{Context, Result, bail, ensure};
use std::borrow::Cow;
use std::io::Read;

pub const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const MAX_UNPACKED_BYTES: u64 = 1 << 30;

/// The offset and the width of a little-endian number in a header, in bytes.
type Field = (usize, usize);

const MIN_HEADER_BYTES: u64 = 16;
const FATBIN_HEADER_SIZE: Field = (6, 2);
const FATBIN_BODY_SIZE: Field = (8, 8);
const IMAGE_KIND: Field = (0, 2);
const IMAGE_HEADER_SIZE: Field = (4, 4);
const IMAGE_PAYLOAD_SIZE: Field = (8, 8);
const IMAGE_PACKED_SIZE: Field = (16, 4);
const IMAGE_PTX_MINOR: Field = (24, 2);
const IMAGE_PTX_MAJOR: Field = (26, 2);
const IMAGE_CAPABILITY: Field = (28, 4);
const IMAGE_FLAGS: Field = (40, 8);
const IMAGE_UNPACKED_SIZE: Field = (56, 8);
/// In the ELF header of a cubin.
const ELF_VERSION: Field = (20, 4);

// The bits of `IMAGE_FLAGS`.
const ARCH_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;

/// One piece of machine code or PTX, as it is stored in the file.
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

fn read_field(bytes: &[u8], (offset, width): Field) -> Result<u64> {
    let field = bytes.get(offset..offset + width).context("a fat binary is cut short")?;
    Ok(super::little_endian(field))
}

/// Skips a header of `header` bytes, and returns the `size` bytes after it and the rest.
fn split(bytes: &[u8], header: u64, size: u64) -> Result<(&[u8], &[u8])> {
    let end = header.checked_add(size).filter(|end| header >= MIN_HEADER_BYTES && *end <= bytes.len() as u64);
    let (whole, rest) = bytes.split_at(end.context("a fat binary's size is past the end of its section")? as usize);
    Ok((&whole[header as usize..], rest))
}

/// The fat binaries of a section, which follow each other with padding between.
pub fn parse(mut section: &[u8]) -> Result<Vec<Fatbin<'_>>> {
    let mut fatbins = Vec::new();
    while let Some(start) = section.iter().position(|byte| *byte != 0) {
        let bytes = &section[start..];
        ensure!(bytes.starts_with(&MAGIC), "a section of device code holds data that is not a fat binary");
        let (mut body, rest) =
            split(bytes, read_field(bytes, FATBIN_HEADER_SIZE)?, read_field(bytes, FATBIN_BODY_SIZE)?)?;
        let mut images = Vec::new();
        while !body.is_empty() {
            let (payload, after) =
                split(body, read_field(body, IMAGE_HEADER_SIZE)?, read_field(body, IMAGE_PAYLOAD_SIZE)?)?;
            images.extend(image(body, payload)?);
            body = after;
        }
        fatbins.push(Fatbin { bytes: &bytes[..bytes.len() - rest.len()], images });
        section = rest;
    }
    Ok(fatbins)
}

/// Returns None for kinds of image that no driver loads, such as the intermediate code of link-time optimisation.
fn image<'a>(header: &[u8], payload: &'a [u8]) -> Result<Option<Image<'a>>> {
    let code = match read_field(header, IMAGE_KIND)? {
        1 => CodeKind::Ptx,
        2 | 16 => CodeKind::Machine,
        _ => return Ok(None),
    };
    let flags = read_field(header, IMAGE_FLAGS)?;
    let suffix = [(ARCH_SPECIFIC, 'a'), (FAMILY_SPECIFIC, 'f')].into_iter().find(|(flag, _)| flags & flag != 0);
    let is_packed = flags & (LZ4 | ZSTD) != 0;
    let packed_size = if is_packed { read_field(header, IMAGE_PACKED_SIZE)? as usize } else { payload.len() };
    Ok(Some(Image {
        target: Target {
            capability: Capability(read_field(header, IMAGE_CAPABILITY)? as u32),
            suffix: suffix.map(|(_, letter)| letter),
            code,
        },
        ptx: (code == CodeKind::Ptx)
            .then_some((read_field(header, IMAGE_PTX_MAJOR)? as u32, read_field(header, IMAGE_PTX_MINOR)? as u32)),
        payload: payload.get(..packed_size).context("compressed device code is cut short")?,
        unpacked_size: if is_packed { read_field(header, IMAGE_UNPACKED_SIZE)? } else { 0 },
        flags,
    }))
}

/// Whether a cubin or PTX has kernels. The empty kernel that CUB adds to every file that includes it does not count,
/// since it is never launched.
pub fn has_kernels(code: CodeKind, content: &[u8]) -> bool {
    let marker: &[u8] = if code == CodeKind::Ptx { b".entry " } else { b".text." };
    memchr::memmem::find_iter(content, marker).any(|start| {
        let name = content[start + marker.len()..].split(|byte| b"\0(\n".contains(byte)).next().unwrap_or_default();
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

    /// nvcc embeds an image even for a file without kernels. An image that can't be read is assumed to have kernels.
    pub fn has_kernels(&self) -> bool {
        self.content().map_or(true, |content| has_kernels(self.target.code, &content))
    }

    /// The version of the toolkit that assembled this image. None for PTX.
    pub fn toolkit(&self) -> Option<Version> {
        let content = self.content().ok().filter(|content| content.starts_with(b"\x7fELF"))?;
        const NOTE: &[u8] = b"Cuda compilation tools, release ";
        const MAX_VERSION_BYTES: usize = 8;
        if let Some(note) = memchr::memmem::find(&content, NOTE) {
            let version = content[note + NOTE.len()..].get(..MAX_VERSION_BYTES)?;
            return String::from_utf8_lossy(version).split(',').next()?.parse().ok();
        }
        // Older releases of ptxas write no such note, and put the release in the ELF version field: 112 for 11.2.
        let encoded = read_field(&content, ELF_VERSION).ok().filter(|encoded| (30..200).contains(encoded))? as u32;
        Some(Version::new(encoded / 10, encoded % 10))
    }
}
