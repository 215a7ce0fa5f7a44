//! The stages of a cell, and its link modes.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

/// A stage of building or running a cell, in order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Stage {
    Configure,
    Compile,
    DeviceLink,
    Link,
    Load,
    Run,
    Verify,
}

/// How the CUDA runtime and the CUDA libraries are linked.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantNames,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Link {
    Shared,
    Static,
}
