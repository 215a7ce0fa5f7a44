//! Takes the device code out of the C file that embeds it.
//!
//! nvcc embeds device code in the host source as a block of inline assembly, which the compiler copies to its output
//! without parsing it. The source can therefore be compiled with a marker in place of the block, and each
//! architecture's block is inserted into the assembly text afterwards. The assembler gets the same input as in a normal
//! compilation.

use regex::Regex;
use std::sync::LazyLock;

const MARKER: &str = "# device code goes here";

/// A `.fatbin.c` file, split into its C code and its device code.
pub struct FatbinSource {
    /// The file with the marker in place of its device code.
    pub source: String,
    data: String,
}

pub fn split(fatbin_source: &str) -> Option<FatbinSource> {
    static LENGTH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"fatbinData\[[0-9]+\]").unwrap());
    let (before, rest) = fatbin_source.split_once("\"fatbinData:\\n\"\n")?;
    let (block, after) = rest.split_once("\".text\\n\");")?;
    let mut data = String::with_capacity(block.len());
    for line in block.lines() {
        data += line
            .strip_prefix('"')?
            .strip_suffix("\\n\"")
            .filter(|line| line.starts_with(".quad ") && !line.contains('\\'))?;
        data.push('\n');
    }
    let after = LENGTH.replace(after, "fatbinData[]");
    Some(FatbinSource { source: format!("{before}\"fatbinData:\\n{MARKER}\\n.text\\n\");{after}"), data })
}

impl FatbinSource {
    /// Replaces the marker with the device code. Returns None unless the marker appears exactly once.
    pub fn fill(&self, assembly: &str) -> Option<String> {
        (assembly.matches(MARKER).count() == 1).then(|| assembly.replace(MARKER, &self.data))
    }
}
