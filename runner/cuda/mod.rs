//! Versions, architectures and compatibility rules. Pure: nothing here does I/O.

pub mod arch;
pub mod error;
pub mod forecast;
pub mod load;
pub mod nvcc;
pub mod releases;
pub mod retarget;
pub mod stage;
pub mod version;

pub use arch::{Arch, Capability, CodeKind, Target};
pub use error::{ErrorClass, ErrorCode};
pub use stage::{Link, Stage};
pub use version::{Version, VersionRange};

/// Gives a type with `Display` and `FromStr` the same text form in JSON and YAML.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
