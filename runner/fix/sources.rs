//! Applying the rules to the source files in which a build failed.

use super::rule::{RULES, Rewrite, preamble_edit};
use super::sites::{CppFile, Site};
use super::source_file::Edit;
use crate::cuda::Version;
use itertools::Itertools;
use regex::Regex;
use std::collections::HashSet;
use std::sync::LazyLock;

/// An error of a build.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BuildError {
    /// None if it was reported in another file.
    pub line: Option<u32>,
    /// The message followed by its diagnosed cause, which may mention a name that the message does not.
    pub message: String,
    pub cuda: Version,
    /// A header that declares the missing name.
    pub missing_header: Option<String>,
}

impl BuildError {
    pub fn words(&self) -> impl Iterator<Item = &str> {
        static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\w+").unwrap());
        WORD.find_iter(&self.message).map(|word| word.as_str())
    }

    fn names(&self, site: &Site) -> bool {
        let last = site.name.rsplit("::").next().unwrap_or_default();
        self.words().contains(last) || (site.name.contains('.') && self.message.contains(&site.name))
    }

    fn is_at(&self, site: &Site) -> bool {
        self.line.is_some_and(|line| site.lines.contains(&line))
    }
}

/// What the rules do to one source file.
#[derive(Default)]
pub struct SourceRepairs {
    pub edits: Vec<Edit>,
    pub summaries: Vec<String>,
    /// The lines that a person must fix, each with the reason.
    pub manual_fixes: Vec<(u32, String)>,
}

pub fn repair(text: &str, is_header: bool, errors: &[BuildError]) -> SourceRepairs {
    let mut file = CppFile::parse(text);
    file.is_header = is_header;
    let namespaces = file.used_namespaces();
    let spellings = |name: &str| {
        let qualified = namespaces.iter().map(|namespace| format!("{namespace}::{name}"));
        std::iter::once(name.to_owned()).chain(qualified).collect_vec()
    };
    let sites =
        file.sites(&|name| spellings(name).iter().any(|name| RULES.iter().any(|rule| rule.pattern.is_match(name))));

    let (mut repairs, mut handled) = (SourceRepairs::default(), HashSet::new());
    for rule in RULES.iter() {
        let is_about = |error: &BuildError, site: &Site| {
            let has_changed = error.cuda >= rule.since;
            // A removed name can also fail in earlier releases: as a deprecation under -Werror, or once its header is
            // replaced.
            let fits_version = has_changed || (rule.covers_all_uses() && error.names(site));
            let fits_place = error.is_at(site) || (site.is_in_macro && error.names(site));
            fits_version && fits_place && rule.error.as_ref().is_none_or(|text| error.message.contains(text))
        };
        let is_reported = |site: &Site| errors.iter().any(|error| is_about(error, site));
        let matching = sites.iter().filter(|site| spellings(&site.name).iter().any(|name| rule.pattern.is_match(name)));
        let matching = matching.collect_vec();
        let broken: HashSet<&str> = matching.iter().filter(|site| is_reported(site)).map(|site| &*site.name).collect();
        for site in matching.iter().filter(|site| broken.contains(&*site.name)) {
            // Without its namespace, a name may be the project's own.
            let is_fully_qualified = rule.pattern.is_match(&site.name);
            let is_broken = if is_fully_qualified {
                is_reported(site) || (rule.covers_all_uses() && !site.is_guarded)
            } else {
                errors.iter().any(|error| is_about(error, site) && error.names(site))
            };
            if !is_broken || handled.contains(&site.range.start) {
                continue;
            }
            let Some(rewrite) = spellings(&site.name).iter().find_map(|name| rule.rewrite(name, site, &file)) else {
                continue;
            };
            handled.insert(site.range.start);
            match rewrite {
                Rewrite::Edits { edits, summary } => {
                    repairs.edits.extend(edits);
                    repairs.summaries.push(summary);
                }
                Rewrite::NeedsJudgment(why) => {
                    repairs.manual_fixes.push((*site.lines.start(), format!("{}: {why}", site.name)));
                }
            }
        }
    }

    for error in errors {
        let is_repaired = sites.iter().any(|site| handled.contains(&site.range.start) && error.is_at(site));
        if is_repaired {
            continue;
        }
        let Some((header, line)) = error.missing_header.as_ref().zip(error.line) else { continue };
        // A header that defines a version is needed before the first test of a version.
        let is_version_test = |line: &str| line.trim_start().starts_with("#if") && line.contains("VERSION");
        let is_before_need = |line: &&str| !(header.contains("version") && is_version_test(line));
        let offset = text
            .split_inclusive('\n')
            .take(line.saturating_sub(1) as usize)
            .take_while(is_before_need)
            .map(str::len)
            .sum();
        if let Some(edit) = preamble_edit(text, file.preamble_for(offset), &format!("#include <{header}>")) {
            repairs.edits.push(edit);
            repairs.summaries.push(format!("included <{header}>"));
        }
    }
    repairs
}

