//! Lists in YAML, where a single value may stand for a list of one.

use super::yaml::{Located, Place, Shape, suggest};
use crate::cuda::{Link, Stage, Version, VersionRange};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, DeserializeOwned, Deserializer};
use std::borrow::Cow;

/// What a list can hold: something written as text, as a map, or as either.
pub trait Item: Sized {
    /// The map form, or `NoMap`.
    type Map: DeserializeOwned + JsonSchema;
    /// The only values that the text form accepts. They go into the JSON Schema, for editors.
    const CHOICES: &[&str] = &[];

    fn from_text(text: &str) -> Result<Self, String> {
        Err(format!("expected keys and values here, found `{text}`"))
    }

    fn from_map(_: Self::Map) -> Result<Self, String> {
        Err("expected a plain value here, found keys and values\nhint: put text that contains `: ` in quotes".into())
    }

    fn from_list(_: Vec<String>) -> Result<Self, String> {
        Err("expected one value here, found a list".into())
    }
}

/// The `Item::Map` of an item that cannot be written as a map.
#[derive(serde::Deserialize)]
pub struct NoMap(serde::de::IgnoredAny);

impl JsonSchema for NoMap {
    fn schema_name() -> Cow<'static, str> {
        "Nothing".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        false.into()
    }
}

/// A single item, with its location in the file.
#[derive(Clone, Debug)]
pub struct One<T>(pub Located<T>);

impl<T: Item> One<T> {
    fn from_shape<E: serde::de::Error>(shape: Shape<String, T::Map>, place: Place) -> Result<Self, E> {
        let value = match shape {
            Shape::Text(text) => T::from_text(&text),
            Shape::Map(map) => T::from_map(map),
            Shape::List(items) if items.is_empty() => Err("a value is missing here".into()),
            Shape::List(items) => T::from_list(items),
        };
        Ok(Self(Located { value: value.map_err(|message| place.reject(message))?, place }))
    }
}

impl<T> std::ops::Deref for One<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<'de, T: Item> Deserialize<'de> for One<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shape, place) = Shape::read(deserializer)?;
        Self::from_shape(shape, place)
    }
}

impl<T: Item> JsonSchema for One<T> {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        if !T::CHOICES.is_empty() {
            return json_schema!({ "enum": T::CHOICES });
        }
        let text = json_schema!({ "type": ["string", "number", "array"], "items": { "type": ["string", "number"] } });
        json_schema!({ "anyOf": [text, generator.subschema_for::<T::Map>()] })
    }
}

/// A list of items with their locations. A single item is read as a list of one.
#[derive(Clone, Debug)]
pub struct List<T> {
    pub items: Vec<Located<T>>,
    pub place: Place,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { items: Vec::new(), place: Place::default() }
    }
}

impl<T> List<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        self.items.iter().map(|item| &item.value)
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Self { items: values.into_iter().map(Located::without_place).collect(), place: Place::default() }
    }
}

impl<'de, T: Item> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shape, place) = Shape::<One<T>, T::Map>::read(deserializer)?;
        let items = match shape {
            Shape::List(items) => items,
            Shape::Text(text) => vec![One::from_shape(Shape::Text(text), place.clone())?],
            Shape::Map(map) => vec![One::from_shape(Shape::Map(map), place.clone())?],
        };
        Ok(Self { items: items.into_iter().map(|item| item.0).collect(), place })
    }
}

impl<T: Item> JsonSchema for List<T> {
    fn inline_schema() -> bool {
        true
    }
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<Self>().into()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<One<T>>();
        json_schema!({ "anyOf": [item, { "type": "array", "items": item }] })
    }
}

/// A command's arguments: a list, or one line that is split as a shell would.
#[derive(Clone, Debug, Default)]
pub struct Words(pub Located<Vec<String>>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shape, place) = Shape::<String, NoMap>::read(deserializer)?;
        let value = match shape {
            Shape::List(words) => words,
            Shape::Text(line) => shlex::split(&line).ok_or_else(|| place.reject("a quote is not closed"))?,
            Shape::Map(_) => return Err(place.reject("expected a list of arguments, found keys and values")),
        };
        Ok(Self(Located { value, place }))
    }
}

impl JsonSchema for Words {
    fn schema_name() -> Cow<'static, str> {
        "Words".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "array"], "items": { "type": ["string", "number", "boolean"] } })
    }
}

/// Makes a type with `FromStr` an item that is written as text.
macro_rules! text_item {
    ($($type:ty),*) => {$(
        impl $crate::config::list::Item for $type {
            type Map = $crate::config::list::NoMap;
            fn from_text(text: &str) -> Result<Self, String> {
                text.parse::<Self>().map_err(|error| error.to_string())
            }
        }
    )*};
}

/// Makes a struct an item that is written as a map.
macro_rules! map_item {
    ($($type:ty),*) => {$(
        impl $crate::config::list::Item for $type {
            type Map = Self;
            fn from_map(map: Self) -> Result<Self, String> {
                Ok(map)
            }
        }
    )*};
}

/// Makes an enum an item that is written as one of its names, in any letter case.
macro_rules! choice_item {
    ($($type:ty: $what:literal),*) => {$(
        impl $crate::config::list::Item for $type {
            type Map = $crate::config::list::NoMap;
            const CHOICES: &[&str] = <$type as strum::VariantNames>::VARIANTS;
            fn from_text(text: &str) -> Result<Self, String> {
                text.parse().map_err(|_| $crate::config::list::not_a_choice(text, $what, Self::CHOICES))
            }
        }
    )*};
}
pub(super) use {choice_item, map_item, text_item};

pub(super) fn not_a_choice(text: &str, what: &str, choices: &[&str]) -> String {
    format!("`{text}` is not {what}{}", suggest(text, choices.iter().copied()))
}

impl Item for String {
    type Map = NoMap;
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }
}

text_item!(Version, VersionRange);
choice_item!(Link: "a link mode", Stage: "a stage");
