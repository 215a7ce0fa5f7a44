//! Regular expressions that are quick to compile.

use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer, de::Error};

/// The named groups of a match.
pub type Groups = Vec<(String, String)>;

/// A regular expression whose classes (`\w`, `\b`) are ASCII, which compiles many times faster than Unicode.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn new(text: &str) -> Result<Self, regex::Error> {
        let build = |unicode| RegexBuilder::new(text).unicode(unicode).multi_line(true).build();
        build(false).or_else(|_| build(true)).map(Self)
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text.as_bytes())
    }

    /// A group called `name__2` also sets `name`, since two alternatives may not use one name.
    pub fn group_names(&self) -> impl Iterator<Item = &str> {
        self.0.capture_names().flatten().map(shared_name)
    }

    pub fn groups(&self, text: &str) -> Option<Groups> {
        let found = self.0.captures(text.as_bytes())?;
        let group = |name| {
            let value = String::from_utf8_lossy(found.name(name)?.as_bytes());
            Some((shared_name(name).to_owned(), value.into_owned()))
        };
        Some(self.0.capture_names().flatten().filter_map(group).collect())
    }

    /// For each match, the first group that took part in it.
    pub fn all<'t>(&self, text: &'t str) -> impl Iterator<Item = &'t str> {
        self.0
            .captures_iter(text.as_bytes())
            .filter_map(|found| text.get(found.iter().skip(1).flatten().next()?.range()))
    }

    /// What follows the first match.
    pub fn after<'t>(&self, text: &'t str) -> Option<&'t str> {
        text.get(self.0.find(text.as_bytes())?.end()..)
    }

    pub fn replace_all(&self, text: &str, with: &str) -> String {
        String::from_utf8_lossy(&self.0.replace_all(text.as_bytes(), with.as_bytes())).into_owned()
    }
}

fn shared_name(group: &str) -> &str {
    group.rsplit_once("__").map_or(group, |(name, _)| name)
}

/// Reads one regular expression, or a list of alternatives.
impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let alternatives: Vec<String> = super::one_or_more::deserialize(deserializer)?;
        Self::new(&alternatives.join("|")).map_err(D::Error::custom)
    }
}

/// A pattern written in the source, compiled on first use.
macro_rules! pattern {
    ($($part:literal),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<$crate::diagnose::pattern::Pattern> = std::sync::LazyLock::new(|| {
            $crate::diagnose::pattern::Pattern::new(concat!($($part),+)).expect("a valid pattern")
        });
        &*PATTERN
    }};
}
pub(super) use pattern;
