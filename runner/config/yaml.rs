//! Reads YAML leniently, and reports each error with its location.

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, Deserializer, value::MapAccessDeserializer};
use serde_saphyr::{Location, Spanned, UserMessageFormatter};
use std::{
    cell::RefCell,
    fmt,
    io::Read,
    marker::PhantomData,
    path::{Path, PathBuf},
    sync::Arc,
};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_DEPTH: usize = 64;
const MAX_ALIASES: usize = 50_000;
/// The most values that a file may have once its aliases are expanded.
const MAX_VALUES: usize = 1_000_000;
/// An error shows this many characters of a long line on each side of its column.
const CONTEXT_CHARS: usize = 80;
/// The Jaro-Winkler similarity above which a known name is suggested.
const MIN_SIMILARITY: f64 = 0.8;
const MAX_LISTED_CHOICES: usize = 20;

/// A YAML file's name and text.
#[derive(Debug, Default)]
struct Document {
    name: String,
    text: String,
}

/// A location in a YAML file. The default has no location, and is for a value from the command line.
#[derive(Clone, Debug, Default)]
pub struct Place {
    document: Arc<Document>,
    line: usize,
    column: usize,
}

thread_local! {
    // serde passes no context to a `Deserialize` impl. Ours need the document for locations and for the spelling of
    // numbers.
    static CURRENT_DOCUMENT: RefCell<Arc<Document>> = RefCell::default();
    static LOCATED_ERROR: RefCell<Option<anyhow::Error>> = const { RefCell::new(None) };
}

impl Place {
    fn new(location: Location) -> Self {
        let document = CURRENT_DOCUMENT.with_borrow(Arc::clone);
        Self { document, line: location.line() as usize, column: location.column() as usize }
    }

    /// The line and column, counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        (self.line > 0).then_some((self.line, self.column))
    }

    fn source_line(&self) -> &str {
        self.document.text.lines().nth(self.line.saturating_sub(1)).unwrap_or_default()
    }

    /// An error that shows this place.
    pub fn error(&self, message: impl fmt::Display) -> anyhow::Error {
        let (message, Self { document, line, column }) = (message.to_string(), self);
        let (message, hint) = message.split_at(message.find("\nhint:").unwrap_or(message.len()));
        match (document.name.as_str(), line) {
            ("", _) => anyhow!("{message}{hint}"),
            (name, 0) => anyhow!("{name}: {message}{hint}"),
            (name, _) => {
                let skipped = column.saturating_sub(CONTEXT_CHARS);
                let shown: String = self.source_line().chars().skip(skipped).take(2 * CONTEXT_CHARS).collect();
                anyhow!("{name}:{line}:{column}: {message}\n  | {shown}\n  | {:>1$}{hint}", "^", column - skipped)
            }
        }
    }

    /// Like [`Self::error`], for use inside a `Deserialize` impl.
    pub(super) fn reject<E: de::Error>(&self, message: impl fmt::Display) -> E {
        LOCATED_ERROR.set(Some(self.error(&message)));
        E::custom(message)
    }
}

/// A line that proposes the nearest known name, or else lists them.
pub fn suggest<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let similarity = |name: &str| strsim::jaro_winkler(&written.to_lowercase(), &name.to_lowercase());
    match known.iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b))) {
        Some(nearest) if similarity(nearest) > MIN_SIMILARITY => format!("\nhint: did you mean `{nearest}`?"),
        Some(_) if known.len() <= MAX_LISTED_CHOICES => format!("\nhint: choose from {}", known.join(", ")),
        _ => String::new(),
    }
}

/// A folder's `STEM.yaml` or `STEM.yml`, in any letter case.
pub fn file_in(folder: &Path, stem: &str) -> Result<Option<PathBuf>> {
    let has_that_name = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        matches!(name.strip_prefix(stem), Some(".yaml" | ".yml")) && path.is_file()
    };
    let found = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(has_that_name);
    let found = found.sorted().at_most_one().map_err(|all| all.map(|path| path.display().to_string()).join(" and "));
    found.map_err(|names| anyhow!("both {names} exist, and only one would be read\nhint: merge them into one file"))
}

pub fn read<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    parse(&path.display().to_string(), &read_text(path)?)
}

pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    fs_err::File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        bail!("{name} is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text.lines().position(|line| line.contains('\u{fffd}')).unwrap_or(0) + 1;
        bail!("{name}:{line}: this is not UTF-8 text\nhint: save the file as UTF-8");
    }
    // The parser also treats a lone CR as a line ending, and our line numbers must agree with the parser's.
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn parse<T: DeserializeOwned + Default>(name: &str, text: &str) -> Result<T> {
    CURRENT_DOCUMENT.set(Arc::new(Document { name: name.to_owned(), text: text.to_owned() }));
    LOCATED_ERROR.take();
    // By default, a hundred cases that share one anchor would count as too many aliases.
    let budget = serde_saphyr::budget! { max_depth: MAX_DEPTH, max_aliases: MAX_ALIASES, max_events: MAX_VALUES, enforce_alias_anchor_ratio: false };
    let options = serde_saphyr::options! { with_snippet: false, budget: budget };
    match serde_saphyr::from_str_with_options::<Option<T>>(text, options) {
        Ok(value) => Ok(value.unwrap_or_default()),
        Err(error) => Err(LOCATED_ERROR.take().unwrap_or_else(|| describe(&error))),
    }
}

