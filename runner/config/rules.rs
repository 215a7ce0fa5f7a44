//! Rejects `expect`, `exclude` and `overrides` rules that can never apply.

use super::discover::no_such_case;
use super::list::List;
use super::yaml::suggest;
use super::{Case, Kind, MatrixFile};
use crate::cuda::Stage;
use crate::diagnose::Catalogue;
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;

pub fn check(
    full_file: &MatrixFile,
    file: &MatrixFile,
    cases: &[Case],
    catalogue: &Catalogue,
    all_cases: bool,
) -> Result<()> {
    let toolkits = full_file.layers().flat_map(|layer| &layer.toolkits).flat_map(|entries| &entries.0);
    let toolkits: Vec<String> = toolkits.map(|(name, _)| name.value.clone()).unique().collect();
    let variants: Vec<String> =
        full_file.layers().flat_map(|layer| &layer.variants).flat_map(IndexMap::keys).cloned().collect();
    let excludes = || file.exclude.iter().flat_map(List::iter);
    let selectors = || excludes().chain(cases.iter().flat_map(Case::selectors));
    for selector in selectors() {
        selector.check(&toolkits, &variants)?;
    }
    for case in cases {
        check_expected_stages(case)?;
        check_rules_can_match(case)?;
    }
    let one_list_of_cases = all_cases && full_file.layers().filter(|layer| layer.cases.is_some()).count() == 1;
    if one_list_of_cases {
        for pattern in selectors().flat_map(|selector| &selector.case.items) {
            if !cases.iter().any(|case| pattern.matches(&case.name)) {
                return Err(pattern.place.error(no_such_case(&pattern.0, cases)));
            }
        }
    }
    for id in cases.iter().flat_map(|case| case.file.expect.iter()).flat_map(|rule| &rule.because) {
        if !catalogue.ids().any(|known| known == **id) {
            return Err(id.0.place.error(format!("there is no diagnosis `{}`{}", **id, suggest(id, catalogue.ids()))));
        }
    }
    let own_archs = cases.iter().flat_map(|case| &case.file.archs);
    match file.archs.iter().chain(own_archs).find(|archs| archs.is_empty()) {
        Some(archs) => Err(archs.place.error("`archs` is empty")),
        None => Ok(()),
    }
}

fn check_expected_stages(case: &Case) -> Result<()> {
    for rule in case.file.expect.iter() {
        let reason = match (*rule.fails, &case.kind) {
            (Stage::Configure, Kind::Program { .. } | Kind::Kernel { .. }) => "only a project is configured",
            (Stage::DeviceLink | Stage::Link, Kind::Kernel { .. }) => "a kernel is not linked",
            (Stage::Verify, Kind::Program { .. }) if case.run.stdout.is_none() && case.file.compare.is_none() => {
                "it has no `run.stdout` to check"
            }
            (Stage::Load | Stage::Run | Stage::Verify, Kind::Commands { run: None, .. })
                if case.file.run.programs.is_empty() =>
            {
                "it has no `run` command"
            }
            _ => continue,
        };
        return Err(rule.fails.0.place.error(format!("`{}` can never fail at {}: {reason}", case.name, *rule.fails)));
    }
    Ok(())
}

fn check_rules_can_match(case: &Case) -> Result<()> {
    let rules = &case.file.expect.items;
    for (index, rule) in rules.iter().enumerate() {
        let why = if rules[..index].iter().any(|earlier| earlier.when.covers(&rule.when)) {
            "an earlier rule matches all of its cells\nhint: the first rule that matches counts, so put the narrower one first"
        } else if case.file.exclude.iter().any(|excluded| excluded.covers(&rule.when)) {
            "the case excludes all of its cells"
        } else if matches!(case.kind, Kind::Kernel { .. }) && !rule.when.link.is_empty() {
            "a kernel has no link mode"
        } else {
            continue;
        };
        return Err(rule.place.error(format!("this rule of `{}` never applies: {why}", case.name)));
    }
    Ok(())
}
