//! The Jinja in an entry: its texts and its condition.

use crate::cuda::Version;
use itertools::Itertools;
use minijinja::{Environment, UndefinedBehavior, Value};
use serde::{Deserialize, Deserializer, de::Error};
use std::{collections::HashSet, sync::LazyLock};

static JINJA: LazyLock<Environment> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Chainable);
    jinja.add_filter("demangle", |name: &str| demangle(name));
    jinja.add_filter("size", size);
    jinja.add_test("before", before);
    jinja.add_test("matching", |text: Value, pattern: &str| {
        super::pattern::Pattern::new(pattern)
            .is_ok_and(|pattern| text.as_str().is_some_and(|text| pattern.is_match(text)))
    });
    jinja
});

/// A C++ symbol as its source spells it. Other names stay as they are.
pub fn demangle(name: &str) -> String {
    if !name.starts_with("_Z") {
        return name.to_owned();
    }
    let symbol = cpp_demangle::Symbol::new(name).ok();
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.to_owned())
}

/// Formats a hexadecimal size: `0xc000` becomes `48 KiB`.
fn size(hex: &str) -> String {
    match u64::from_str_radix(hex.trim_start_matches("0x"), 16) {
        Ok(bytes) if bytes % 1024 == 0 => format!("{} KiB", bytes / 1024),
        Ok(bytes) => format!("{bytes} bytes"),
        Err(_) => hex.to_owned(),
    }
}

/// Compares versions. False where either is unknown.
fn before(earlier: Value, later: Value) -> bool {
    let version = |value: Value| value.as_str()?.parse::<Version>().ok();
    version(earlier).zip(version(later)).is_some_and(|(earlier, later)| earlier < later)
}

/// A Jinja template, with the names of the variables that it uses.
#[derive(Clone, Debug)]
pub struct Template {
    pub source: String,
    pub variables: HashSet<String>,
}

impl Template {
    fn new(source: String) -> Result<Self, minijinja::Error> {
        let variables = JINJA.template_from_str(&source)?.undeclared_variables(false);
        Ok(Self { source, variables })
    }

    /// Reads an expression, as a template that is empty where the expression is false.
    pub fn condition<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        let expression = String::deserialize(deserializer)?;
        Self::new(format!("{{% if {expression} %}}true{{% endif %}}")).map(Some).map_err(D::Error::custom)
    }

    /// Renders the template as one line. Returns None if that fails, or if the result is empty.
    pub fn render(&self, variables: &Value) -> Option<String> {
        let text = JINJA.render_str(&self.source, variables).ok()?.split_whitespace().join(" ");
        (!text.is_empty()).then_some(text)
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
