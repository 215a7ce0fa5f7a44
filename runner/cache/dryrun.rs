//! Parses the list of a compilation's steps that `nvcc --dryrun` prints.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepKind {
    Preprocessor,
    /// Compiles what nvcc generated.
    HostCompiler,
    /// Compiles a C or C++ file of the user's.
    PlainCompiler,
    /// cudafe++, cicc, ptxas or fatbinary.
    Device,
}

/// One command that nvcc would run.
#[derive(Clone, Debug, PartialEq)]
pub struct NvccStep {
    pub kind: StepKind,
    pub argv: Vec<String>,
}

/// The parsed output of `nvcc --dryrun`.
#[derive(Debug, Default, PartialEq)]
pub struct DryRun {
    /// The environment variables that nvcc sets for its steps.
    pub env: Vec<(String, String)>,
    pub steps: Vec<NvccStep>,
    /// nvcc's own warnings.
    pub warnings: String,
}

/// Returns None unless every line is understood. `scratch` is the folder that was given as `--keep-dir`.
pub fn parse(text: &str, scratch: &str) -> Option<DryRun> {
    let mut dry_run = DryRun::default();
    for line in text.lines() {
        let Some(line) = line.strip_prefix("#$ ") else {
            if !line.starts_with("nvcc warning") {
                return None;
            }
            dry_run.warnings += &format!("{line}\n");
            continue;
        };
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
        if let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_name(name)) {
            dry_run.env.push((name.to_owned(), value.to_owned()));
            continue;
        }
        let cicc = dry_run.env.iter().find(|(name, _)| name == "CICC_PATH").map_or("$", |(_, path)| path);
        let line = line.replace("$CICC_PATH", cicc);
        // Before 10.0, nvcc redirects the preprocessor's output.
        let line = if line.contains(" -E ") { line.replacen(" > ", " -o ", 1) } else { line };
        if line.contains(['$', '`', '<', '>', '|', ';', '&']) {
            return None;
        }
        let argv = shlex::split(&line)?;
        let has = |flag: &str| argv.iter().any(|arg| arg == flag);
        let reads_generated = argv.iter().any(|arg| arg.starts_with(scratch) && arg.ends_with(".cudafe1.cpp"));
        let kind = match Path::new(argv.first()?).file_name()?.to_str()? {
            "rm" if argv[1..].iter().all(|file| file.starts_with(scratch)) => continue,
            "cudafe++" | "cicc" | "ptxas" | "fatbinary" => StepKind::Device,
            name if !["gcc", "g++", "c++", "clang"].iter().any(|known| name.contains(known)) => return None,
            _ if has("-E") => StepKind::Preprocessor,
            _ if has("-c") && reads_generated => StepKind::HostCompiler,
            _ if has("-c") && dry_run.steps.is_empty() => StepKind::PlainCompiler,
            _ => return None,
        };
        dry_run.steps.push(NvccStep { kind, argv });
    }
    (!dry_run.steps.is_empty()).then_some(dry_run)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_with_an_unknown_line_is_rejected() {
        let known = "#$ CICC_PATH=/cuda/nvvm\n#$ \"$CICC_PATH/cicc\" \"/s/a b.ii\" -o /s/a.ptx\n#$ rm /s/a.ptx\n";
        assert_eq!(parse(known, "/s").unwrap().steps[0].argv, ["/cuda/nvvm/cicc", "/s/a b.ii", "-o", "/s/a.ptx"]);
        let redirected = parse("#$ gcc -E -x c++ \"a.cu\" > \"/s/a.cpp1.ii\"", "/s").unwrap();
        assert_eq!(redirected.steps[0].argv, ["gcc", "-E", "-x", "c++", "a.cu", "-o", "/s/a.cpp1.ii"]);
        for unknown in
            ["#$ tileiras /s/a.tile", "#$ -- Filter Dependencies -- > a.d", "#$ ptxas $FLAGS", "#$ rm /etc/a", "hello"]
        {
            assert_eq!(parse(&format!("{known}{unknown}"), "/s"), None, "{unknown}");
        }
    }
}
