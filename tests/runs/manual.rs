//! The examples of the README and docs/, run as they are printed.

use crate::projects::CMAKE;
use crate::support::*;

const CASE_PAGES: [&str; 2] = ["docs/cases.md", "docs/projects.md"];

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository(page)).unwrap();
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

fn pages() -> Vec<String> {
    let names = repository("docs").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(".md")).map(|name| format!("docs/{name}")).chain(["README.md".into()]).collect()
}

#[test]
fn each_command_works() {
    let mut ran = 0;
    for page in pages() {
        for block in blocks(&page, "sh").into_iter().filter(|block| block.starts_with("matrix ")) {
            let markers = "<!-- matrix:begin -->\n<!-- matrix:end -->\n";
            let mut project = Project::new(&[("kernel.cu", HELLO), ("README.md", markers)]);
            project.put_on_path(std::path::Path::new(env!("CARGO_BIN_EXE_matrix")).parent().unwrap());
            if !block.contains("matrix init") {
                project.write("matrix.yaml", "toolkits: 12.4\narchs: sm_90\ncases: kernel.cu");
                project.sh("matrix run; for name in last-night host-a host-b; do cp -r reports/latest $name; done");
            }
            for line in block.lines() {
                project.sh(&format!("{line}\n"));
                ran += 1;
            }
        }
    }
    assert!(ran >= 9, "{ran}");
}

#[test]
fn each_matrix_file_plans_and_builds() {
    let examples: Vec<_> = pages()
        .iter()
        .filter(|page| !CASE_PAGES.contains(&page.as_str()))
        .flat_map(|page| blocks(page, "yaml"))
        .collect();
    assert!(examples.len() >= 4);
    for example in examples {
        let cases = if example.contains("\ncases:") { "" } else { "cases: tests/*.cu" };
        let yaml = format!("{example}{cases}");
        let project = Project::new(&[
            ("matrix.yaml", &yaml),
            ("tests/a.cu", HELLO),
            ("examples/b/main.cu", HELLO),
            ("docker/debian.Dockerfile", ""),
        ]);
        project.matrix("list").exits(0).says("a/12.8/sm_90");
        project.matrix("run --case a --cuda 12.8 --arch sm_90").exits(0).shows(&[("a", "built")]);
        if example.contains("nightly:") {
            project.matrix("list --profile nightly").exits(0).says("b/13.0/");
        }
    }
}

#[test]
fn each_case_file_builds() {
    let read = |path| std::fs::read_to_string(repository(path)).unwrap();
    let examples = CASE_PAGES.map(|page| blocks(page, "yaml")).concat();
    assert!(examples.len() >= 10);
    for example in examples {
        let (source, verdict) = match example.split(':').next().unwrap() {
            "expect" => ("texture<float> t;".into(), "failed compile"),
            "kernel" => (read("kernels/saxpy/kernel.cu"), "built"),
            _ => (HELLO.into(), "built"),
        };
        let project = Project::new(&[
            ("c/case.yaml", &example),
            ("c/main.cu", &source),
            ("c/CMakeLists.txt", &format!("{CMAKE}add_executable(a main.cu)")),
            ("c/Makefile", "a: main.cu\n\tnvcc main.cu -o a\n"),
        ]);
        // A folder with a build file is a project.
        if !["cmake:", "commands:"].iter().any(|key| example.contains(key)) {
            project.sh("rm c/CMakeLists.txt c/Makefile");
        }
        if example.starts_with("meson:") {
            project.write("c/meson.build", "project('p', 'cuda')\nexecutable('a', 'main.cu')");
        }
        // examples/pytorch-extension is built by another test.
        if example.starts_with("python:") {
            project.write("c/setup.py", "");
            project.matrix("list c --cuda 13.0").exits(0).says("c/13.0/");
            continue;
        }
        if example.contains("triple.cu") {
            project.write("c/triple.cu", "");
        }
        project.matrix("run c --cuda 12.8 --arch sm_90").exits(0).shows(&[("c", verdict)]);
    }
}
