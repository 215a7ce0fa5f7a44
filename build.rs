//! Builds the watcher, a tiny shared library that the binary carries inside itself.

use std::{env, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=watcher");
    // `matrix init --stock` carries these.
    for stock in ["cases", "kernels", "docker"] {
        println!("cargo::rerun-if-changed={stock}");
    }
    let variable = |name| env::var(name).expect("cargo sets this");
    let output = Path::new(&variable("OUT_DIR")).join("watcher.so");
    if variable("CARGO_CFG_TARGET_ARCH") != "x86_64" {
        return std::fs::write(output, []).expect("OUT_DIR can be written to");
    }
    let status = Command::new(variable("RUSTC"))
        .args(["--edition=2024", "--crate-type=cdylib", "-Cpanic=abort", "-Copt-level=2", "-Cstrip=symbols"])
        .args(["-Clink-arg=-nostdlib", "-Clink-arg=-Wl,-z,defs", "watcher/lib.rs", "-o"])
        .arg(output)
        .status();
    assert!(status.expect("rustc starts").success(), "the watcher does not build");
}
