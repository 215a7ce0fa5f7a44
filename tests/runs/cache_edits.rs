//! After each of a series of random edits, the cache must give what plain nvcc gives.
//!
//! `MATRIX_TEST_EDITS` sets the number of edits, `MATRIX_TEST_SEED` sets the random seed, and `MATRIX_TEST_TOOLKIT`
//! sets the value of `toolkits`.

use crate::fake_gpu::with_fake_driver;
use crate::support::*;

const DEFAULT_EDITS: u64 = 10;
const MAIN: &str = r#"
#include <cstdio>
#include "a.h"
#include <b.h>
#include "twin/one.h"
#include "twin/two.h"
#define HAS __has_include
#if HAS("optional.h")
#include "optional.h"
#else
#define OPTIONAL 0
#endif
#ifndef FLAG
#define FLAG 0
#endif
extern "C" int library();
__device__ int on_device = A + B + OPTIONAL + FLAG;
int main() { printf("%d %d %d %d %d %s\n", A, B, OPTIONAL, FLAG, library(), __FILE__); }
"#;
/// `N` stands for a digit. The digits repeat, so that a series returns to states that the cache has seen.
const EDITS: [&str; 22] = [
    "echo '#define A N' > a.h",
    "touch -r a.h ../stamp; echo '#define A N' > a.h; touch -r ../stamp a.h",
    "echo '#define A N' > ../new; mv ../new a.h",
    "echo '#define A N' > real/a.h; ln -sf real/a.h a.h",
    "test N = 1 && echo broken > a.h || echo '#define A N' > a.h",
    "mkdir -p first; echo '#define B 1N' > first/b.h",
    "rm -rf first",
    "echo '#define B 2N' > v1/b.h",
    "ln -sfn v$((N % 2 + 1)) system",
    "mv v1 ../swap; mv v2 v1; mv ../swap v2",
    "echo '#define OPTIONAL N' > optional.h",
    "echo '#define OPTIONAL 3N' > v2/optional.h",
    "rm -f optional.h v1/optional.h v2/optional.h",
    "rm twin/two.h; cp -p twin/one.h twin/two.h; test N != 1 || touch -d 2001-01-01 twin/two.h",
    "rm twin/two.h; ln twin/one.h twin/two.h",
    "echo 'int library() { return N; }' | cc -xc -c - -o ../l.o; rm -f lib/libl.a; ar rcD lib/libl.a ../l.o",
    "mkdir -p early; echo 'int library() { return 4N; }' | cc -xc -c - -o ../l.o; rm -f early/libl.a; ar rcD early/libl.a ../l.o",
    "rm -rf early",
    "sed -i 's/-DFLAG=./-DFLAG=N/' case.yaml",
    "echo \"-DFLAG_FILE -O$((N % 3))\" > options",
    "for old in *.cu; do test $old = sourceN.cu || mv $old sourceN.cu; done",
    "touch -d 200N-01-01 *.cu a.h v1/b.h lib/libl.a",
];

/// Applied after an edit that broke the build, so that the failure does not hide the effect of later edits.
const REPAIR: &str = "echo '#define A N' > a.h; rm twin/two.h; cp -p twin/one.h twin/two.h";

pub fn number_from_env(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn random_edits_give_the_same_verdict_and_output_with_and_without_the_cache() {
    let toolkit = std::env::var("MATRIX_TEST_TOOLKIT").unwrap_or("12.4".into());
    let case =
        "flags: [-Ifirst, -isystem, system, -DFLAG=0, --options-file, options]\nlink_flags: [-Learly, -Llib, -ll]";
    let project = with_fake_driver(Project::new(&[
        ("matrix.yaml", &format!("toolkits: {toolkit}\narchs: sm_90\ncases: c")),
        ("c/case.yaml", case),
        ("c/options", "-O0"),
        ("c/source0.cu", MAIN),
        ("c/a.h", "#define A 0\n"),
        ("c/real/a.h", ""),
        ("c/v1/b.h", "#define B 0\n"),
        ("c/v2/b.h", "#define B 9\n"),
        ("c/twin/one.h", "#pragma once\nstruct Twin {};\n"),
        ("c/lib/README", ""),
    ]));
    project.sh(&format!("cd c; ln -s v1 system; cp -p twin/one.h twin/two.h; {}", EDITS[15].replace('N', "0")));
    let observe = |how: &str| {
        let cell = project.matrix(&format!("run {how}")).cell("c");
        let log = cell.log_content.text();
        let output = log.split_once("$ $BUILD/program\n").map(|(_, output)| output.to_owned());
        ((cell.outcome, cell.stage, cell.error, output), cell.steps[0].cached)
    };
    let (mut random, mut hits, mut passes) = (number_from_env("MATRIX_TEST_SEED", 1), 0, 0);
    let (mut history, mut is_broken) = (Vec::new(), false);
    let edits = number_from_env("MATRIX_TEST_EDITS", DEFAULT_EDITS);
    for _ in 0..edits {
        random = next_random(random);
        let digit = ((random >> 20) % 4).to_string();
        let edit = if is_broken { REPAIR } else { EDITS[(random >> 33) as usize % EDITS.len()] };
        let edit = edit.replace("OPTIONAL", "@").replace('N', &digit).replace('@', "OPTIONAL");
        project.sh(&format!("cd c; {edit}"));
        history.push(edit);
        let ((cached, is_hit), (plain, _)) = (observe(""), observe("--no-cache"));
        assert_eq!(cached, plain, "after:\n{}", history.join("\n"));
        hits += u64::from(is_hit);
        is_broken = cached.3.is_none();
        passes += u64::from(!is_broken);
    }
    println!("{edits} edits: {hits} compiles came from the cache, and {passes} programs ran");
    assert!(hits > 0 && passes > edits / 4);
}
