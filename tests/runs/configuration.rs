//! Reading matrix.yaml and case.yaml. These tests need no toolkit, network or Docker.

use crate::support::*;

#[test]
fn encoding_line_ends_and_yaml_style_do_not_change_the_matrix() {
    let clean = "toolkits: [12.10]\narchs: [sm_90]\nlink: [static]\ncases: [a.cu]\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = Project::offline("");
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        utf16,
        "toolkits: 12.10\rarchs: sm_90\rlink: static\rcases: a.cu".into(),
        "\u{feff}toolkits: 12.10 # größe\r\narchs: SM_90\r\nlink: Static\r\ncases: a.cu".into(),
        "---\ntoolkits:\n  12.10:\narchs: &archs\n- sm_90\nlink: [static,]\ncases: [./a.cu, a.*]\nprofiles: { x: { archs: *archs } }".into(),
    ] {
        std::fs::write(project.root.join("matrix.yaml"), saved).unwrap();
        assert_eq!(project.list(""), ["a/12.10/sm_90/static"]);
    }
}

#[test]
fn a_mistake_is_reported_with_its_line_and_a_hint() {
    for (yaml, case, place, hint) in [
        ("cases: a.cu\narch: [sm_90]", "", "matrix.yaml:2", "did you mean `archs`"),
        ("cases: a.cu\narchs:\n - sm_90\n - sm90x", "", "matrix.yaml:4", "not an architecture"),
        ("cases: a.cu\narchs: [sm_80 sm_90]", "", "matrix.yaml:2", "[sm_80, sm_90]"),
        ("cases: b", "cmake: .", "case.yaml:1", "{ source: . }"),
        ("cases: a.cu\nlink: [statik]", "", "matrix.yaml:2", "did you mean `static`"),
        ("cases: a.cu\ncases: b", "", "matrix.yaml:2", "cases"),
        ("cases: [a.cu, c/*]", "", "matrix.yaml:1", "nothing matches"),
        ("cases: [a.cu, {name: a, path: b}]", "", "matrix.yaml:1", "two cases are named"),
        ("cases: a.cu\ntoolkits:\n  x: { imag: y }", "", "matrix.yaml:3", "did you mean `image`"),
        ("cases: a.cu\ntoolkits: [system]", "", "matrix.yaml:2", "no source"),
        ("cases: a.cu\nexclude: [{ variant: debug }]", "", "matrix.yaml:2", "never applies"),
        ("cases: a.cu\nexclude:\n- cuda: >=12", "", "matrix.yaml:3", "in quotes"),
        ("cases: b", "\nexpect: { fails: lnk }", "case.yaml:2", "did you mean `link`"),
        ("cases: b", "expect: { fails: link, because: library-not-link }", "case.yaml:1", "library-not-linked"),
        ("cases: b", "expect: { when: { cuda: '>13, <12' }, fails: link }", "case.yaml:1", "no version"),
        (
            "cases: b",
            "expect:\n- { when: { cuda: '>=12' }, fails: link }\n- { when: { cuda: 13, link: static }, fails: compile }",
            "case.yaml:3",
            "earlier rule",
        ),
        ("cases: b", "expect: { when: { arch: sm_90, code: ptx }, fails: load }", "case.yaml:1", "never applies"),
        ("cases: b", "expect: { when: { case: z }, fails: link }", "case.yaml:1", "no case matches"),
        ("cases: b", "commands: { build: make }\nexpect: { fails: run }", "case.yaml:2", "no `run` command"),
        (
            "cases: b",
            "exclude: { arch: sm_80 }\nexpect: { when: { arch: sm_80 }, fails: link }",
            "case.yaml:2",
            "excludes",
        ),
        ("cases: b", "expect: { fails: verify }", "case.yaml:1", "can never fail"),
        ("cases: b", "flags: [-arch=sm_80]", "case.yaml:1", "`archs:`"),
        ("cases: b", "run: { stdout: '(' }", "case.yaml:1", "regular expression"),
        ("cases: b", "rdc:\nflags: -G", "case.yaml:1", "`true` or `false`"),
        ("cases: b", "run: { timeout: soon }", "case.yaml:1", "60s"),
        ("cases: b", "cmake: { source: nowhere }", "case.yaml:1", "no CMakeLists.txt"),
        ("cases: b", "kernel: { name: k, args: [{ type: u8, expect: [300] }] }", "case.yaml:1", "does not fit"),
    ] {
        let project = Project::offline(yaml);
        project.write("b/case.yaml", case);
        project.matrix("run").exits(2).says(place).says(hint);
        assert!(!project.root.join("reports").exists());
    }
}

#[test]
fn input_over_a_size_limit_is_refused() {
    let bomb = format!("cases:\n- {{ flags: &f [{}] }}\n{}", "-g,".repeat(5000), "- { flags: *f }\n".repeat(20_000));
    let many =
        |name: &str, count| (0..count).map(|index| format!("{name}{index}: {{}}")).collect::<Vec<_>>().join(", ");
    for (yaml, limit) in [
        (bomb, "1000000 values"),
        (format!("profiles: {}", "{ a: { profiles: ".repeat(100_000)), "64 levels"),
        (format!("cases: a.cu\n#{}", "x".repeat(5 << 20)), "4 MiB"),
        (
            format!("cases: a.cu\nvariants: {{ {} }}\ntoolkits: {{ {} }}", many("v", 2000), many("12.", 200)),
            "1000000 cells",
        ),
    ] {
        Project::offline(&yaml).matrix("list").exits(2).says(limit);
    }
    Project::offline("").matrix("list --config /dev/zero").exits(2).says("4 MiB");
}

#[test]
fn a_thousand_cases_may_share_an_anchor() {
    let cases: String = (0..1000).map(|index| format!("- {{ name: c{index}, path: a.cu, archs: *archs }}\n")).collect();
    let project = Project::offline(&format!("toolkits: 12.8\narchs: &archs [sm_90]\ncases:\n{cases}"));
    assert_eq!(project.list("").len(), 1000);
}

#[test]
fn the_name_of_a_case_file_may_have_capitals() {
    let project = Project::offline("toolkits: 12.8\narchs: sm_80\ncases: b");
    project.write("b/Case.YML", "archs: sm_90");
    assert_eq!(project.list(""), ["b/12.8/sm_90"]);
}

#[test]
fn two_case_files_in_one_folder_are_refused() {
    let project = Project::offline("toolkits: 12.8\narchs: sm_80\ncases: b");
    project.write("b/Case.YML", "archs: sm_90");
    project.write("b/case.yaml", "");
    project.matrix("list").exits(2).says("Case.YML and ");
}

#[test]
fn two_matrix_files_in_one_folder_are_refused() {
    let project = Project::offline("toolkits: 12.8\narchs: sm_80\ncases: b");
    project.write("matrix.yml", "");
    project.matrix("list").exits(2).says("matrix.yml exist, and only one");
}
