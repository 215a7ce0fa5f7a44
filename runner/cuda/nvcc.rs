//! nvcc's command line, parsed into options and inputs.
//!
//! GCC and Clang spell their inputs, outputs and phases the same way, so their command lines are read with this too.

use super::{Arch, CodeKind, Stage, Target};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The options that `matrix` acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A file, or `-` for standard input.
    Input,
    /// `-arch`, `-code` and `-gencode`.
    Architecture,
    HostCompiler,
    Runtime,
    Output,
    Optimize,
    Standard,
    Language,
    Rdc,
    LinkTimeOptimization,
    IncludePath,
    Library,
    LibraryPath,
    OptionsFile,
    CompilerOptions,
    LinkerOptions,
    /// `-MD`, `-MMD` and `-MP`.
    Dependencies,
    DependencyFile,
    DependencyTarget,
    DebugInfo,
    KeepFiles,
    AllowUnsupportedCompiler,
    Phase(Phase),
    Other,
}

/// The compilation phase after which a command stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Phase {
    /// It compiles nothing: `--version`, `--dryrun`, `-E`, `-M`.
    Query,
    /// `-ptx`, `-optix-ir`, `-ltoir`: one virtual architecture at a time.
    Ptx,
    Cubin,
    Fatbin,
    /// `-c`, `-dw`, `-cuda`, and the host compiler's `-S`.
    Object,
    /// `-dc`.
    RelocatableObject,
    DeviceLink,
    Archive,
    Link,
}

impl Phase {
    pub fn stage(self) -> Stage {
        match self {
            Self::DeviceLink => Stage::DeviceLink,
            Self::Archive | Self::Link => Stage::Link,
            _ => Stage::Compile,
        }
    }
}

/// The names of the options that take a value. nvcc accepts a long name after `--`, and a short one after `-`.
const WITH_VALUE: &[(Kind, &str)] = &[
    (Kind::Architecture, "arch gpu-architecture code gpu-code gencode generate-code"),
    (Kind::HostCompiler, "ccbin compiler-bindir"),
    (Kind::Runtime, "cudart"),
    (Kind::Output, "o output-file"),
    (Kind::Optimize, "O optimize"),
    (Kind::Standard, "std"),
    (Kind::Language, "x"),
    (Kind::Rdc, "rdc relocatable-device-code"),
    (Kind::IncludePath, "I include-path isystem system-include iquote idirafter"),
    (Kind::Library, "l library"),
    (Kind::LibraryPath, "L library-path"),
    (Kind::OptionsFile, "optf options-file"),
    (Kind::CompilerOptions, "Xcompiler compiler-options"),
    (Kind::LinkerOptions, "Xlinker linker-options"),
    (Kind::DependencyFile, "MF dependency-output"),
    (Kind::DependencyTarget, "MT MQ dependency-target-name"),
    (
        Kind::Other,
        "D define-macro U undefine-macro include pre-include imacros Xptxas ptxas-options Xnvlink nvlink-options \
         Xarchive archive-options Xcudafe Xcicc Xfatbin Xassembler Xpreprocessor Xclang Ofc Ofast-compile arbin \
         archiver-binary brief-diag brief-diagnostics compress-mode cudadevrt default-stream ddp dp idp diag-error \
         diag-suppress diag-warn dopt device-entity-has-hidden-visibility device-stack-protector fdevice-time-trace \
         fmad frandom-seed ftemplate-backtrace-limit ftemplate-depth ftz hls host-linker-script jtd \
         jump-table-density keep-dir ldir libdevice-directory m machine maxrregcount opt-info optimization-info odir \
         output-directory prec-div prec-sqrt run-args sanitize split-compile split-compile-extended \
         static-global-template-stub target-dir target-directory t threads time Werror sysroot param",
    ),
];

const SWITCHES: &[(Kind, &str)] = &[
    (Kind::LinkTimeOptimization, "dlto dlink-time-opt lto"),
    (
        Kind::Dependencies,
        "MD MMD MP generate-dependencies-with-compile generate-nonsystem-dependencies-with-compile \
         generate-dependency-targets",
    ),
    (Kind::DebugInfo, "g debug G device-debug lineinfo generate-line-info src-in-ptx source-in-ptx"),
    (Kind::KeepFiles, "keep save-temps"),
    (Kind::AllowUnsupportedCompiler, "allow-unsupported-compiler"),
    (
        Kind::Phase(Phase::Query),
        "V version h help dryrun arch-ls list-gpu-arch code-ls list-gpu-code E preprocess M MM \
         generate-dependencies generate-nonsystem-dependencies clean clean-targets",
    ),
    (Kind::Phase(Phase::Ptx), "ptx optix-ir ltoir"),
    (Kind::Phase(Phase::Cubin), "cubin"),
    (Kind::Phase(Phase::Fatbin), "fatbin"),
    (Kind::Phase(Phase::Object), "c compile dw device-w cuda S"),
    (Kind::Phase(Phase::RelocatableObject), "dc device-c"),
    (Kind::Phase(Phase::DeviceLink), "dlink device-link"),
    (Kind::Phase(Phase::Archive), "lib"),
    (Kind::Other, "link"),
];

