//! The entries, and the order in which they are tried.

use super::{
    Diagnosis, Diagnostic, Entry, Evidence, Severity, deprecation,
    facts::LogContext,
    log::is_warning,
    pattern::{Pattern, pattern},
};
use itertools::{Itertools, chain};
use std::sync::LazyLock;

/// The most distinct errors that are read from a log. Further ones only repeat the same causes.
const MAX_ERRORS: usize = 500;

/// One YAML file of the catalogue, which is parsed on first use.
pub(super) struct Chapter {
    pub title: &'static str,
    yaml: &'static str,
    entries: std::sync::OnceLock<Vec<Entry>>,
}

impl Chapter {
    const fn new(title: &'static str, yaml: &'static str) -> Self {
        Self { title, yaml, entries: std::sync::OnceLock::new() }
    }

    pub fn entries(&self) -> &[Entry] {
        let parse = || serde_saphyr::from_str(self.yaml).unwrap_or_else(|error| panic!("{}: {error}", self.title));
        self.entries.get_or_init(parse)
    }
}

/// Tried on a build tool's error, in order.
static BUILD: [Chapter; 6] = [
    Chapter::new("nvcc and its options", include_str!("catalogue/options.yaml")),
    Chapter::new("Architectures and hardware limits", include_str!("catalogue/hardware.yaml")),
    Chapter::new("Linking", include_str!("catalogue/link.yaml")),
    Chapter::new("Names and headers", include_str!("catalogue/names.yaml")),
    Chapter::new("The CUDA language", include_str!("catalogue/language.yaml")),
    Chapter::new("Host compilers and C++ standards", include_str!("catalogue/host.yaml")),
];

/// Tried on every line, since these messages have no common form. Causes come before their symptoms.
static ANY_LINE: [Chapter; 2] = [
    Chapter::new("Setting up a build", include_str!("catalogue/setup.yaml")),
    Chapter::new("Loading and running", include_str!("catalogue/run.yaml")),
];

/// Tried on a build tool's error where nothing else fits.
static GENERAL: Chapter = Chapter::new("General errors", include_str!("catalogue/general.yaml"));

pub(super) fn chapters() -> impl Iterator<Item = &'static Chapter> {
    chain!(&BUILD, &ANY_LINE, [&GENERAL])
}

/// The pattern that matches each compiler's message for a name that is not declared.
pub(super) fn missing_name_pattern() -> &'static Pattern {
    let entry = BUILD.iter().flat_map(Chapter::entries).find(|entry| entry.id == "name-too-new");
    &entry.expect("the catalogue has this entry").line
}

/// The stock entries, and a project's own entries, which take precedence. Stock entries are parsed on first use.
pub struct Catalogue {
    own: Vec<Entry>,
}

impl Catalogue {
    pub fn new(own: Vec<Entry>) -> Self {
        Self { own }
    }

    /// The cause of this failure. Errors after the first are ignored, since they may only follow from it.
    pub fn diagnose(&self, evidence: &Evidence) -> Option<Diagnosis> {
        let context = LogContext::new(*evidence);
        let first = context.log.build_errors().next().map(|error| error.line);
        let specific = self.match_own_entries(&context).next().or_else(|| Some(match_build_error(&context, first?)?.1));
        specific
            .or_else(|| match_any_line(&context).into_iter().next())
            .or_else(|| match_general_error(&context, first?))
    }

    /// Every fault that a log of any build or run shows, once each.
    pub fn explain(&self, log: &str) -> Vec<Diagnosis> {
        let context = LogContext::new(Evidence { log, ..Evidence::default() });
        let errors =
            context.log.build_errors().unique_by(|error| (context.log.line(error.line), error.is_first_of_tool));
        let elsewhere = match_any_line(&context);
        let explained = errors.take(MAX_ERRORS).filter_map(|error| match match_build_error(&context, error.line) {
            Some((entry, found)) if error.is_first_of_tool || entry.independent => Some(found),
            None if error.is_first_of_tool && elsewhere.is_empty() => match_general_error(&context, error.line),
            _ => None,
        });
        let mut found = explained.collect_vec();
        // A program whose PTX the JIT rejects also reports `invalid-ptx`, which adds nothing to the JIT's own error.
        let has_no_build_error = found.is_empty();
        found.extend(elsewhere.into_iter().filter(|symptom| has_no_build_error || symptom.id != "invalid-ptx"));
        chain!(self.match_own_entries(&context), found)
            .unique_by(|found| (found.id.clone(), found.remedy.clone().ok_or(found.fix.clone())))
            .collect()
    }