#[cfg(test)]
mod tests {
    use super::super::source_file::apply_edits;
    use super::*;

    fn repaired(text: &str, line: u32, message: &str) -> String {
        let error =
            BuildError { line: Some(line), message: message.into(), cuda: Version::new(13, 0), missing_header: None };
        String::from_utf8(apply_edits(text.as_bytes(), repair(text, false, &[error]).edits)).unwrap()
    }

    #[test]
    fn comments_strings_longer_names_and_guarded_code_stay() {
        let text = "// cudaThreadExit()\n#define END cudaThreadExit()\nvoid f() { puts(\"cudaThreadExit\"); cudaThreadExit();\n\
                    my::cudaThreadExit(); cudaThreadExitAll();\n#if CUDART_VERSION < 4000\ncudaThreadExit();\n#endif\n}";
        let wanted = text
            .replace("END cudaThreadExit", "END cudaDeviceReset")
            .replace("\"); cudaThreadExit", "\"); cudaDeviceReset");
        assert_eq!(repaired(text, 3, "identifier \"cudaThreadExit\" is undefined"), wanted);
    }

    #[test]
    fn a_tuples_member_get_becomes_the_free_function_from_the_inside_out() {
        let once = repaired("int a = p->template get<1>() + t.get<0>().get<2>();", 1, "tuple has no member \"get\"");
        assert_eq!(once, "int a = thrust::get<1>(*p) + thrust::get<0>(t).get<2>();");
    }

    #[test]
    fn a_base_class_goes_with_its_punctuation() {
        for (bases, wanted) in [(" : public @", ""), (" : @, public B", " : public B"), (" : B, public @", " : B")] {
            let text = format!("struct A{} {{}};", bases.replace('@', "thrust::unary_function<int, int>"));
            assert_eq!(repaired(&text, 1, "no member"), format!("struct A{wanted} {{}};"));
        }
    }

    #[test]
    fn a_case_that_another_falls_through_to_keeps_its_statements() {
        let text = "int f(int e) { switch (e) {\ncase 0:\ncase CUFFT_PARSE_ERROR: return 1;\ncase CUFFT_LICENSE_ERROR: return 2;\n} }";
        let guard = "#if CUFFT_VER_MAJOR < 12";
        assert!(repaired(text, 3, "").contains(&format!("{guard}\ncase CUFFT_PARSE_ERROR:\n#endif\n return 1;")));
        assert!(repaired(text, 4, "").contains(&format!("{guard}\ncase CUFFT_LICENSE_ERROR: return 2;\n#endif\n")));
    }

    #[test]
    fn a_field_is_replaced_only_where_the_compiler_misses_it() {
        let text =
            "int f(cudaDeviceProp *p, Own own) {\nint a = p[1].clockRate + p->clockRate;\nreturn own.clockRate; }";
        let after = repaired(text, 2, "class \"cudaDeviceProp\" has no member \"clockRate\"");
        let calls =
            "compat_device_attribute(&p[1], cudaDevAttrClockRate) + compat_device_attribute(p, cudaDevAttrClockRate)";
        assert!(after.contains(calls) && after.contains("own.clockRate"), "{after}");
        assert_eq!(after.matches("static inline int compat_device_attribute").count(), 1);
    }
}
