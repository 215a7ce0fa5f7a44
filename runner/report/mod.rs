//! Writes results as JSON, JUnit, Markdown, HTML and terminal output, and compares and merges them.

// The results, and how they are kept on disk.
mod folder;
mod json;
mod logs;
mod options;
pub mod results;
mod trust;

// What the reports share.
mod cell_notes;
mod evidence;
mod grid;
mod mark;
mod problems;
mod resources;
mod table;
mod working_toolkits;

// The reports.
mod badge;
mod csv;
mod github;
mod junit;
mod markdown;
mod page;
mod terminal;

// Several runs.
mod diff;
mod merge;
mod shards;
mod toolkit_changes;

pub use self::csv::{csv, write_csv};
pub use badge::{badge, write_badge};
pub use diff::{Change, Diff, diff};
pub use folder::{load, prepare, write};
pub use github::{github_annotations, github_summary};
pub use markdown::{markdown, markdown_summary, update_between_markers};
pub use merge::merge;
pub use options::StoredOptions;
pub use results::{AttemptResult, CaseFacts, CellResult, FORMAT, Results, Shard, TargetResult, TestResult};
pub use terminal::{progress_line, terminal};
