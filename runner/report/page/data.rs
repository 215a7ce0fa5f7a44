//! The page's data in a compact form: cells refer to texts by number, and texts refer to words by number. model.js
//! unpacks it.

use crate::cuda::Arch;
use crate::cuda::releases::{GENERATIONS, Generation, MAXWELL};
use crate::record::ToolkitFacts;
use crate::report::grid::{Axis, Column, Grid};
use crate::report::mark::{Mark, symbols_by_status, tally};
use crate::report::problems::Problem;
use crate::report::working_toolkits::works_on;
use crate::report::{CellResult, cell_notes};
use crate::text::{plain, plain_text, with_short_paths};
use indexmap::IndexSet;
use itertools::Itertools;
use serde::ser::{SerializeMap, SerializeSeq};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

/// Serializes as the JSON that is embedded in index.html.
pub struct PageData<'a> {
    grid: &'a Grid<'a>,
    problems: &'a [Problem<'a>],
    marks: IndexSet<Mark>,
    heavier: HashMap<*const CellResult, Vec<String>>,
    /// Filled as the cells are written, and written after them. Text 0 is the empty one.
    texts: RefCell<IndexSet<Cow<'a, str>>>,
}

/// Writes the items as they are made, so that they are never all in memory.
struct Streamed<I>(RefCell<I>);

fn streamed<I>(items: I) -> Streamed<I> {
    Streamed(RefCell::new(items))
}

impl<I: Iterator<Item: Serialize>> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        self.0.borrow_mut().try_for_each(|item| list.serialize_element(&item))?;
        list.end()
    }
}

impl Serialize for PageData<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let cells = &self.grid.results.cells;
        let mut problem_of = HashMap::new();
        for (number, problem) in self.problems.iter().enumerate() {
            problem_of.extend(problem.cells.iter().map(|&cell| (std::ptr::from_ref(cell), number)));
        }
        let packed = cells.iter().map(|cell| self.cell(cell, problem_of.get(&std::ptr::from_ref(cell)).copied()));

        let mut page = serializer.serialize_map(None)?;
        page.serialize_entry("run", &self.run())?;
        page.serialize_entry("problems", &streamed(self.problems.iter().map(|problem| self.problem(problem))))?;
        page.serialize_entry("cases", &streamed(self.grid.cases.keys().map(|case| self.case(case))))?;
        page.serialize_entry("cells", &streamed(packed))?;
        let mut words = IndexSet::new();
        let texts = self.texts.take();
        let texts = texts.iter().map(|text| word_numbers(text, &mut words));
        page.serialize_entry("texts", &streamed(texts))?;
        page.serialize_entry("words", &streamed(words.iter().map(|word| with_short_paths(word))))?;
        page.end()
    }
}

/// Commands and logs differ from cell to cell, but are made of the same few words.
fn word_numbers<'a>(text: &'a str, words: &mut IndexSet<Cow<'a, str>>) -> Vec<usize> {
    match plain(text) {
        Cow::Borrowed(text) => text.split(' ').map(|word| words.insert_full(word.into()).0).collect(),
        Cow::Owned(text) => text.split(' ').map(|word| words.insert_full(word.to_owned().into()).0).collect(),
    }
}

