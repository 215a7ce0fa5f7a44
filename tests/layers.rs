//! A module may import only the modules that runner/lib.rs lists before it.

use std::path::Path;

#[test]
fn no_module_imports_a_later_one() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("runner");
    let list = std::fs::read_to_string(source.join("lib.rs")).unwrap();
    let layers: Vec<_> = list.lines().filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';')).collect();
    let import = regex::Regex::new(r"crate::(\w+|\{[^;]*\})").unwrap();
    let mut imports = 0;
    for file in walkdir::WalkDir::new(&source).into_iter().flatten().filter(|file| file.file_type().is_file()) {
        let top = file.path().strip_prefix(&source).unwrap().iter().next().unwrap().to_str().unwrap();
        let Some(own) = layers.iter().position(|layer| *layer == top.trim_end_matches(".rs")) else { continue };
        for found in import.captures_iter(&std::fs::read_to_string(file.path()).unwrap()) {
            for name in found[1].split(['{', '}', ',', ' ', ':', '\n']) {
                assert!(!layers[own + 1..].contains(&name), "{} imports {name}", file.path().display());
                imports += 1;
            }
        }
    }
    assert!(imports > 100);
}
