//! `when:` and `exclude:`: which cells a rule is about.

use super::axes::{Compiler, DriverChoice};
use super::list::{Item, List, NoMap, One, choice_item, map_item};
use super::yaml::suggest;
use crate::cuda::{Arch, Capability, CodeKind, Link, Version, VersionRange};
use anyhow::Result;
use std::cmp::Ordering;

/// Selects cells. Every key that is given must match. A key with a list matches if any of its values does.
#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Selector {
    /// A range of versions, such as ">=11.8, <13".
    pub cuda: List<VersionRange>,
    /// An architecture, or a bound on its lowest capability such as "<sm_80".
    pub arch: List<ArchCondition>,
    /// Whether the binary holds machine code, or PTX alone.
    pub code: Option<One<CodeCondition>>,
    pub link: List<Link>,
    pub variant: List<String>,
    pub toolkit: List<String>,
    pub compiler: List<Compiler>,
    /// A value of `drivers`. Without that axis, every cell has `host`.
    pub driver: List<DriverChoice>,
    /// A case's name; `*` is a wildcard.
    pub case: List<NamePattern>,
}

map_item!(Selector);

/// The values of a cell that a selector tests. A value that is not known matches no test.
#[derive(Clone, Copy)]
pub struct CellCoordinates<'a> {
    pub case: &'a str,
    pub toolkit: &'a str,
    pub cuda: Option<Version>,
    pub arch: Option<&'a Arch>,
    pub link: Option<Link>,
    pub variant: Option<&'a str>,
    pub compiler: Option<Compiler>,
    pub driver: DriverChoice,
}

impl Selector {
    pub fn matches(&self, cell: &CellCoordinates) -> bool {
        fn matches_any<T>(list: &List<T>, test: impl Fn(&T) -> bool) -> bool {
            list.is_empty() || list.iter().any(test)
        }
        matches_any(&self.cuda, |range| cell.cuda.is_some_and(|version| range.contains(version)))
            && matches_any(&self.arch, |test| cell.arch.is_some_and(|arch| test.matches(arch)))
            && self.code.as_ref().is_none_or(|code| cell.arch.is_some_and(|arch| code.matches(arch)))
            && matches_any(&self.link, |link| cell.link == Some(*link))
            && matches_any(&self.variant, |name| cell.variant == Some(name))
            && matches_any(&self.toolkit, |name| cell.toolkit == name)
            && matches_any(&self.compiler, |compiler| cell.compiler == Some(*compiler))
            && matches_any(&self.driver, |driver| cell.driver == *driver)
            && matches_any(&self.case, |pattern| pattern.matches(cell.case))
    }

    /// Whether this selector is certain to match every cell that `other` matches.
    pub(super) fn covers(&self, other: &Self) -> bool {
        fn has_all<T: PartialEq>(wide: &List<T>, narrow: &List<T>) -> bool {
            wide.is_empty() || !narrow.is_empty() && narrow.iter().all(|value| wide.iter().any(|known| known == value))
        }
        let contains = |selector: &Self, version| selector.cuda.iter().any(|range| range.contains(version));
        has_all(&self.arch, &other.arch)
            && self.code.as_deref().is_none_or(|code| other.code.as_deref() == Some(code))
            && has_all(&self.link, &other.link)
            && has_all(&self.variant, &other.variant)
            && has_all(&self.toolkit, &other.toolkit)
            && has_all(&self.compiler, &other.compiler)
            && has_all(&self.driver, &other.driver)
            && has_all(&self.case, &other.case)
            && (self.cuda.is_empty()
                || !other.cuda.is_empty()
                    && Version::all().all(|version| contains(self, version) || !contains(other, version)))
    }

