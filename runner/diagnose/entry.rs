//! One entry of the catalogue, and whether it fits a line of a log.

use super::{
    Diagnosis,
    facts::{self, LogContext},
    one_or_more,
    pattern::Pattern,
    template::Template,
};
use crate::cuda::nvcc::{Arg, Args, Kind};
use crate::cuda::{Stage, VersionRange};
use crate::record::Remedy;
use itertools::{Itertools, chain};
use minijinja::Value;
use serde::{Deserialize, Deserializer, de};

/// A kind of fault: how to recognise it, its cause and its fix.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
#[schemars(rename = "DiagnosisEntry")]
pub struct Entry {
    /// The name that reports and `because:` use. Entries for one fault may share it.
    pub id: String,
    /// A regular expression for one line of output, or a list of them. Named groups are variables in the texts.
    #[serde(rename = "match")]
    #[schemars(schema_with = "pattern_schema")]
    pub(super) line: Pattern,
    /// Must match that line together with the notes and quoted source that follow it.
    #[serde(default)]
    #[schemars(schema_with = "pattern_schema")]
    near: Option<Pattern>,
    /// Must match some line of the log, such as a command or a warning of an earlier step.
    #[serde(default)]
    #[schemars(schema_with = "pattern_schema")]
    log: Option<Pattern>,
    /// Must match no line of the log.
    #[serde(default)]
    #[schemars(schema_with = "pattern_schema")]
    unless: Option<Pattern>,
    /// The stage that fails, or a list of them.
    #[serde(default, deserialize_with = "one_or_more::deserialize")]
    #[schemars(schema_with = "stages_schema", skip_serializing_if = "Vec::is_empty")]
    stage: Vec<Stage>,
    /// The toolkit versions that it applies to, such as `>=12`.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    cuda: Option<VersionRange>,
    /// A Jinja expression that must be true.
    #[serde(default, deserialize_with = "Template::condition")]
    #[schemars(with = "Option<String>")]
    when: Option<Template>,
    /// Why it fails. A Jinja template.
    #[schemars(with = "String")]
    pub(super) cause: Template,
    /// What to do. A Jinja template.
    #[schemars(with = "String")]
    pub(super) fix: Template,
    /// The nvcc flags that the fix comes down to, which an experiment then tries. A Jinja template.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    add: Option<Template>,
    /// The same for flags to leave out.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    remove: Option<Template>,
    /// For stock entries: this cause never follows from an earlier error, so `explain` tries it on later errors too.
    #[serde(default)]
    #[schemars(skip)]
    pub(super) independent: bool,
    /// A log that it fits, for `matrix explain ID`.
    #[serde(default)]
    pub(super) example: Option<String>,
}

impl Entry {
    fn variables(&self) -> impl Iterator<Item = &str> {
        chain!([&self.cause, &self.fix], &self.when, &self.add, &self.remove)
            .flat_map(|template| &template.variables)
            .map(String::as_str)
            .unique()
    }

    /// This entry's diagnosis, if the entry fits the line. An unknown stage or toolkit version fits every entry.
    pub(super) fn apply(&self, context: &LogContext, line: usize) -> Option<Diagnosis> {
        let stage_fits =
            context.evidence.stage.is_none_or(|stage| self.stage.is_empty() || self.stage.contains(&stage));
        if !stage_fits {
            return None;
        }
        let mut groups = self.line.groups(context.log.line(line))?;
        if self.cuda.as_ref().is_some_and(|range| context.cuda().is_some_and(|cuda| !range.contains(cuda))) {
            return None;
        }
        if let Some(near) = &self.near {
            groups.extend(near.groups(&context.log.message(line))?);
        }
        if let Some(anywhere) = &self.log {
            groups.extend(context.search(anywhere)?);
        }
        if self.unless.as_ref().is_some_and(|pattern| context.search(pattern).is_some()) {
            return None;
        }
        let variables = Value::from_pairs(self.variables().map(|name| (name, context.variable(name, &groups, line))));
        if let Some(when) = &self.when {
            when.render(&variables)?;
        }
        let words = |flags: &Option<Template>| -> Vec<String> {
            let text = flags.as_ref().and_then(|flags| flags.render(&variables)).unwrap_or_default();
            text.split_whitespace().map(String::from).collect()
        };
        let remedy = Remedy { add: words(&self.add), remove: words(&self.remove) };
        // Advice to add what the command already has would be wrong.
        if !remedy.add.is_empty()
            && context.log.command_before(line).is_some_and(|command| has_flags(command, &remedy.add))
        {
            return None;
        }
        Some(Diagnosis {
            remedy: Some(remedy).filter(|remedy| *remedy != Remedy::default()),
            verified: false,
            id: self.id.clone(),
            cause: self.cause.render(&variables)?,
            fix: self.fix.render(&variables)?,
        })
    }

    fn check(&self) -> Result<(), String> {
        if self.id.is_empty() || self.id.contains(char::is_whitespace) {
            return Err(format!("`{}` is not an id; write one like `missing-licence-file`", self.id));
        }
        if self.line.is_match("") {
            return Err(format!("`match` of `{}` matches an empty line, so it would explain every failure", self.id));
        }
        let groups = chain!([&self.line], &self.near, &self.log).flat_map(Pattern::group_names);
        let known = chain!(groups, facts::names()).collect_vec();
        match self.variables().find(|variable| !known.contains(variable)) {
            Some(unknown) => Err(format!("`{}` uses `{unknown}`, which is not one of {}", self.id, known.join(", "))),
            None => Ok(()),
        }
    }
}

fn has_flags(command: &str, flags: &[String]) -> bool {
    let given = Args::parse(command.split_whitespace()).last_wins();
    let is_same =
        |a: &Arg, b: &Arg| a.words == b.words || (a.kind != Kind::Other && (a.kind, &a.value) == (b.kind, &b.value));
    Args::parse(flags).0.iter().all(|flag| given.0.iter().any(|arg| is_same(arg, flag)))
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entry = Self::deserialize(deserializer)?;
        entry.check().map(|()| entry).map_err(de::Error::custom)
    }
}

fn stages_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    one_or_more::schema(schemars::json_schema!({ "enum": <Stage as strum::VariantNames>::VARIANTS }))
}

fn pattern_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    one_or_more::schema(schemars::json_schema!({ "type": "string" }))
}