/// Options whose value may follow the letter directly, as in `-Iinclude`.
const ATTACHED: [&str; 6] = ["I", "L", "l", "D", "U", "O"];
const SOURCE_EXTENSIONS: [&str; 9] = ["cu", "cup", "ptx", "c", "cc", "cpp", "cxx", "C", "c++"];

fn kind_in(table: &[(Kind, &str)], name: &str) -> Option<Kind> {
    table.iter().find(|(_, names)| names.split(' ').any(|known| known == name)).map(|(kind, _)| *kind)
}

/// One option with its value, or one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arg {
    pub kind: Kind,
    /// The option's value, or the input's path. Empty for a switch.
    pub value: String,
    /// The words as they were written.
    pub words: Vec<String>,
}

impl Arg {
    /// `-arch` for `-arch=sm_90`.
    pub fn name(&self) -> &str {
        self.words[0].split('=').next().unwrap_or_default()
    }

    /// The members of a value that is a list, such as that of `-Xcompiler`.
    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').filter(|value| !value.is_empty())
    }

    /// Whether it is an object or a library that is named as an input.
    pub fn is_link_input(&self) -> bool {
        self.kind == Kind::Input && [".a", ".o", ".so"].iter().any(|extension| self.value.ends_with(extension))
    }
}

/// A parsed compiler command line, without the program's name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Args(pub Vec<Arg>);

impl Args {
    pub fn parse(words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut words = words.into_iter().map(|word| word.as_ref().to_owned()).peekable();
        let mut args = Vec::new();
        while let Some(word) = words.next() {
            let option = word.trim_start_matches('-');
            let (name, attached) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
            let mut separate = None;
            let (kind, value) = if !word.starts_with('-') || word == "-" {
                (Kind::Input, word.clone())
            } else if let Some(kind) = kind_in(SWITCHES, option) {
                (kind, String::new())
            } else if let Some(kind) = kind_in(WITH_VALUE, name) {
                // The host compilers have `-Werror` and `-O` without a value.
                let needs_value = |next: &String| match name {
                    "Werror" => !next.starts_with('-') && !next.contains('.'),
                    "O" => next.parse::<u8>().is_ok(),
                    _ => true,
                };
                if attached.is_none() {
                    separate = words.next_if(needs_value);
                }
                (kind, attached.or(separate.as_deref()).unwrap_or_default().to_owned())
            } else if let Some(letter) = ATTACHED.iter().find(|letter| word[1..].starts_with(**letter)) {
                (kind_in(WITH_VALUE, letter).unwrap_or(Kind::Other), word[2..].to_owned())
            } else {
                (Kind::Other, String::new())
            };
            args.push(Arg { kind, value, words: std::iter::once(word).chain(separate).collect() });
        }
        Self(args)
    }

    pub fn words(&self) -> Vec<String> {
        self.0.iter().flat_map(|arg| arg.words.iter().cloned()).collect()
    }

