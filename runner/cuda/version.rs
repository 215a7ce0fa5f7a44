//! Toolkit versions, and ranges of them.

use std::{fmt, str::FromStr};

/// A CUDA release, such as 12.8. Updates (12.8.1) are the same release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl Version {
    /// Every version that a release could have.
    pub fn all() -> impl Iterator<Item = Self> {
        (1..100).flat_map(|major| (0..30).map(move |minor| Self::new(major, minor)))
    }

    pub const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// From the driver API's encoding, in which 12080 is 12.8.
    pub const fn from_api(encoded: u32) -> Self {
        Self::new(encoded / 1000, encoded % 1000 / 10)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Result<Vec<u32>, _> = text.trim().split('.').map(str::parse).collect();
        match parts.as_deref() {
            Ok([major, minor] | [major, minor, _]) => Ok(Self::new(*major, *minor)),
            Ok([major]) => Err(format!("`{text}` has no minor version; write `{major}.0` or `{major}.x`")),
            _ => Err(format!("`{text}` is not a CUDA version such as 12.8")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// A set of versions: `12.4`, `12` or `12.x`, `>=11, <13`, `!=12.4`, `12.8 || 13.0`.
///
/// A major version alone stands for all of its releases, so `<=12` holds 12.9 and `>12` starts at 13.0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionRange {
    text: String,
    alternatives: Vec<Vec<Bound>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Bound {
    comparator: semver::Comparator,
    /// True for `!=`, which the semver crate does not support.
    negated: bool,
}

impl VersionRange {
    /// Whether the range contains any version later than `version`.
    pub fn has_version_after(&self, version: Version) -> bool {
        Version::all().any(|other| other > version && self.contains(other))
    }

    pub fn contains(&self, version: Version) -> bool {
        let version = semver::Version::new(version.major.into(), version.minor.into(), 0);
        let is_satisfied = |bound: &Bound| bound.comparator.matches(&version) != bound.negated;
        self.alternatives.iter().any(|bounds| bounds.iter().all(is_satisfied))
    }
}

fn parse_bounds(mut text: &str) -> Option<Vec<Bound>> {
    static BOUND: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"^[ ,]*(>=|<=|==|!=|>|<|=)? *([0-9]+(?:\.[0-9]+)?)(?:\.[xX*])?(?:[ ,]+|$)").unwrap()
    });
    let mut bounds = Vec::new();
    while bounds.is_empty() || !text.is_empty() {
        let found = BOUND.captures(text)?;
        let written = found.get(1).map_or("=", |operator| operator.as_str());
        let operator = if matches!(written, "==" | "!=") { "=" } else { written };
        bounds.push(Bound { comparator: format!("{operator}{}", &found[2]).parse().ok()?, negated: written == "!=" });
        text = &text[found[0].len()..];
    }
    Some(bounds)
}

impl FromStr for VersionRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split("||").map(parse_bounds).collect() {
            Some(alternatives) => Ok(Self { text: text.trim().to_owned(), alternatives }),
            None => Err(format!("`{text}` is not a version range such as `12.4`, `12.x` or `>=11.8, <13`")),
        }
    }
}

impl fmt::Display for VersionRange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

super::serde_as_text!(Version);
super::serde_as_text!(VersionRange);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twelve_ten_is_not_twelve_one() {
        let [one, nine, ten] = ["12.1", "12.9", "12.10"].map(|text| text.parse::<Version>().unwrap());
        assert!(one < nine && nine < ten);
    }

    #[test]
    fn ranges_hold_what_they_say() {
        for (range, inside, outside) in [
            ("<11", "10.2", "11.0"),
            ("<=12", "12.9", "13.0"),
            (">12", "13.0", "12.9"),
            (">12.4", "12.5", "12.4"),
            ("12", "12.8", "13.0"),
            ("12.x", "12.0", "11.8"),
            ("12.1", "12.1", "12.10"),
            (">= 11.8, <13", "12.0", "13.0"),
            (">=12 !=12.4", "12.6", "12.4"),
            ("12.8 || 13.0", "13.0", "12.9"),
        ] {
            let range: VersionRange = range.parse().unwrap();
            assert!(range.contains(inside.parse().unwrap()), "{range} holds {inside}");
            assert!(!range.contains(outside.parse().unwrap()), "{range} lacks {outside}");
        }
        for text in ["", "=>12", "12..4", "twelve", "12 ||"] {
            assert!(text.parse::<VersionRange>().is_err(), "{text}");
        }
    }
}
