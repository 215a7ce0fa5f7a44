//! `kernel:`: a launch, its buffers and what they should hold afterwards.

use super::list::{Item, List, One, choice_item, map_item};
use serde::{Deserialize, Serialize};

const MAX_ELEMENTS: usize = 1 << 28;

#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KernelEntry {
    /// The name of an `extern "C" __global__` function.
    name: String,
    /// By default nvcc, or NVRTC if the toolkit has no nvcc.
    compiler: Option<One<KernelCompiler>>,
    #[serde(default)]
    grid: List<u32>,
    #[serde(default)]
    block: List<u32>,
    /// Bytes of dynamic shared memory.
    #[serde(default)]
    shared: u32,
    #[serde(default)]
    args: List<ArgumentEntry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum KernelCompiler {
    Nvcc,
    Nvrtc,
}

/// A scalar with `value`, or a buffer.
#[derive(Clone, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct ArgumentEntry {
    r#type: One<Element>,
    value: Option<One<Number>>,
    /// A buffer's length; by default that of its `data` or `expect` list.
    count: Option<usize>,
    /// What a buffer holds at the launch: one number for all, a list, or a progression. By default zeros.
    data: Option<One<Values>>,
    /// What the buffer must hold after the launch.
    expect: Option<One<Values>>,
    /// The error allowed: absolute up to 1, relative above.
    #[serde(default)]
    tolerance: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Element {
    U8,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

/// Integers have their own variant, because a float cannot represent every 64-bit integer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    pub fn real(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }
}

impl std::str::FromStr for Number {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let real = || text.parse().ok().filter(|real: &f64| real.is_finite()).map(Self::Real);
        text.parse().ok().map(Self::Whole).or_else(real).ok_or_else(|| format!("`{text}` is not a finite number"))
    }
}

/// The contents of a buffer: an arithmetic progression, or a list of its elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Values {
    Progression { start: Number, step: Number },
    Each(Vec<Number>),
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Progression {
    start: One<Number>,
    step: One<Number>,
}

impl Values {
    fn all(start: Number) -> Self {
        Self::Progression { start, step: Number::Whole(0) }
    }

    pub fn at(&self, index: usize) -> Number {
        match *self {
            Self::Each(ref values) => values[index],
            Self::Progression { start: Number::Whole(start), step: Number::Whole(step) } => {
                Number::Whole(start.saturating_add(step.saturating_mul(index as i128)))
            }
            Self::Progression { start, step } => Number::Real(start.real() + step.real() * index as f64),
        }
    }

    fn listed(&self) -> Option<usize> {
        if let Self::Each(values) = self { Some(values.len()) } else { None }
    }
}

impl Item for Values {
    type Map = Progression;

    fn from_text(text: &str) -> Result<Self, String> {
        text.parse().map(Self::all)
    }
    fn from_map(map: Progression) -> Result<Self, String> {
        Ok(Self::Progression { start: *map.start, step: *map.step })
    }
    fn from_list(items: Vec<String>) -> Result<Self, String> {
        items.iter().map(|item| item.parse()).collect::<Result<_, _>>().map(Self::Each)
    }
}

super::list::text_item!(Number, u32);
choice_item!(KernelCompiler: "a kernel compiler", Element: "an element type");
map_item!(ArgumentEntry, KernelEntry);

/// A validated kernel launch: the kernel's name, its dimensions and its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub name: String,
    pub compiler: Option<KernelCompiler>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared: u32,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Argument {
    Scalar(Element, Number),
    Buffer { element: Element, count: usize, data: Values, expect: Option<Values>, tolerance: f64 },
}

impl Element {
    fn holds(self, number: Number) -> bool {
        let range = match self {
            Self::F32 | Self::F64 => return true,
            Self::U8 => 0..=u8::MAX.into(),
            Self::I32 => i32::MIN.into()..=i32::MAX.into(),
            Self::U32 => 0..=u32::MAX.into(),
            Self::I64 => i64::MIN.into()..=i64::MAX.into(),
            Self::U64 => 0..=i128::from(u64::MAX),
        };
        matches!(number, Number::Whole(whole) if range.contains(&whole))
    }
}

impl ArgumentEntry {
    fn resolve(&self) -> Result<Argument, String> {
        let element = *self.r#type;
        let out_of_range = || "a number does not fit this argument's `type`".to_owned();
        let given = || self.data.as_deref().into_iter().chain(self.expect.as_deref());
        if let Some(value) = self.value.as_deref() {
            if self.count.is_some() || given().next().is_some() {
                return Err("`value` makes a scalar, which has no `count`, `data` or `expect`".into());
            }
            return element.holds(*value).then_some(Argument::Scalar(element, *value)).ok_or_else(out_of_range);
        }
        let count = self.count.or_else(|| given().find_map(Values::listed));
        let count = count.ok_or("give a scalar its `value`, or a buffer its `count`")?;
        if !(1..=MAX_ELEMENTS).contains(&count) {
            return Err(format!("a buffer has from 1 to {MAX_ELEMENTS} elements"));
        }
        for values in given() {
            let fits = match values.listed() {
                Some(listed) if listed != count => {
                    return Err(format!("{listed} values are listed for {count} elements"));
                }
                Some(_) => (0..count).all(|index| element.holds(values.at(index))),
                None => element.holds(values.at(0)) && element.holds(values.at(count - 1)),
            };
            if !fits {
                return Err(out_of_range());
            }
        }
        let data = self.data.as_deref().cloned().unwrap_or(Values::all(Number::Whole(0)));
        Ok(Argument::Buffer {
            element,
            count,
            data,
            expect: self.expect.as_deref().cloned(),
            tolerance: self.tolerance,
        })
    }
}

impl One<KernelEntry> {
    pub(super) fn resolve(&self) -> anyhow::Result<Launch> {
        let dimensions = |list: &List<u32>| match list.items.len() {
            ..=3 => Ok(std::array::from_fn(|axis| list.items.get(axis).map_or(1, |size| size.value))),
            _ => Err(list.place.error("a grid or block has at most three dimensions")),
        };
        let arguments = self.args.items.iter().map(|entry| entry.resolve().map_err(|error| entry.place.error(error)));
        let arguments: Vec<Argument> = arguments.collect::<anyhow::Result<_>>()?;
        if !arguments.iter().any(|argument| matches!(argument, Argument::Buffer { expect: Some(_), .. })) {
            return Err(self.0.place.error("nothing checks this kernel's result\nhint: give a buffer an `expect`"));
        }
        Ok(Launch {
            name: self.name.clone(),
            compiler: self.compiler.as_deref().copied(),
            grid: dimensions(&self.grid)?,
            block: dimensions(&self.block)?,
            shared: self.shared,
            arguments,
        })
    }
}