    pub fn all(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Arg> {
        self.0.iter().filter(move |arg| arg.kind == kind)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.all(kind).next().is_some()
    }

    /// The value of the last option of this kind.
    pub fn value(&self, kind: Kind) -> Option<&str> {
        self.all(kind).next_back().map(|arg| arg.value.as_str())
    }

    pub fn without(mut self, is_unwanted: impl Fn(&Arg) -> bool) -> Self {
        self.0.retain(|arg| !is_unwanted(arg));
        self
    }

    pub fn prepend(&mut self, words: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0.splice(..0, Self::parse(words).0);
    }

    pub fn append(&mut self, words: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0.extend(Self::parse(words).0);
    }

    pub fn phase(&self) -> Phase {
        let named = self.0.iter().filter_map(|arg| if let Kind::Phase(phase) = arg.kind { Some(phase) } else { None });
        // `-dlink -cubin` is a device link with another form of output.
        if self.has(Kind::Phase(Phase::DeviceLink)) && !self.has(Kind::Phase(Phase::Query)) {
            return Phase::DeviceLink;
        }
        named.min().unwrap_or(if self.has(Kind::Input) { Phase::Link } else { Phase::Query })
    }

    pub fn is_rdc(&self) -> bool {
        self.has(Kind::Phase(Phase::RelocatableObject)) || self.value(Kind::Rdc) == Some("true")
    }

    /// The inputs that are compiled, as opposed to linked.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        let is_source = |arg: &&Arg| {
            let extension = arg.value.rsplit_once('.').map_or("", |(_, extension)| extension);
            SOURCE_EXTENSIONS.contains(&extension) || (self.has(Kind::Language) && !arg.is_link_input())
        };
        self.all(Kind::Input).filter(is_source).map(|arg| arg.value.as_str())
    }

    /// The sources that nvcc compiles as device code.
    pub fn cuda_sources(&self) -> impl Iterator<Item = &str> {
        self.sources().filter(|source| match self.value(Kind::Language) {
            Some(language) => language == "cu",
            None => [".cu", ".cup", ".ptx"].iter().any(|extension| source.ends_with(extension)),
        })
    }

    /// Keeps only the last `-O` and the last `-std`. Up to 10.2, nvcc rejects a repeated one. Later versions use the
    /// last.
    pub fn last_wins(mut self) -> Self {
        for kind in [Kind::Optimize, Kind::Standard] {
            let mut remaining = self.all(kind).count();
            self.0.retain(|arg| {
                remaining -= usize::from(arg.kind == kind);
                arg.kind != kind || remaining == 0
            });
        }
        self
    }

    /// The same command for this architecture, in the form that its phase accepts.
    pub fn for_arch(self, arch: &Arch) -> Self {
        let phase = self.phase();
        let has_machine_code = arch.targets().iter().any(|target| target.code == CodeKind::Machine);
        let asks_for = |code: &str| self.all(Kind::Architecture).any(|arg| arg.value.contains(code));
        // Link-time optimization happens in the device link, which PTX alone does not have.
        let uses_lto = has_machine_code && (self.has(Kind::LinkTimeOptimization) || asks_for("lto_"));
        let compiles_for_lto = uses_lto && matches!(phase, Phase::Object | Phase::RelocatableObject | Phase::Fatbin);
        let keeps_machine_code = asks_for("lto_") && asks_for("sm_");

        // These phases make one file for one architecture, so the highest one is used.
        let highest = arch.targets()[arch.targets().len() - 1];
        let mut gencode = match phase {
            Phase::Ptx | Phase::Query if self.has(Kind::Input) => {
                Arch::new([Target { code: CodeKind::Ptx, ..highest }]).gencode()
            }
            Phase::Cubin => Arch::new([Target { code: CodeKind::Machine, ..highest }]).gencode(),
            _ => arch.gencode(),
        };
        if compiles_for_lto {
            // When compiling, nvcc rejects `-dlto` together with `-gencode`, and needs `lto_90` in place of `sm_90`.
            let lto = gencode.iter().map(|word| word.replace("code=sm_", "code=lto_")).collect_vec();
            gencode = if keeps_machine_code { [gencode, lto].concat() } else { lto };
        }
        let drops_lto_flag = compiles_for_lto || !has_machine_code;
        let mut args = self.without(|arg| {
            arg.kind == Kind::Architecture || (arg.kind == Kind::LinkTimeOptimization && drops_lto_flag)
        });
        args.prepend(gencode);
        args
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Args {
        Args::parse(shlex::split(line).unwrap())
    }

    #[test]
    fn values_are_not_mistaken_for_options_or_inputs() {
        let line = "-Xcompiler -arch -o a.cu --std c++17 -Iinc -I other -lm -lineinfo -lib -Werror -O2 b.cu c.o -DX=1";
        let args = parse(line);
        assert_eq!(args.words().join(" "), line);
        assert!(!args.has(Kind::Architecture));
        assert_eq!(args.sources().collect_vec(), ["b.cu"]);
        assert_eq!(args.all(Kind::IncludePath).map(|arg| &arg.value).collect_vec(), ["inc", "other"]);
        assert_eq!([Kind::Library, Kind::Optimize].map(|kind| args.value(kind)), [Some("m"), Some("2")]);
        assert_eq!(args.phase(), Phase::Archive);
    }

    #[test]
    fn the_last_level_and_standard_are_kept_and_other_tools_keep_theirs() {
        let args = parse("-O1 -std c++11 -Xptxas -O0 -Ofc max -O3 --std=c++14 -Xcompiler -O2").last_wins();
        assert_eq!(args.words().join(" "), "-Xptxas -O0 -Ofc max -O3 --std=c++14 -Xcompiler -O2");
    }

    #[test]
    fn the_architecture_is_replaced_in_every_spelling_and_phase() {
        for (line, arch, wanted) in [
            ("-arch=native a.cu", "sm_90", "90,code=sm_90 a.cu"),
            ("-arch compute_50 -code sm_50,sm_52 -c a.cu", "sm_90", "90,code=sm_90 -c a.cu"),
            (
                "--generate-code=arch=compute_60,code=[sm_60] -fatbin a.cu",
                "compute_80",
                "80,code=compute_80 -fatbin a.cu",
            ),
            ("-ptx a.cu", "sm_80+sm_90", "90,code=compute_90 -ptx a.cu"),
            ("-cubin a.cu", "compute_80", "80,code=sm_80 -cubin a.cu"),
            ("-dlto -dc a.cu", "sm_90", "90,code=lto_90 -dc a.cu"),
            ("-dlto -dlink a.o", "sm_90", "90,code=sm_90 -dlto -dlink a.o"),
            ("-dlto -dlink a.o", "compute_90", "90,code=compute_90 -dlink a.o"),
        ] {
            let replaced = parse(line).for_arch(&arch.parse().unwrap()).words().join(" ");
            assert_eq!(replaced, format!("-gencode arch=compute_{wanted}"), "{line}");
        }
    }
}