fn describe(error: &serde_saphyr::Error) -> anyhow::Error {
    let place = Place::new(error.location().unwrap_or(Location::UNKNOWN));
    let rendered = error.render_with_formatter(&UserMessageFormatter);
    let message = Regex::new(r" at line \d+, column \d+| \((defined|used)\)").unwrap().replace_all(&rendered, "");
    let unknown = Regex::new(r"unknown (field|variant) `([^`]*)`, expected (?:one of )?(.*)").unwrap();
    if let Some(found) = unknown.captures(&message) {
        let kind = if &found[1] == "field" { "key" } else { "value" };
        let known = found[3].split([',', ' ', '`']).filter(|word| !matches!(*word, "" | "or"));
        return place.error(format!("unknown {kind} `{}`{}", &found[2], suggest(&found[2], known)));
    }
    if message.contains("too large or too complex") {
        return place.error(format!(
            "the file exceeds a limit: {MAX_DEPTH} levels of nesting, {MAX_ALIASES} aliases, or {MAX_VALUES} values with its aliases expanded"
        ));
    }
    if message.contains("invalid boolean") {
        return place.error("expected `true` or `false` here");
    }
    if message.contains("expected string scalar") {
        return place.error("expected one plain value here");
    }
    let line = place.source_line();
    let hint = if place.document.text.contains('\u{a0}') {
        "\nhint: the file has non-breaking spaces, as text from a web page does; retype them"
    } else if place.document.text.contains("```") {
        "\nhint: remove the ``` lines"
    } else if Regex::new(r"^\s*\w+:[^\s:]").unwrap().is_match(line) {
        "\nhint: put a space after the colon"
    } else if message.contains("expected mapping start") {
        return place.error(
            "expected keys and values here\nhint: write them like `cmake: { source: . }` or `debug: { flags: [-G] }`",
        );
    } else if line.contains('\t') {
        "\nhint: indent with spaces, not tabs"
    } else if Regex::new(r"[:\[,-]\s+[>*!]|\[[>*!]").unwrap().is_match(line) {
        "\nhint: put a value that starts with `>`, `*` or `!` in quotes"
    } else {
        "\nhint: check the indentation and brackets here and on the line above; `matrix schema` lists every key"
    };
    place.error(format!("{message}{hint}"))
}

/// A value with the place where it was written.
#[derive(Clone, Debug, Default)]
pub struct Located<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Located<T> {
    pub fn without_place(value: T) -> Self {
        Self { value, place: Place::default() }
    }
}

impl<T> std::ops::Deref for Located<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::deserialize(deserializer)?;
        Ok(Self { value: spanned.value, place: Place::new(spanned.defined) })
    }
}

/// A value that may be written as text, as a list of `S` or as the map `M`.
pub(super) enum Shape<S, M> {
    Text(String),
    List(Vec<S>),
    Map(M),
}

impl<S: DeserializeOwned, M: DeserializeOwned> Shape<S, M> {
    pub fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(Self, Place), D::Error> {
        let Located { value: OptionalShape(shape), place } = Located::deserialize(deserializer)?;
        // A number is taken as typed: as a float, 12.10 would be 12.1.
        let as_typed = || {
            let rest = place.source_line().chars().skip(place.column.saturating_sub(1));
            Self::Text(rest.take_while(|c| !c.is_whitespace() && !",]}".contains(*c)).collect())
        };
        Ok((shape.unwrap_or_else(as_typed), place))
    }
}

/// A shape, or None for a float or a boolean, because the parser does not keep their spelling.
struct OptionalShape<S, M>(Option<Shape<S, M>>);

impl<'de, S: Deserialize<'de>, M: Deserialize<'de>> Deserialize<'de> for OptionalShape<S, M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor(PhantomData)).map(Self)
    }
}

struct ShapeVisitor<S, M>(PhantomData<(S, M)>);

impl<'de, S: Deserialize<'de>, M: Deserialize<'de>> de::Visitor<'de> for ShapeVisitor<S, M> {
    type Value = Option<Shape<S, M>>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value or a list")
    }
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Some(Shape::Text(text.to_owned())))
    }
    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }
    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }
    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Self::Value, E> {
        Ok(None)
    }
    fn visit_bool<E: de::Error>(self, _: bool) -> Result<Self::Value, E> {
        Ok(None)
    }
    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(Some(Shape::List(Vec::new())))
    }
    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        Ok(Some(Shape::List(items.collect::<Result<_, _>>()?)))
    }
    fn visit_map<A: de::MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        M::deserialize(MapAccessDeserializer::new(entries)).map(|map| Some(Shape::Map(map)))
    }
}
