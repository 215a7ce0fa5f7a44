//! Compiling the host side once for all architectures.
//!
//! The host source is preprocessed for each architecture, with a marker in place of the device code. Architectures
//! whose text is then the same share its compilation to assembly. Each puts its own device code back, and assembles.

use super::entry::Entry;
use super::fatbin_source;
use super::steps::Compilation;
use crate::files;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use regex::bytes::Regex;
use std::path::Path;
use std::sync::LazyLock;

/// A copy of the host compiler's command with another phase, language, input and output.
fn variation(argv: &[String], phase: &str, language: &str, input: &Path, output: &Path) -> Vec<String> {
    let previous = std::iter::once("").chain(argv.iter().map(String::as_str));
    let replace = |(previous, word): (&str, &String)| match (previous, word.as_str()) {
        ("-x", _) => language.to_owned(),
        ("-o", _) => files::text(output),
        (_, "-c") => phase.to_owned(),
        _ if word.ends_with(".cudafe1.cpp") => files::text(input),
        _ => word.clone(),
    };
    previous.zip(argv).map(replace).collect()
}

fn is_clean(entry: &Entry) -> bool {
    entry.exit == 0 && entry.stdout.is_empty() && entry.stderr.is_empty() && entry.outputs.len() == 1
}

impl Compilation<'_> {
    pub(super) fn compile_host_side(&mut self, argv: &[String]) -> Result<Entry> {
        // Any message comes from the real command, because that of a preprocessed file can differ.
        match self.compile_in_stages(argv) {
            Ok(()) => Ok(Entry::default()),
            Err(why) => {
                tracing::debug!("the host side is not shared: {why:#}");
                self.shared_persistently(argv)
            }
        }
    }

    fn compile_in_stages(&mut self, argv: &[String]) -> Result<()> {
        ensure!(!argv[0].contains("clang"), "Clang parses inline assembly");
        let source = Path::new(argv.iter().find(|word| word.ends_with(".cudafe1.cpp")).context("it has no source")?);
        let object = Path::new(argv.iter().skip_while(|word| *word != "-o").nth(1).context("it has no output")?);
        let [preprocessed, assembly] = ["host.ii", "host.s"].map(|name| self.scratch.join(name));
        let embedding = files::matching(&self.scratch, "*.fatbin.c")?.into_iter().exactly_one().ok();
        let embedding = embedding.context("it embeds no device code")?;
        let original = fs_err::read_to_string(&embedding)?;
        let fatbin = fatbin_source::split(&original).context("its device code has an unknown form")?;

        // These files are replaced and not overwritten, because the store may have them under another name.
        files::write_whole(&embedding, &fatbin.source)?;
        let expanded = self.unshared(&variation(argv, "-E", "c++", source, &preprocessed));
        files::write_whole(&embedding, original)?;
        ensure!(is_clean(&expanded?), "the preprocessor has messages or side files");
        files::write_whole(&preprocessed, without_scratch_folders(&fs_err::read(&preprocessed)?))?;

        let argv = argv.iter().filter(|word| !word.starts_with("-D__CUDA_ARCH")).cloned().collect_vec();
        let compiled = self.shared_persistently(&variation(&argv, "-S", "c++-cpp-output", &preprocessed, &assembly))?;
        ensure!(is_clean(&compiled), "the compiler has messages or side files");
        let text = fs_err::read_to_string(&assembly)?;
        ensure!(!text.contains("host.gcda"), "the profile is named after the output");
        files::write_whole(&assembly, fatbin.fill(&text).context("the marker is lost")?)?;
        let assembled = self.unshared(&variation(&argv, "-c", "assembler", &assembly, object))?;
        ensure!(is_clean(&assembled), "the assembler has messages or side files");
        Ok(())
    }
}

/// The line markers of nvcc's generated files name the scratch folder in which each was made.
fn without_scratch_folders(text: &[u8]) -> Vec<u8> {
    static MARKER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m-u)^(# \d+ ")/[^"\n]*/([^"/\n]*\.(?:cudafe1\.[\w.]+|fatbin\.c|cpp\d\.ii)")"#).unwrap()
    });
    MARKER.replace_all(text, b"$1$2").into_owned()
}
