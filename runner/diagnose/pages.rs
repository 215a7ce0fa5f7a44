//! The catalogue as text for people: one entry, or the page of all causes.

use super::{Catalogue, Entry, Evidence, catalogue::chapters, facts::LogContext, findings::EXAMPLES};
use itertools::Itertools;

impl Catalogue {
    /// The entries with this id, for `matrix explain ID`.
    pub fn describe(&self, id: &str) -> Option<String> {
        let describe = |entry: &Entry| {
            let (seen, cause, fix) = illustrate(entry);
            format!("{}\n\ncause: {cause}\nfix:   {fix}\n", seen.lines().map(|line| format!("    {line}")).join("\n"))
        };
        let by_experiment = EXAMPLES.iter().filter(|example| example.id == id);
        let by_experiment = by_experiment.map(|example| format!("cause: {}\nfix:   {}\n", example.cause, example.fix));
        let entries = self.entries().filter(|entry| entry.id == id).map(describe).chain(by_experiment).join("\n");
        (!entries.is_empty()).then(|| format!("{id}\n\n{entries}"))
    }

    /// docs/causes.md, which lists the stock entries.
    pub fn markdown(&self) -> String {
        let mut page = include_str!("preface.md").to_owned();
        let all = || chapters().flat_map(|chapter| chapter.entries().iter().map(|entry| (chapter.title, entry)));
        for (title, firsts) in &all().unique_by(|(_, entry)| &entry.id).chunk_by(|(title, _)| *title) {
            page += &format!("\n## {title}\n");
            for (_, first) in firsts {
                page += &format!("\n### {}\n", first.id);
                for (_, entry) in all().filter(|(_, entry)| entry.id == first.id) {
                    let (seen, cause, fix) = illustrate(entry);
                    page += &format!("\n```text\n{seen}\n```\n\n{}\n\n**Fix:** {}\n", escape(&cause), escape(&fix));
                }
            }
        }
        page += "\n## Found by experiment\n";
        for example in EXAMPLES.iter() {
            page +=
                &format!("\n### {}\n\n{}\n\n**Fix:** {}\n", example.id, escape(&example.cause), escape(&example.fix));
        }
        page
    }
}

/// An entry's example log, with the cause and fix for it. For an entry without an example, its pattern and templates.
fn illustrate(entry: &Entry) -> (String, String, String) {
    let applied = entry.example.as_deref().and_then(|log| {
        let context = LogContext::new(Evidence { log, ..Evidence::default() });
        let found = context.log.output().find_map(|(line, _)| entry.apply(&context, line))?;
        Some((log.trim_end().to_owned(), found.cause, found.fix))
    });
    applied.unwrap_or_else(|| (entry.line.as_str().to_owned(), entry.cause.source.clone(), entry.fix.source.clone()))
}

/// Keeps `__device__` from turning bold, and `<cuda.h>` from being taken for a tag.
fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace("__", r"\_\_").replace('<', r"\<").replace('*', r"\*")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This also shows that no earlier entry hides a later one.
    #[test]
    fn every_stock_entry_explains_its_example() {
        let catalogue = Catalogue::new(Vec::new());
        let misses = catalogue.entries().filter_map(|entry| {
            let log = entry.example.as_deref().unwrap_or_default();
            let found = catalogue.diagnose(&Evidence { log, ..Evidence::default() });
            let fits = found.as_ref().is_some_and(|found| found.id == entry.id && found.cause == illustrate(entry).1);
            (!fits).then(|| format!("{}: {log}\n  gave {found:?}", entry.id))
        });
        let misses = misses.collect_vec();
        assert!(misses.is_empty(), "{}", misses.join("\n"));
    }
}
