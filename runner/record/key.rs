//! A cell's place in the matrix. The axes are defined here.

use crate::cuda::Link;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Identifies a cell by its case and its value on each axis.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CellKey {
    pub case: String,
    pub toolkit: String,
    pub arch: String,
    pub link: Option<Link>,
    pub variant: Option<String>,
    pub compiler: Option<String>,
    /// The cell's value on the `drivers` axis. In a result, `driver` is the version that the cell actually ran on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver_choice: Option<String>,
}

/// A way in which the cells of one case differ. Its name is also its key in a selector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Axis {
    Toolkit,
    Arch,
    Link,
    Variant,
    Compiler,
    Driver,
}

impl Axis {
    pub const ALL: [Self; 6] = [Self::Toolkit, Self::Arch, Self::Link, Self::Variant, Self::Compiler, Self::Driver];
}

impl CellKey {
    pub fn value(&self, axis: Axis) -> Option<&str> {
        match axis {
            Axis::Toolkit => Some(&self.toolkit),
            Axis::Arch => Some(&self.arch),
            Axis::Link => self.link.map(Into::into),
            Axis::Variant => self.variant.as_deref(),
            Axis::Compiler => self.compiler.as_deref(),
            Axis::Driver => self.driver_choice.as_deref(),
        }
    }

    /// The axes on which the cell has a value.
    pub fn values(&self) -> impl Iterator<Item = (Axis, &str)> {
        Axis::ALL.into_iter().filter_map(|axis| Some((axis, self.value(axis)?)))
    }

    /// The cell's name, as `matrix list` prints it: `case/toolkit/arch`, then its link mode, variant, compiler and driver.
    pub fn id(&self) -> String {
        std::iter::once(self.case.as_str()).chain(self.values().map(|(_, value)| value)).join("/")
    }
}