    /// Every distinct error and deprecation warning of a build.
    pub fn diagnostics(&self, evidence: &Evidence) -> Vec<Diagnostic> {
        // The errors of a build that kept going are from several stages.
        let context = LogContext::new(Evidence { stage: None, ..*evidence });
        let log = &context.log;
        let diagnostic = |severity, index, diagnosis| {
            let crate::record::SourceMessage { file, line, message } = log.source_message(index);
            Diagnostic { severity, file, line, message, source: log.quoted_source(index), diagnosis }
        };
        let has_build_failed = evidence.stage.is_some_and(|stage| stage < crate::cuda::Stage::Load);
        let errors = if has_build_failed { log.build_errors().collect() } else { Vec::new() };
        let errors = errors.into_iter().unique_by(|error| log.summary(error.line)).take(MAX_ERRORS).map(|error| {
            let own = || self.own.iter().find_map(|entry| entry.apply(&context, error.line));
            let stock = || {
                match_build_error(&context, error.line).filter(|(entry, _)| error.is_first_of_tool || entry.independent)
            };
            diagnostic(Severity::Error, error.line, own().or_else(|| Some(stock()?.1)))
        });
        let deprecations = log.output().filter_map(|(line, text)| Some((line, deprecation::name_in(text)?)));
        let deprecations = deprecations
            .unique_by(|(line, name)| (log.source_message(*line).file, log.source_message(*line).line, name.clone()));
        let deprecations = deprecations
            .take(MAX_ERRORS)
            .map(|(line, name)| diagnostic(Severity::Deprecation, line, Some(deprecation::diagnose(&name))));
        errors.chain(deprecations).collect()
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        let found = super::findings::EXAMPLES.iter().map(|example| example.id.as_str());
        self.entries().map(|entry| entry.id.as_str()).chain(found).unique()
    }

    pub fn is_own(&self, id: &str) -> bool {
        self.own.iter().any(|entry| entry.id == id)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.own.iter().chain(chapters().flat_map(|chapter| chapter.entries()))
    }

    fn match_own_entries(&self, context: &LogContext) -> impl Iterator<Item = Diagnosis> {
        self.own.iter().filter_map(|entry| context.log.output().find_map(|(line, _)| entry.apply(context, line)))
    }
}

fn match_build_error(context: &LogContext, line: usize) -> Option<(&'static Entry, Diagnosis)> {
    let line = context.log.most_informative_error(line);
    BUILD.iter().flat_map(Chapter::entries).find_map(|entry| Some((entry, entry.apply(context, line)?)))
}

fn match_general_error(context: &LogContext, line: usize) -> Option<Diagnosis> {
    GENERAL.entries().iter().find_map(|entry| entry.apply(context, line))
}

/// The first cause that any line shows, followed by the causes on other lines that are independent of it.
fn match_any_line(context: &LogContext) -> Vec<Diagnosis> {
    let entries = || ANY_LINE.iter().flat_map(Chapter::entries);
    // With all patterns joined, a long log is searched once and not once for each entry.
    static ANY: LazyLock<Pattern> = LazyLock::new(|| {
        let patterns = ANY_LINE.iter().flat_map(Chapter::entries).map(|entry| entry.line.as_str());
        let all = patterns.map(|text| format!("(?:{text})")).join("|");
        Pattern::new(&pattern!(r"\(\?<\w+>").replace_all(&all, "(?:")).expect("valid patterns joined")
    });
    let harmless =
        pattern!(r"\[ *(?:OK|RUN|PASSED) *\]|\b(?:PASSED|Passed|as expected)\b|\.\.\. ok$|\bnote(?: #[\w-]+)?: ");
    let reports = |(_, line): &(usize, &str)| ANY.is_match(line) && !is_warning(line) && !harmless.is_match(line);
    let lines = context.log.output().filter(reports).unique_by(|(_, line)| *line).take(MAX_ERRORS).collect_vec();
    let fitting = entries()
        .flat_map(|entry| lines.iter().filter_map(move |&(line, _)| Some((line, entry, entry.apply(context, line)?))));
    let each_line_once = fitting.unique_by(|(line, ..)| *line).enumerate();
    each_line_once
        .filter(|(rank, (_, entry, _))| *rank == 0 || entry.independent)
        .map(|(_, (.., found))| found)
        .collect()
}
