//! Which nvcc command lines the cache understands.
//!
//! A flag is listed only if it makes nvcc read nothing but sources, headers and libraries, and write nothing but
//! its output. Any other flag sends the command to plain nvcc.

use regex::Regex;
use std::sync::LazyLock;

#[derive(Debug, Default, PartialEq)]
pub struct Understood {
    /// The output records where it was built.
    pub has_debug_info: bool,
    pub library_folders: Vec<String>,
    pub libraries: Vec<String>,
    /// Arguments that are not flags.
    pub files: Vec<String>,
}

const DEBUG: &str = "g G debug device-debug lineinfo generate-line-info src-in-ptx source-in-ptx";
// Not -dlto, with which some versions of nvlink depend on the length of their files' paths.
const SWITCHES: &str = "c compile dc device-c dlink device-link nodlink ptx cubin fatbin w disable-warnings m64 restrict \
    use_fast_math extended-lambda expt-extended-lambda expt-relaxed-constexpr extra-device-vectorization \
    forward-unknown-to-host-compiler Wreorder Wno-deprecated-gpu-targets Wno-deprecated-declarations \
    allow-unsupported-compiler res-usage resource-usage";
const WITH_VALUE: &str = "D U I L l O x std isystem include gencode generate-code arch gpu-architecture code ccbin rdc \
    relocatable-device-code cudart maxrregcount ftz fmad prec-div prec-sqrt default-stream Werror diag-suppress \
    diag-warn diag-error static-global-template-stub device-entity-has-hidden-visibility";
const PASSED_ON: &str = "Xcompiler compiler-options Xptxas ptxas-options Xcudafe Xfatbin";

fn is_in(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

/// A flag for the host compiler, ptxas, cudafe++ or fatbinary.
fn is_harmless(flag: &str) -> bool {
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"^(-O\w?|-W[\w+=-]{2,}|-w|-v|-pthread|-pedantic|-D\w+|-compress-all|--?warn[\w-]+|-dlcm=\w+|--diag_\w+=\w+|",
            r"--display_error_number|-f(PIC|pic|PIE|pie|openmp|wrapv|permissive|exceptions|visibility[\w=-]+|no-[\w-]+))$"
        ))
        .unwrap()
    });
    HARMLESS.is_match(flag)
}

pub fn understand(args: &[String]) -> Option<Understood> {
    let mut found = Understood::default();
    let mut args = args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        // nvcc hands its steps to a shell, which would act on these.
        if arg.contains(['$', '`', '\n', '*', '?', '~', '(', '&', ';', '|', '<', '>']) || arg.starts_with('@') {
            return None;
        }
        if !arg.starts_with('-') {
            found.files.push(arg.to_owned());
            continue;
        }
        let flag = arg.trim_start_matches('-');
        let (name, attached) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        if is_in(DEBUG, flag) || is_in(SWITCHES, flag) {
            found.has_debug_info |= is_in(DEBUG, flag);
            continue;
        }
        let (name, value) = if is_in(WITH_VALUE, name) || is_in(PASSED_ON, name) {
            (name, attached.or_else(|| args.next())?)
        } else if ["-D", "-U", "-I", "-L", "-O"].iter().any(|short| arg.starts_with(short)) || is_library(arg) {
            flag.split_at(1)
        } else {
            return None;
        };
        match name {
            "L" => found.library_folders.extend(value.split(',').map(String::from)),
            "l" => found.libraries.extend(value.split(',').map(String::from)),
            // These depend on the machine.
            "arch" | "gpu-architecture" if value == "native" => return None,
            _ if is_in(PASSED_ON, name) && !value.split([',', ' ']).all(is_harmless) => return None,
            _ => {}
        }
    }
    Some(found)
}

/// `-lname`, as opposed to nvcc's own options that start the same.
fn is_library(arg: &str) -> bool {
    arg.starts_with("-l") && !is_in("-lib -link -ldir -lto -ltoir", arg) && !arg.contains([':', '='])
}

#[cfg(test)]
mod tests {
    fn understand(line: &str) -> Option<super::Understood> {
        super::understand(&shlex::split(line).unwrap())
    }

    #[test]
    fn everyday_flags_are_understood() {
        let found = understand("-O3 -std=c++17 -I inc -DX=1 -Xcompiler -Wall,-fPIC -Llib -lfoo -lineinfo a.o").unwrap();
        assert_eq!(
            (found.library_folders, found.libraries, found.files),
            (vec!["lib".into()], vec!["foo".into()], vec!["a.o".into()])
        );
        assert!(found.has_debug_info);
    }

    #[test]
    fn flags_that_read_or_write_more_are_not() {
        for line in [
            "--keep",
            "-Xcompiler -march=native",
            "-Xcompiler=--coverage",
            "--options-file x",
            "-Xlinker -T,x",
            "-MD",
            "-lib",
            "-Xcompiler -Wl,-Tx",
            "-Xcompiler -g",
        ] {
            assert_eq!(understand(line), None, "{line}");
        }
    }
}
