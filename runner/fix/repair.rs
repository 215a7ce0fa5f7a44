//! One round of repairs: from the failures of a run to edits of the private copy.

use super::case_file::{self, CaseLocation};
use super::change::BuildChange;
use super::cmake::CMakeFile;
use super::copy::PrivateCopy;
use super::makefile::Makefile;
use super::source_file::Edit;
use super::sources::{self, BuildError};
use crate::config::{Case, Config, Kind, SOURCE_EXTENSIONS, is_source, yaml};
use crate::cuda::Version;
use crate::cuda::nvcc::{self, Args};
use crate::diagnose::{Diagnosis, Diagnostic, Severity};
use crate::record::Outcome;
use crate::report::{CellResult, Results};
use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// One change that was made to one file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Repair {
    pub file: PathBuf,
    pub summary: String,
    /// The case whose failure it is for.
    pub case: String,
}

/// Edits the private copy, and remembers what it changed and what it has tried.
pub struct Repairer {
    pub copy: PrivateCopy,
    pub repairs: IndexSet<Repair>,
    /// The code that a person must fix: each file and line, with the reason.
    pub manual_fixes: IndexSet<(PathBuf, u32, String)>,
    tried: HashSet<(String, BuildChange)>,
}

/// A cell that failed, in the copy.
struct Failure<'a> {
    cell: &'a CellResult,
    case: &'a Case,
    cuda: Version,
}

impl Failure<'_> {
    fn diagnoses(&self) -> impl Iterator<Item = &Diagnosis> {
        let errors = self.cell.diagnostics.iter().filter(|found| found.severity == Severity::Error);
        // For the first error, the cell's own diagnosis is used, because experiments have checked it.
        self.cell.diagnosis.iter().chain(errors.skip(1).filter_map(|error| error.diagnosis.as_ref()))
    }

    fn build_changes(&self) -> Vec<BuildChange> {
        let remedies = self.diagnoses().filter_map(|diagnosis| diagnosis.remedy.as_ref());
        let has_old_architecture = self.diagnoses().any(|diagnosis| diagnosis.id == "arch-too-old");
        let architectures = has_old_architecture.then_some(BuildChange::DropArchitectures(self.cuda));
        remedies.flat_map(BuildChange::all_of).chain(architectures).collect()
    }
}

fn missing_header(diagnosis: &Diagnosis) -> Option<String> {
    let added = Args::parse(&diagnosis.remedy.as_ref()?.add);
    added.0.into_iter().find(|arg| arg.name() == "-include").map(|arg| arg.value)
}

fn is_header(path: &Path) -> bool {
    !path.extension().is_some_and(|end| SOURCE_EXTENSIONS.iter().any(|source| end == *source))
}

impl Repairer {
    pub fn new(copy: PrivateCopy) -> Self {
        Self { copy, repairs: IndexSet::new(), manual_fixes: IndexSet::new(), tried: HashSet::new() }
    }

    /// `config` and `results` are those of the copy. Returns whether anything was changed.
    pub fn repair(&mut self, config: &Config, results: &Results) -> Result<bool> {
        let describe = |cell| {
            let cell: &CellResult = cell;
            let case = config.cases.iter().find(|case| case.name == cell.case)?;
            let cuda = results.toolkits.iter().find(|toolkit| toolkit.name == cell.toolkit)?.cuda?;
            Some(Failure { cell, case, cuda })
        };
        let failures = results.cells.iter().filter(|cell| cell.needs_repair()).filter_map(describe);
        // Later entries of matrix.yaml come first, so that an edit does not move those that are still to come.
        let failures = failures
            .sorted_by_key(|failure| std::cmp::Reverse((failure.case.place.position(), failure.cuda)))
            .collect_vec();
        let mut has_changed = self.repair_sources(&failures)?;
        let mut guarded_cases = HashSet::new();
        for failure in &failures {
            for change in failure.build_changes() {
                // The newest toolkit's guards cover the older ones.
                let is_covered =
                    matches!(change, BuildChange::DropArchitectures(_)) && !guarded_cases.insert(&failure.case.name);
                if self.tried.insert((failure.case.name.clone(), change.clone())) && !is_covered {
                    has_changed |= self.change_build(config, failure, &change)?;
                }
            }
        }
        Ok(has_changed)
    }

