//! Taking the device code out of the C file that embeds it.
//!
//! nvcc embeds device code in the host's source as a block of assembly, which the compiler copies to its output
//! unread. So the source is compiled with a marker in that place, and each architecture's block is put into the
//! assembly text. The assembler then sees what it would have seen anyway.

use regex::Regex;
use std::sync::LazyLock;

const MARKER: &str = "# device code goes here";

pub struct FatbinSource {
    /// The `.fatbin.c` file without its data.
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
    pub fn fill(&self, assembly: &str) -> Option<String> {
        (assembly.matches(MARKER).count() == 1).then(|| assembly.replace(MARKER, &self.data))
    }
}
