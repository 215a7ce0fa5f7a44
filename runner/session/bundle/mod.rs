//! Bundles: artifacts on their way to a GPU host that has no toolkit.
//!
//! A bundle is a tar file in one zstd frame. It holds `manifest.json`, then each distinct file once, named by its digest.

mod manifest;
mod migrate;
mod pack;
mod select;
mod unpack;

pub use pack::Packer;
pub use unpack::{Unpacked, UnpackedCell, remove, unpack};

const MANIFEST: &str = "manifest.json";
/// Programs of one toolkit are mostly the same runtime, which a window this wide finds again.
const WINDOW_LOG: u32 = 27;