    fn edit(&mut self, file: &Path, edits: Vec<Edit>, summaries: &[String], cases: &[&str]) -> Result<bool> {
        let has_changed = self.copy.edit(file, edits)?;
        if has_changed {
            let repair = |(summary, case): (&String, &&str)| Repair {
                file: file.to_owned(),
                summary: summary.clone(),
                case: (*case).to_owned(),
            };
            self.repairs.extend(summaries.iter().cartesian_product(cases).map(repair));
        }
        Ok(has_changed)
    }

    /// The project's own files under a folder of the copy.
    fn files_in(&self, folder: &Path, is_wanted: impl Fn(&Path) -> bool, depth: Option<usize>) -> Vec<PathBuf> {
        let entries = ignore::WalkBuilder::new(folder)
            .parents(false)
            .max_depth(depth)
            .sort_by_file_path(Path::cmp)
            .build()
            .flatten();
        let wanted = entries.map(ignore::DirEntry::into_path).filter(|path| is_wanted(path));
        wanted.map(|path| self.copy.original_of(&path)).filter(|file| self.copy.is_editable(file)).collect()
    }

    /// The case's headers that may be edited.
    fn headers_of(&self, case: &Case) -> Vec<PathBuf> {
        // A case that is a single file may be in a folder that holds anything.
        const MAX_DEPTH_IN_SHARED_FOLDER: usize = 2;
        let depth = if case.owns_folder { None } else { Some(MAX_DEPTH_IN_SHARED_FOLDER) };
        self.files_in(&case.folder, |path| is_source(path) && is_header(path), depth)
    }

    fn repair_sources(&mut self, failures: &[Failure]) -> Result<bool> {
        let mut by_file = IndexMap::<PathBuf, (IndexSet<BuildError>, IndexSet<&str>)>::new();
        let mut headers_by_case = HashMap::new();
        for Failure { cell, case, cuda } in failures {
            let headers = headers_by_case.entry(&case.name).or_insert_with(|| self.headers_of(case));
            // ptxas names no source line, but the compiler's warning before it does.
            let lacks_sync = cell.diagnosis.as_ref().is_some_and(|found| found.id == "warp-intrinsic-needs-sync");
            let is_cause = |found: &&Diagnostic| {
                found.severity == Severity::Error || (lacks_sync && found.message.contains("_sync"))
            };
            let errors = cell.diagnostics.iter().filter(is_cause);
            for (index, error) in errors.enumerate() {
                let Some(file) = &error.file else { continue };
                let diagnosis = if index == 0 { cell.diagnosis.as_ref() } else { error.diagnosis.as_ref() };
                let message = format!("{} {}", error.message, diagnosis.map_or("", |found| &found.cause));
                let error = BuildError {
                    line: error.line,
                    message,
                    cuda: *cuda,
                    missing_header: diagnosis.and_then(missing_header),
                };
                // The error may come from a macro that a header defines.
                let elsewhere =
                    headers.iter().map(|header| (header.clone(), BuildError { line: None, ..error.clone() }));
                for (file, error) in elsewhere.chain([(self.copy.original_of(&case.folder.join(file)), error.clone())])
                {
                    let (errors, cases) = by_file.entry(file).or_default();
                    errors.insert(error);
                    cases.insert(&case.name);
                }
            }
        }
        let mut has_changed = false;
        by_file.retain(|file, _| self.copy.is_editable(file) && file.is_file());
        for (file, (errors, cases)) in by_file {
            let found = sources::repair(&self.copy.read(&file), is_header(&file), &errors.into_iter().collect_vec());
            // Line numbers match the user's file only until the first edit.
            if !self.repairs.iter().any(|repair| repair.file == file) {
                self.manual_fixes.extend(found.manual_fixes.into_iter().map(|(line, why)| (file.clone(), line, why)));
            }
            has_changed |= self.edit(&file, found.edits, &found.summaries, &cases.into_iter().collect_vec())?;
        }
        Ok(has_changed)
    }

