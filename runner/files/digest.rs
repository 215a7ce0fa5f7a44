//! Hashes of files, bytes and values.

use std::path::Path;

const HEX_DIGITS: usize = 32;

pub fn digest_of_file(path: &Path) -> std::io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(fs_err::File::open(path)?)?.finalize().to_hex()[..HEX_DIGITS].to_owned())
}

pub fn digest_of_bytes(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..HEX_DIGITS].to_owned()
}

/// Hashes a value. It is serialized as JSON, so that the boundaries between its parts affect the hash.
pub fn digest(value: &impl serde::Serialize) -> String {
    digest_of_bytes(&serde_json::to_vec(value).expect("keys are plain data"))
}