impl<'a> PageData<'a> {
    pub fn new(grid: &'a Grid<'a>, problems: &'a [Problem<'a>]) -> Self {
        let marks = grid.results.cells.iter().map(CellResult::mark).collect();
        Self {
            grid,
            problems,
            marks,
            heavier: crate::report::resources::since_previous_toolkit(grid.results),
            texts: RefCell::new(IndexSet::from(["".into()])),
        }
    }

    fn text(&self, text: impl Into<Cow<'a, str>>) -> usize {
        let text = text.into();
        if text.is_empty() { 0 } else { self.texts.borrow_mut().insert_full(text).0 }
    }

    fn optional(&self, text: &'a Option<String>) -> usize {
        self.text(text.as_deref().unwrap_or_default())
    }

    fn run(&self) -> Value {
        let results = self.grid.results;
        let all_plain = |texts: &[String]| texts.iter().map(|text| plain_text(text)).collect::<Vec<_>>();
        let mark = |mark: &Mark| {
            let status: &str = mark.status.into();
            json!({ "status": status, "symbol": mark.symbol(), "word": mark.word(), "text": mark.to_string() })
        };
        let statuses = tally(&results.cells).into_iter().map(|(status, count)| {
            let name: &str = status.into();
            json!({ "name": name, "words": status.words(), "count": count, "urgent": status.needs_attention() })
        });
        let columns = self.grid.columns.iter().enumerate().map(|(position, column)| {
            json!({
                "name": plain(column.name),
                "label": plain(&column.heading()),
                "isShown": self.grid.shows_column(position),
                "facts": column.facts.map(toolkit),
            })
        });
        json!({
            "runner": plain(&results.runner),
            "description": all_plain(&self.grid.run_description()),
            "distrust": all_plain(&results.reasons_to_distrust()),
            "notes": all_plain(&results.notes),
            "successNotes": all_plain(&cell_notes::success_notes(results)),
            "deprecations": all_plain(&cell_notes::deprecations(results)),
            "changes": results.since_baseline.as_ref().map(|changes| all_plain(&changes.summary())),
            "patch": results.patch.as_deref().map(plain),
            "mayHavePatch": results.patch.is_none() && results.may_have_patch(),
            "gpuModels": self.gpu_models(),
            "gpuIsAxis": self.grid.gpu_is_axis,
            "statuses": statuses.collect::<Vec<_>>(),
            "marks": self.marks.iter().map(mark).collect::<Vec<_>>(),
            "symbols": symbols_by_status(),
            "columns": columns.collect::<Vec<_>>(),
        })
    }

    /// Each compute capability, with the architectures of this run whose code it can load, and the toolkits that no longer support it.
    fn gpu_models(&self) -> Vec<Value> {
        let names = self.grid.results.cells.iter().map(|cell| &cell.arch).unique();
        let archs = names.filter_map(|name| Some((name, name.parse::<Arch>().ok()?))).collect_vec();
        let model = |generation: &Generation| {
            let fits = |arch: &Arch| arch.targets().iter().any(|target| target.fits(generation.capability));
            let loadable = archs.iter().filter(|(_, arch)| fits(arch)).map(|(name, _)| name).collect_vec();
            let has_dropped_it = |column: &&Column| {
                column.version.zip(generation.removed).is_some_and(|(cuda, removed)| cuda >= removed)
            };
            let dropped_by =
                self.grid.columns.iter().filter(has_dropped_it).map(|column| plain(column.name)).collect_vec();
            json!({ "capability": generation.capability, "name": generation.name, "archs": loadable, "droppedBy": dropped_by })
        };
        GENERATIONS.iter().filter(|generation| generation.capability >= MAXWELL).map(model).collect()
    }

    fn problem(&self, problem: &Problem<'a>) -> Value {
        let details: Vec<_> = problem.details().into_iter().map(|(name, text)| (name, self.text(text))).collect();
        json!({
            "headline": problem.headline(),
            "scope": plain(&problem.scope()),
            "id": problem.example().diagnosis.as_ref().map(|diagnosis| plain(&diagnosis.id)),
            "mark": self.marks.get_index_of(&problem.example().mark()),
            "urgent": problem.status.needs_attention(),
            "details": details,
        })
    }

    fn case(&self, name: &'a str) -> impl Serialize {
        let facts = self.grid.results.cases.iter().find(|case| case.name == name);
        let lines = self.grid.lines_of(name).into_iter();
        let lines: Vec<_> = lines.map(|line| (line.values.map(|value| self.text(value)), line.cells)).collect();
        let works: Vec<_> = works_on(self.grid, name).iter().map(|sentence| plain_text(sentence)).collect();
        (self.text(name), facts.map_or(0, |facts| self.optional(&facts.description)), works, lines)
    }

    /// A cell as a tuple. The order of its fields must match model.js.
    fn cell(&self, cell: &'a CellResult, problem: Option<usize>) -> impl Serialize {
        let milliseconds = |seconds: f64| (seconds * 1000.0).round() as u64;
        let steps = cell.steps.iter().map(|step| {
            (step.stage, self.text(&step.command), step.exit, milliseconds(step.seconds), u8::from(step.cached))
        });
        let tests = cell.tests.iter().map(|test| {
            (self.text(&test.name), test.outcome, test.stage, milliseconds(test.seconds), self.optional(&test.error))
        });
        let targets = cell.targets.iter().map(|target| {
            (self.text(&target.name), target.outcome, target.stage, None::<u64>, self.optional(&target.error))
        });
        let diagnostics = cell.diagnostics.iter().map(|found| {
            (
                found.severity,
                self.text(found.to_string()),
                found.diagnosis.as_ref().map(|diagnosis| self.text(&diagnosis.fix)),
                self.optional(&found.source),
                found.file.as_ref().zip(found.line).map(|(file, line)| self.text(format!("{file}:{line}"))),
            )
        });
        (
            self.marks.get_index_of(&cell.mark()),
            self.text(&cell.case),
            self.grid.column_position(&cell.toolkit),
            Axis::OF_LINES.map(|axis| self.text(axis.of(cell))),
            problem,
            cell.diagnosis.as_ref().map(|found| [&found.id, &found.cause, &found.fix].map(|text| self.text(text))),
            self.optional(&cell.error),
            cell.notes.iter().map(|note| self.text(note)).collect::<Vec<_>>(),
            steps.collect::<Vec<_>>(),
            (targets.collect::<Vec<_>>(), tests.collect::<Vec<_>>(), diagnostics.collect::<Vec<_>>()),
            self.text(&cell.excerpt),
            &cell.log,
            self.text(&cell.rerun),
            self.optional(&cell.ran_in),
            (
                cell.kernels,
                cell.predicted
                    .as_ref()
                    .map(|predicted| (&predicted.native, &predicted.jit, self.optional(&predicted.jit_driver))),
                cell.resources
                    .iter()
                    .map(|used| {
                        (
                            self.text(&used.kernel),
                            self.text(&used.arch),
                            used.registers,
                            used.stack,
                            used.shared,
                            used.code,
                        )
                    })
                    .collect::<Vec<_>>(),
                self.heavier
                    .get(&std::ptr::from_ref(cell))
                    .into_iter()
                    .flatten()
                    .map(|line| plain_text(line))
                    .collect::<Vec<_>>(),
            ),
        )
    }
}

fn toolkit(facts: &ToolkitFacts) -> Value {
    let optional = |text: &Option<String>| text.as_deref().map(plain_text);
    json!({
        "source": plain(&facts.source),
        "compiler": if facts.nvrtc_only { "NVRTC" } else { "nvcc" },
        "version": optional(&facts.nvcc).or(facts.cuda.map(|version| version.to_string())),
        "host": optional(&facts.host_compiler),
        "contents": plain(&facts.contents.join("\n")),
        "unavailable": optional(&facts.unavailable),
    })
}