    fn change_build(&mut self, config: &Config, failure: &Failure, change: &BuildChange) -> Result<bool> {
        let case = failure.case;
        let sets_standard = Args::parse(&case.file.flags.0.value).has(nvcc::Kind::Standard);
        let edits = match &case.kind {
            // The case's own flag replaces the project's.
            _ if sets_standard && matches!(change, BuildChange::Standard(_)) => {
                self.case_edits(config, case, change)?
            }
            Kind::Program { .. } | Kind::Kernel { .. } => self.case_edits(config, case, change)?,
            Kind::CMake { source, .. } => self.cmake_edits(source, failure.cell, change),
            Kind::Commands { build, .. } if build.contains("cmake") => {
                self.cmake_edits(&case.folder, failure.cell, change)
            }
            Kind::Commands { .. } => {
                let is_makefile = |path: &Path| {
                    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
                    ["makefile", "gnumakefile"].contains(&&*name) || name.ends_with(".mk")
                };
                let edits_of = |file: PathBuf| (Makefile::parse(&self.copy.read(&file)).edit(change), file);
                self.files_in(&case.folder, is_makefile, None).into_iter().map(edits_of).collect()
            }
            Kind::Meson { .. } | Kind::Python { .. } => Vec::new(),
        };
        let mut has_changed = false;
        for (edits, file) in edits {
            has_changed |= self.edit(&file, edits, &[change.to_string()], &[&case.name])?;
        }
        Ok(has_changed)
    }

    fn case_edits(&self, config: &Config, case: &Case, change: &BuildChange) -> Result<Vec<(Vec<Edit>, PathBuf)>> {
        let matrix = config.file.as_ref().map(|file| self.copy.original_of(file));
        let (file, location) = match matrix.zip(case.place.position()) {
            Some((file, (line, column)))
                if !case.owns_folder || case_file::is_written_in_place(&self.copy.read(&file), line, column) =>
            {
                (file, CaseLocation::Entry(line, column))
            }
            _ if case.owns_folder => {
                let file = yaml::file_in(&case.folder, "case")?.unwrap_or(case.folder.join("case.yaml"));
                (self.copy.original_of(&file), CaseLocation::WholeFile)
            }
            _ => return Ok(Vec::new()),
        };
        Ok(vec![(case_file::edit(&self.copy.read(&file), location, change), file)])
    }

    /// Edits the existing settings. If there are none, adds a setting to the failed targets, or else to the whole
    /// project.
    fn cmake_edits(&self, source: &Path, cell: &CellResult, change: &BuildChange) -> Vec<(Vec<Edit>, PathBuf)> {
        let is_script =
            |path: &Path| path.ends_with("CMakeLists.txt") || path.extension().is_some_and(|end| end == "cmake");
        let files =
            self.files_in(source, is_script, None).into_iter().sorted_by_key(|file| file.iter().count()).collect_vec();
        let texts = files.iter().map(|file| self.copy.read(file)).collect_vec();
        let scripts = texts.iter().map(|text| CMakeFile::parse(text)).collect_vec();
        let failed = cell.targets.iter().filter(|target| target.outcome == Outcome::Failed).collect_vec();

        let mut edits = scripts.iter().map(|script| script.edit_settings(change)).collect_vec();
        if edits.iter().all(Vec::is_empty) {
            let for_targets = |script: &CMakeFile| {
                failed.iter().filter_map(|target| script.add_to_target(&target.name, change)).collect()
            };
            edits = scripts.iter().map(for_targets).collect();
            if edits.iter().flatten().count() < failed.len().max(1) {
                let first = scripts
                    .iter()
                    .enumerate()
                    .find_map(|(index, script)| Some((index, script.add_to_project(change)?)));
                return first.map(|(index, edit)| (vec![edit], files[index].clone())).into_iter().collect();
            }
        }
        edits.into_iter().zip(files).collect()
    }
}
