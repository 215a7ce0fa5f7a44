//! Compiles the host code once for all architectures.
//!
//! The host source is compiled to assembly with a marker in place of the device code, and with no usable value for the
//! architecture macros. Architectures whose generated files are the same share that step. Each architecture then puts
//! its own device code back, and assembles the result.

use super::entry::CacheEntry;
use super::fatbin_source;
use super::steps::Compilation;
use crate::files;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use regex::bytes::Regex;
use std::path::Path;
use std::sync::LazyLock;

const ARCH_MACROS: [&str; 2] = ["-D__CUDA_ARCH__=", "-D__CUDA_ARCH_LIST__="];
/// CUDA's headers may test whether those macros are defined. Any use of this value is an error, in `#if` and in code.
const UNUSABLE_VALUE: &str = "(matrix_undeclared/0)";

/// A copy of the host compiler's command with another phase, language, input and output.
fn modified_command(argv: &[String], phase: &str, language: &str, input: &Path, output: &Path) -> Vec<String> {
    let previous = std::iter::once("").chain(argv.iter().map(String::as_str));
    let replace = |(previous, word): (&str, &String)| match (previous, word.as_str()) {
        ("-x", _) => language.to_owned(),
        ("-o", _) => files::path_string(output),
        (_, "-c") => phase.to_owned(),
        _ if word.ends_with(".cudafe1.cpp") => files::path_string(input),
        _ => word.clone(),
    };
    previous.zip(argv).map(replace).collect()
}

fn without_architecture(word: &str) -> String {
    match ARCH_MACROS.iter().find(|start| word.starts_with(*start)) {
        Some(start) => format!("{start}{UNUSABLE_VALUE}"),
        None => word.to_owned(),
    }
}

/// The line markers in nvcc's generated files name the scratch folder in which each file was made.
fn without_scratch_folders(text: &[u8]) -> Vec<u8> {
    static MARKER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?m-u)^(# \d+ ")/[^"\n]*/([^"/\n]*\.cudafe1\.[\w.]+")"#).unwrap());
    MARKER.replace_all(text, b"$1$2").into_owned()
}

/// Whether a step succeeded, printed nothing and wrote exactly one file.
fn is_clean(entry: &CacheEntry) -> bool {
    entry.exit == 0 && entry.stdout.is_empty() && entry.stderr.is_empty() && entry.outputs.len() == 1
}

impl Compilation<'_> {
    pub(super) fn compile_host_side(&mut self, argv: &[String]) -> Result<CacheEntry> {
        // If either stage prints anything, the real command runs, so that every message is nvcc's own.
        match self.compile_in_stages(argv) {
            Ok(()) => Ok(CacheEntry::default()),
            Err(why) => {
                tracing::debug!("the host compilation is not shared: {why:#}");
                self.run_cached_persistently(argv)
            }
        }
    }

    fn compile_in_stages(&mut self, argv: &[String]) -> Result<()> {
        ensure!(!argv[0].contains("clang"), "Clang parses inline assembly");
        ensure!(!argv.iter().any(|word| word == "-v"), "the compiler prints its commands");
        let source = Path::new(argv.iter().find(|word| word.ends_with(".cudafe1.cpp")).context("it has no source")?);
        let object = Path::new(argv.iter().skip_while(|word| *word != "-o").nth(1).context("it has no output")?);
        let assembly = self.scratch.join("host.s");
        let fatbin_file = files::matching(&self.scratch, "*.fatbin.c")?.into_iter().exactly_one().ok();
        let fatbin_file = fatbin_file.context("it embeds no device code")?;
        let original = fs_err::read_to_string(&fatbin_file)?;
        let fatbin = fatbin_source::split(&original).context("its device code has an unknown form")?;

        let mut argv = argv.iter().map(|word| without_architecture(word)).collect_vec();
        argv.insert(1, "-Wfatal-errors".to_owned());

        // These files are replaced and not overwritten, because the store may have a hard link to them.
        for stub in files::matching(&self.scratch, "*.stub.c")? {
            files::write_atomically(&stub, without_scratch_folders(&fs_err::read(&stub)?))?;
        }
        files::write_atomically(&fatbin_file, &fatbin.source)?;
        let compiled = self.run_cached_persistently(&modified_command(&argv, "-S", "c++", source, &assembly));
        files::write_atomically(&fatbin_file, original)?;
        ensure!(is_clean(&compiled?), "the compiler printed messages or wrote extra files");
        let text = fs_err::read_to_string(&assembly)?;
        ensure!(!text.contains("host.gcda"), "the name of the profile data file depends on the output");
        ensure!(!text.contains(".gnu.lto_"), "the data for link-time optimisation would keep the marker");
        files::write_atomically(
            &assembly,
            fatbin.fill(&text).context("the marker for the device code is not in the assembly exactly once")?,
        )?;
        let assembled = self.run_uncached(&modified_command(&argv, "-c", "assembler", &assembly, object))?;
        ensure!(is_clean(&assembled), "the assembler printed messages or wrote extra files");
        Ok(())
    }
}
