//! Bundles, which carry artifacts to a GPU host that has no toolkit.
//!
//! A bundle is a tar file in one zstd frame. It holds `manifest.json`, then each distinct file once, named by its
//! digest.

mod manifest;
mod migrate;
mod pack;
mod select;
mod unpack;

pub use pack::Packer;
pub use unpack::{UnpackedBundle, UnpackedCell, remove, unpack};

const MANIFEST: &str = "manifest.json";
/// The log2 of zstd's window size. Programs from one toolkit consist mostly of the same CUDA runtime, and a window this
/// large lets zstd find the repeats.
const WINDOW_LOG: u32 = 27;
