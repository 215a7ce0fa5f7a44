//! The variables of an entry: what is known about the cell, and about the names that its error mentions.

use super::{
    Evidence,
    log::Log,
    pattern::{Groups, Pattern, pattern},
    tables::{self, Availability},
    template::demangle,
};
use crate::cuda::{Arch, Capability, Version, releases};
use itertools::Itertools;
use minijinja::{Value, context};
use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
};

/// A log with what is known about its cell. Facts that need a pass over the whole log are computed once, on first use.
pub struct LogContext<'a> {
    pub evidence: Evidence<'a>,
    pub log: Log<'a>,
    cuda: OnceCell<Option<Version>>,
    arch: OnceCell<Option<Arch>>,
    commands: OnceCell<String>,
    unlinked: OnceCell<Vec<&'static str>>,
    searches: RefCell<HashMap<String, Option<Groups>>>,
}

impl<'a> LogContext<'a> {
    pub fn new(evidence: Evidence<'a>) -> Self {
        let (cuda, arch, commands, unlinked, searches) = Default::default();
        Self { evidence, log: Log::new(evidence.log), cuda, arch, commands, unlinked, searches }
    }

    /// The toolkit's version, from the evidence or else from the log. It is unknown if the log names two toolkits.
    /// nvidia-smi's "CUDA Version" is ignored, because that is the driver's.
    pub fn cuda(&self) -> Option<Version> {
        let mention = pattern!(
            r"(?:[/\\]cuda[-/]|CUDA[/\\]v|CUDA |tools, release |CUDA compiler identification is NVIDIA )",
            r"(\d\d?\.\d)(?:[/\\,]|\.\d+(?:[/\\ ]|$)|\.targets)",
        );
        let mentioned = || self.log.lines().flat_map(|line| mention.all(line)).all_equal_value().ok()?.parse().ok();
        *self.cuda.get_or_init(|| self.evidence.cuda.or_else(mentioned))
    }

    fn arch(&self) -> Option<&Arch> {
        let target = pattern!(r#"(?:code=[\["\\]*|-arch[= ]|--gpu-architecture[= ])((?:sm|compute)_\d+[af]?)"#);
        let mentioned = || target.all(self.commands()).unique().join(",").parse().ok();
        self.evidence.arch.or_else(|| self.arch.get_or_init(mentioned).as_ref())
    }

    fn commands(&self) -> &str {
        let command = pattern!(r#"^\$ |(?:nvcc|[gc]\+\+|gcc|clang\+\+)(?:\.exe|-\d+)?"? +(?:\S+ +)*-\w"#);
        let is_command =
            |line: &&str| command.is_match(line) && !pattern!(r"nvcc (?:warning|fatal|error)").is_match(line);
        self.commands.get_or_init(|| self.log.lines().filter(is_command).join("\n"))
    }

    /// The CUDA libraries that export the symbols which the linker reports as undefined.
    fn unlinked(&self) -> &[&'static str] {
        const MAX_SYMBOLS: usize = 500;
        let missing =
            pattern!(r"(?:undefined reference to [`']|undefined symbol: |unresolved external symbol )(\w+)(?:['@ ]|$)");
        let symbols = self.log.output().flat_map(|(_, line)| missing.all(line)).unique().take(MAX_SYMBOLS);
        let present =
            symbols.filter_map(tables::declaration).filter(|known| !known.availability.is_removed(self.cuda()));
        self.unlinked.get_or_init(|| present.filter_map(|known| known.library).unique().collect())
    }

    /// The groups of the first line that matches.
    pub fn search(&self, pattern: &Pattern) -> Option<Groups> {
        let search = || pattern.groups(self.log.lines().find(|line| pattern.is_match(line))?);
        self.searches.borrow_mut().entry(pattern.as_str().to_owned()).or_insert_with(search).clone()
    }

    /// The value of a template's variable: the named group if there is one, or else the fact. It is undefined if
    /// unknown.
    pub fn variable(&self, name: &str, groups: &Groups, line: usize) -> Value {
        let found = EntryMatch { context: self, groups, line };
        let fact = || FACTS.iter().find(|(known, _)| *known == name).and_then(|(_, fact)| fact(&found));
        found.group(name).map(Value::from).or_else(fact).unwrap_or_default()
    }
}

/// The line that an entry matched, with the groups that its patterns captured.
struct EntryMatch<'a> {
    context: &'a LogContext<'a>,
    groups: &'a Groups,
    line: usize,
}

type Fact = fn(&EntryMatch) -> Option<Value>;

const FACTS: &[(&str, Fact)] = &[
    ("cuda", |found| found.context.cuda().map(text)),
    ("arch", |found| found.context.arch().map(text)),
    ("sm", |found| Some(found.context.arch()?.targets().first()?.capability.0.into())),
    ("stage", |found| found.context.evidence.stage.map(text)),
    ("link", |found| found.context.evidence.link.map(text)),
    ("gpu", |found| found.gpu().map(|gpu| gpu.0.into())),
    ("driver", |found| found.context.evidence.driver.map(text)),
    ("commands", |found| Some(found.context.commands().into())),
    ("message", |found| Some(found.context.log.message(found.line).into())),
    ("unlinked", |found| Some(found.context.unlinked().iter().copied().collect())),
    ("symbol", |found| found.symbol().map(Value::from)),
    ("replacement", |found| tables::replacement(&found.symbol()?).map(Value::from)),
    ("standard_header", |found| tables::standard_header(&found.symbol()?).map(Value::from)),
    ("api", api),
    ("header", header),
    ("flag", |found| Some(found.availability(tables::option(found.group("name")?)?, []))),
    ("change", change),
    ("generation", generation),
    ("gcc", |found| {
        pattern!(r"/(?:c\+\+|gcc/[^/]+)/(\d+)")
            .all(found.context.log.line(found.line))
            .next()?
            .parse::<u32>()
            .ok()
            .map(Value::from)
    }),
    ("release", |found| releases::find(found.context.cuda()?).map(release)),
    ("ptx_release", ptx_release),
];

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    FACTS.iter().map(|(name, _)| *name)
}