    /// Refuses a selector that no cell of any profile could match.
    pub(super) fn check(&self, toolkits: &[String], variants: &[String]) -> Result<()> {
        if let Some(code) = self.code.as_ref().filter(|code| {
            !self.arch.is_empty()
                && self.arch.iter().all(|test| matches!(test, ArchCondition::Is(arch) if !code.matches(arch)))
        }) {
            return Err(code.0.place.error("`arch` has no such code, so this never applies"));
        }
        if let Some(range) = self.cuda.items.iter().find(|range| !Version::all().any(|v| range.contains(v))) {
            return Err(range.place.error(format!("no version is in `{}`\nhint: join alternatives with ||", **range)));
        }
        let is_version = |name: &str| name.trim_start_matches("nvrtc-").parse::<Version>().is_ok();
        let toolkit_names =
            self.toolkit.items.iter().filter(|name| !is_version(name)).map(|name| ("toolkit", name, toolkits));
        let variant_names = self.variant.items.iter().map(|name| ("variant", name, variants));
        match toolkit_names.chain(variant_names).find(|(_, name, known)| !known.contains(name)) {
            Some((kind, name, known)) => {
                let hint = suggest(name, known.iter().map(String::as_str));
                Err(name.place.error(format!("matrix.yaml has no {kind} `{}`, so this never applies{hint}", **name)))
            }
            None => Ok(()),
        }
    }
}

/// A selector's `arch`: an exact architecture, or a bound on the lowest compute capability.
#[derive(Clone, Debug, PartialEq)]
pub enum ArchCondition {
    Is(Arch),
    Lowest(&'static [Ordering], Capability),
}

impl ArchCondition {
    fn matches(&self, arch: &Arch) -> bool {
        match self {
            Self::Is(wanted) => arch == wanted,
            Self::Lowest(orderings, bound) => orderings.contains(&arch.targets()[0].capability.cmp(bound)),
        }
    }
}

impl Item for ArchCondition {
    type Map = NoMap;

    fn from_text(text: &str) -> Result<Self, String> {
        use Ordering::{Equal, Greater, Less};
        let bounds: [(_, &[_]); 4] =
            [("<=", &[Less, Equal]), (">=", &[Greater, Equal]), ("<", &[Less]), (">", &[Greater])];
        match bounds.iter().find_map(|(sign, orderings)| Some((*orderings, text.strip_prefix(sign)?))) {
            Some((orderings, rest)) => Ok(Self::Lowest(orderings, rest.parse::<Arch>()?.targets()[0].capability)),
            None => text.parse().map(Self::Is),
        }
    }

    fn from_list(members: Vec<String>) -> Result<Self, String> {
        members.join(" ").parse().map(Self::Is)
    }
}

/// A selector's `code`: whether the binary has machine code, or only PTX.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum CodeCondition {
    Machine,
    Ptx,
}

impl CodeCondition {
    fn matches(self, arch: &Arch) -> bool {
        arch.targets().iter().any(|target| target.code == CodeKind::Machine) == (self == Self::Machine)
    }
}

choice_item!(CodeCondition: "a kind of code");

/// A name, or a glob of names.
#[derive(Clone, Debug, PartialEq)]
pub struct NamePattern(pub String);

impl NamePattern {
    /// Whether the values of `--case` select this name. A value that is exactly a case's name is not treated as a
    /// pattern or a list.
    pub fn selects(filters: &[String], name: &str, is_a_name: impl Fn(&str) -> bool) -> bool {
        let (names, lists): (Vec<&String>, Vec<_>) = filters.iter().partition(|filter| is_a_name(filter));
        let patterns = || lists.iter().flat_map(|list| list.split(','));
        let matches = |pattern: &str| Self(pattern.to_owned()).matches(name);
        let mut wanted = patterns().filter(|pattern| !pattern.starts_with('!')).peekable();
        let wants_all = names.is_empty() && wanted.peek().is_none();
        let is_wanted = wants_all || wanted.any(matches) || names.iter().any(|wanted| *wanted == name);
        is_wanted && !patterns().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0 == name || glob::Pattern::new(&self.0).is_ok_and(|pattern| pattern.matches(name))
    }
}

impl Item for NamePattern {
    type Map = NoMap;

    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self(text.to_owned()))
    }
}
