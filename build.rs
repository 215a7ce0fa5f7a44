//! Builds the CUDA call monitor, a small shared library that the binary carries inside itself.

use std::{env, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=monitor");
    // `matrix init --stock` carries these.
    for stock in ["cases", "kernels", "docker"] {
        println!("cargo::rerun-if-changed={stock}");
    }
    let variable = |name| env::var(name).expect("cargo sets this");
    let out = variable("OUT_DIR");
    let build = |name: &str, link_args: &[&str]| {
        let status = Command::new(variable("RUSTC"))
            .args(["--edition=2024", "--crate-type=cdylib", "-Cpanic=abort", "-Copt-level=2", "-Cstrip=symbols"])
            .args(
                ["-nostdlib", "-Wl,-Bsymbolic,-z,nodelete"]
                    .iter()
                    .chain(link_args)
                    .map(|arg| format!("-Clink-arg={arg}")),
            )
            .args(["monitor/lib.rs", "-o"])
            .arg(Path::new(&out).join(name))
            .status();
        assert!(status.expect("rustc starts").success(), "the monitor does not build");
    };
    // The linker needs a file of this name to record the dependency on the real driver. Its content does not matter.
    build("libcuda-driver.so", &[]);
    build("monitor.so", &[&format!("-L{out}"), "-Wl,--no-as-needed,-rpath,$ORIGIN", "-lcuda-driver"]);
}
