//! What was found out about a failed build by looking at the toolkits and by building the failing file again.

use crate::cuda::Version;
use serde::{Deserialize, Serialize};

/// The nvcc flags to add to or remove from a failing command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Remedy {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub add: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remove: Vec<String>,
}

impl Remedy {
    pub fn adding(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { add: words.into_iter().map(Into::into).collect(), remove: Vec::new() }
    }

    pub fn removing(words: Vec<String>) -> Self {
        Self { add: Vec::new(), remove: words }
    }
}

impl std::fmt::Display for Remedy {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (self.add.join(" "), self.remove.join(" ")) {
            (add, remove) if remove.is_empty() => write!(f, "with {add}"),
            (add, remove) if add.is_empty() => write!(f, "without {remove}"),
            (add, remove) => write!(f, "with {add} in place of {remove}"),
        }
    }
}

/// What a remedy did to the failing command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RemedyOutcome {
    Builds,
    /// The error is gone, and the file has others.
    OtherErrors,
    SameError,
    /// The remedy broke something else, or the command did not finish.
    Unknown,
}

/// The remedies that were tried on a failed compiler call, and the cause that was found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Investigation {
    /// The file that failed to compile. None for a link.
    pub source: Option<String>,
    pub trials: Vec<(Remedy, RemedyOutcome)>,
    pub finding: Option<Finding>,
    /// The last release that had the missing name, and what its header said to use instead.
    pub deprecation: Option<(Version, String)>,
}

impl Investigation {
    pub fn effect_of(&self, remedy: &Remedy) -> Option<RemedyOutcome> {
        self.trials.iter().find(|(tried, _)| tried == remedy).map(|(_, effect)| *effect)
    }
}

/// The cause of a build failure, as an investigation found it. Each `place` is a file and a line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Finding {
    /// Other toolkits have a name or header that this one lacks.
    Absent {
        name: String,
        header: Option<String>,
        present_in: Vec<Version>,
        absent_in: Vec<Version>,
    },
    /// This toolkit declares the name in a header that the file does not include.
    Undeclared {
        name: String,
        header: String,
        remedy: Remedy,
    },
    SignatureDiffers {
        function: String,
        here: String,
        other: Version,
        there: String,
    },
    /// The project's macro has the name of something in a header of the toolkit or the host compiler.
    ProjectMacro {
        name: String,
        place: String,
        header: String,
    },
    /// A macro in a header of the toolkit or the host compiler has the name of something in the project.
    HeaderMacro {
        name: String,
        header: String,
    },
    Namespace {
        name: String,
        place: String,
    },
    /// The project has its own copy of one of the toolkit's libraries.
    Vendored {
        library: String,
        folder: String,
    },
    /// The file tests a version macro before any header has defined it.
    VersionTestedEarly {
        name: String,
        header: String,
        remedy: Remedy,
    },
    /// A file that only includes this header has the same error.
    BrokenHeader {
        header: String,
        host_compiler: String,
    },
    /// The cause is unknown, but this remedy makes the file build.
    Remedy {
        remedy: Remedy,
    },
}
