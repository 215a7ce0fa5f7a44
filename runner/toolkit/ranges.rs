//! Resolving a range of versions, or `latest`, to toolkits.

use super::Provisioner;
use crate::config::{SourcePreference, ToolkitChoice, ToolkitRange, ToolkitSpec};
use crate::cuda::{Version, releases};
use anyhow::{Context, Result};
use itertools::Itertools;
use std::sync::Arc;

impl Provisioner {
    /// The toolkits, with each range replaced by the versions that the source offers. A toolkit that is also listed by
    /// name keeps its own definition.
    pub async fn expand(
        &self,
        choices: &[ToolkitChoice],
        preference: SourcePreference,
    ) -> Result<Vec<Arc<ToolkitSpec>>> {
        let is_named =
            |name: &str| choices.iter().any(|choice| matches!(choice, ToolkitChoice::One(spec) if spec.name == name));
        let mut specs = Vec::new();
        for choice in choices {
            match choice {
                ToolkitChoice::One(spec) => specs.push(spec.clone()),
                ToolkitChoice::Range(range) => {
                    for version in self
                        .versions_in(range, preference)
                        .await?
                        .into_iter()
                        .filter(|version| !is_named(&version.to_string()))
                    {
                        specs.push(
                            ToolkitSpec::bare(version, preference, range.optional)
                                .map_err(|error| range.text.place.error(error))?,
                        );
                    }
                }
            }
        }
        Ok(specs.into_iter().unique_by(|spec| spec.name.clone()).map(Arc::new).collect())
    }

    async fn versions_in(&self, wanted: &ToolkitRange, preference: SourcePreference) -> Result<Vec<Version>> {
        let key = if preference == SourcePreference::Docker {
            format!("{} (images)", *wanted.text)
        } else {
            wanted.text.value.clone()
        };
        let versions = match self.lock.find(|pins| pins.ranges.get(&key).cloned()) {
            Some(versions) => versions,
            None => {
                let images = releases::RELEASES
                    .iter()
                    .filter(|release| release.image_tag.is_some())
                    .map(|release| release.version);
                let mut offered =
                    images.filter(|version| preference == SourcePreference::Docker || version.major < 12).collect_vec();
                if preference == SourcePreference::Conda {
                    offered.extend(self.conda.versions().await?.into_iter().filter(|version| version.major >= 12));
                    let newest = *offered.last().expect("the table has releases");
                    if wanted.range.as_ref().is_none_or(|range| range.has_version_after(newest)) {
                        offered.extend(
                            self.wheel_versions_after(newest).await.context("can't ask PyPI for newer releases")?,
                        );
                    }
                }
                let newest = offered.last().copied();
                offered.retain(|version| {
                    wanted.range.as_ref().map_or(Some(*version) == newest, |range| range.contains(*version))
                });
                offered
            }
        };
        if versions.is_empty() {
            return Err(wanted.text.place.error(format!("no toolkit is in the range `{}`", *wanted.text)));
        }
        self.lock.pin(|pins| drop(pins.ranges.insert(key.clone(), versions.clone()))).await?;
        Ok(versions)
    }
}
