#!/bin/sh
# Builds target/dist/matrix-x86_64-linux.tar.gz: a stripped binary for glibc 2.17 (CentOS 7) and later. Needs micromamba.
# It is not static, because a static binary could not load the driver.
set -eu
cd "$(dirname "$0")/.."
dist=$PWD/target/dist
[ -d "$dist/gcc" ] || micromamba create --quiet --yes --prefix "$dist/gcc" --channel conda-forge gcc_linux-64=13 sysroot_linux-64=2.17
gcc=$dist/gcc/bin/x86_64-conda-linux-gnu-gcc
# conda's GCC would record its own folder as a search path.
"$gcc" -dumpspecs >"$dist/specs"
CC=$gcc CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$gcc \
    RUSTFLAGS="--remap-path-prefix=$HOME=~ -Clink-arg=-specs=$dist/specs" \
    cargo build --release --locked --target-dir "$dist"

binary=$dist/release/matrix
if readelf --version-info --dynamic "$binary" | grep -E 'GLIBC_2\.(1[89]|[2-9][0-9])|RPATH|RUNPATH'; then
    echo "the binary depends on this machine" >&2
    exit 1
fi
tar -czf "$dist/matrix-x86_64-linux.tar.gz" LICENSE -C "$dist/release" matrix
cd "$dist"
sha256sum matrix-x86_64-linux.tar.gz >matrix-x86_64-linux.tar.gz.sha256
