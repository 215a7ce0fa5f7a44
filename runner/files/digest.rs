//! Names for contents and values.

use std::path::Path;

pub fn digest_of_file(path: &Path) -> std::io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(fs_err::File::open(path)?)?.finalize().to_hex()[..32].to_owned())
}

pub fn digest_of_bytes(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..32].to_owned()
}

/// A name for a value. Going through JSON keeps its parts apart.
pub fn digest(value: &impl serde::Serialize) -> String {
    digest_of_bytes(&serde_json::to_vec(value).expect("keys are plain data"))
}