fn text(value: impl ToString) -> Value {
    value.to_string().into()
}

/// A qualified name without parameters, template arguments or versioned namespaces.
pub fn plain_name(scope: Option<&str>, name: &str) -> String {
    let full = scope.map_or_else(|| demangle(name), |scope| format!("{scope}::{name}"));
    pattern!(r"::(?:(?:THRUST|CUB|_V)_\w+|__\d+|__v\d+)\b|^::|<.*>|\(.*|@.*").replace_all(&full, "")
}

impl EntryMatch<'_> {
    fn group(&self, name: &str) -> Option<&str> {
        self.groups.iter().find(|(group, _)| group == name).map(|(_, value)| value.as_str())
    }

    fn gpu(&self) -> Option<Capability> {
        let logged = || self.context.search(pattern!(r"(?:for GPU ISA |with CUDA capability sm_)(?<sm>\d+)"));
        self.context.evidence.gpu.or_else(|| logged()?.first()?.1.parse().ok().map(Capability))
    }

    /// The groups `scope` and `name` as one name, without parameters, template arguments or versioned namespaces.
    /// Without a `name` group, it is the name that the compiler's caret points at.
    fn symbol(&self) -> Option<String> {
        Some(plain_name(self.group("scope"), self.group("name").or_else(|| self.context.log.pointed_at(self.line))?))
    }

    fn availability(&self, availability: Availability, more: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
        let (Availability { added, gone }, cuda) = (availability, self.context.cuda());
        let removed = availability.is_removed(cuda);
        let too_new = added.zip(cuda).is_some_and(|(added, cuda)| cuda < added);
        let ends =
            [("added", added), ("gone", gone)].map(|(end, version)| (end, version.map(text).unwrap_or_default()));
        Value::from_pairs(itertools::chain!(ends, [("removed", removed.into()), ("too_new", too_new.into())], more))
    }
}

fn api(found: &EntryMatch) -> Option<Value> {
    let known = tables::declaration(&found.symbol()?)?;
    let more = [("header", known.header.into()), ("library", known.library.into()), ("sm", known.sm.into())];
    Some(found.availability(known.availability, more))
}

fn header(found: &EntryMatch) -> Option<Value> {
    let (package, availability) = tables::header(found.group("name")?)?;
    Some(found.availability(availability, [("package", package.into())]))
}

fn change(found: &EntryMatch) -> Option<Value> {
    let called = tables::change_to_call(&found.context.log.message(found.line));
    let is_called = called.is_some();
    let change = called.or_else(|| tables::change_to_type(found.group("type")?))?;
    let tables::SignatureChange { function, version, old, new } = change;
    let advice = tables::replacement(&format!("{function}()"));
    let encoded = version.parse().ok().map(|Version { major, minor }| major * 1000 + minor * 10);
    Some(context! { function, version, old, new, advice, encoded, is_called })
}

/// Facts about a GPU generation: the one in the group `target` (such as `90a`), or else the one that the missing name
/// needs, or else the cell's own.
fn generation(found: &EntryMatch) -> Option<Value> {
    let needed = || Some(tables::declaration(&found.symbol()?)?.sm?.to_string());
    let target = match found.group("target").map(str::to_owned).or_else(needed) {
        Some(number) => *format!("sm_{number}").parse::<Arch>().ok()?.targets().first()?,
        None => *found.context.arch()?.targets().first()?,
    };
    let known = releases::generation_of(target.capability)?;
    let availability = Availability { added: Some(releases::first_release_for(&target)?), gone: known.removed };
    let building = found.context.cuda().or(known.removed).map(releases::capabilities).unwrap_or_default();
    let [lowest, highest] = [building.first(), building.last()].map(|sm| sm.map(|sm| sm.0).into());
    let more = [
        ("name", known.name.into()),
        ("number", target.number().into()),
        ("capability", text(known.capability)),
        ("encoded", (known.capability.0 * 10).into()),
        ("lowest", lowest),
        ("highest", highest),
    ];
    Some(found.availability(availability, more))
}

fn release(release: &releases::Release) -> Value {
    context! {
        version => text(release.version),
        max_gcc => release.max_gcc,
        max_clang => release.max_clang,
        driver => release.driver,
        oldest_driver => releases::oldest_driver(release.version),
    }
}

/// The first release with the PTX ISA of the group `isa`.
fn ptx_release(found: &EntryMatch) -> Option<Value> {
    let isa: Version = found.group("isa")?.parse().ok()?;
    releases::first_with_ptx((isa.major, isa.minor)).map(release)
}
