//! Builds the small shared libraries that are embedded in the binary: the CUDA call monitor, and those in `preload/`.

use std::{env, path::Path, process::Command};

/// Returns git's output, which is empty outside a checkout of this project.
fn git(args: &[&str]) -> String {
    let output = Command::new("git").args(["--git-dir", ".git"]).args(args).output().ok();
    let output = output.filter(|output| output.status.success());
    output.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned()).unwrap_or_default()
}

/// Returns the URL of `origin` if it is a plain https address. Any other URL may be local or contain credentials.
fn public_origin() -> String {
    let url = git(&["remote", "get-url", "origin"]);
    let is_plain = |rest: &str| rest.chars().all(|c| c.is_ascii_alphanumeric() || "./-_".contains(c));
    if url.strip_prefix("https://").is_some_and(is_plain) { url } else { String::new() }
}

fn main() {
    println!("cargo::rerun-if-changed=monitor");
    println!("cargo::rerun-if-changed=preload");
    // These folders are embedded for `matrix init --stock`.
    for stock in ["cases", "kernels", "docker"] {
        println!("cargo::rerun-if-changed={stock}");
    }
    // The pipelines that `matrix init` writes install the commit that this binary was built from.
    if Path::new(".git/logs/HEAD").exists() {
        println!("cargo::rerun-if-changed=.git/logs/HEAD");
    }
    println!("cargo::rustc-env=MATRIX_COMMIT={}", git(&["rev-parse", "HEAD"]));
    println!("cargo::rustc-env=MATRIX_ORIGIN={}", public_origin());
    let variable = |name| env::var(name).expect("cargo sets this");
    let out = variable("OUT_DIR");
    let build = |source: &str, name: &str, link_args: &[&str]| {
        let status = Command::new(variable("RUSTC"))
            .args(["--edition=2024", "--crate-type=cdylib", "-Cpanic=abort", "-Copt-level=2", "-Cstrip=symbols"])
            .args(
                ["-nostdlib", "-Wl,-Bsymbolic,-z,nodelete"]
                    .iter()
                    .chain(link_args)
                    .map(|arg| format!("-Clink-arg={arg}")),
            )
            .args([source, "-o"])
            .arg(Path::new(&out).join(name))
            .status();
        assert!(status.expect("rustc starts").success(), "{source} does not build");
    };
    // The linker needs a file of this name to record the dependency on the real driver. Its content does not matter.
    build("monitor/lib.rs", "libcuda-driver.so", &[]);
    build("monitor/lib.rs", "monitor.so", &[&format!("-L{out}"), "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lcuda-driver"]);
    build("preload/realpath.rs", "realpath.so", &[]);
    build("preload/lookups.rs", "lookups.so", &[]);
}
