//! The CI files that `matrix init --ci` writes.

use crate::config::MatrixFile;
use std::path::PathBuf;

/// build.rs sets these. Each is empty where it is not known.
const COMMIT: &str = env!("MATRIX_COMMIT");
const ORIGIN: &str = env!("MATRIX_ORIGIN");

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Ci {
    Github,
    Gitlab,
}

/// Accepts a URL that is safe to commit, and that needs no quotes in YAML.
pub fn plain_url(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "./-_:~".contains(c));
    if is_plain && url::Url::parse(text).is_ok() {
        Ok(text.to_owned())
    } else {
        Err("give an address without credentials, such as https://example.org/matrix.git")
    }
}

/// The repository that the pipelines install `matrix` from. Without one, they read a CI variable.
pub fn known_source(git_url: Option<&str>) -> Option<&str> {
    git_url.or(Some(ORIGIN).filter(|url| !url.is_empty()))
}

pub fn files(ci: Ci, config: &MatrixFile, git_url: Option<&str>) -> Vec<(PathBuf, Vec<u8>)> {
    let (templates, variable) = match ci {
        Ci::Github => {
            let nightly = (".github/workflows/cuda-matrix.yml", include_str!("github.yml"));
            let pull_request = (".github/workflows/cuda-matrix-pr.yml", include_str!("github-pr.yml"));
            (vec![nightly, pull_request], "${{ vars.MATRIX_GIT_URL }}")
        }
        Ci::Gitlab => (vec![(".gitlab-ci.yml", include_str!("gitlab.yml"))], "$MATRIX_GIT_URL"),
    };
    let source = known_source(git_url).unwrap_or(variable);
    let revision = if COMMIT.is_empty() { format!("v{}", env!("CARGO_PKG_VERSION")) } else { COMMIT.to_owned() };
    let profile =
        |name: &str| if config.profiles.contains_key(name) { format!("--profile={name}") } else { String::new() };
    let fill = |template: &str| {
        let pinned = template.replace("@SOURCE@", source).replace("@REVISION@", &revision);
        pinned.replace("@NIGHTLY@", &profile("nightly")).replace("@QUICK@", &profile("quick"))
    };
    templates.into_iter().map(|(path, template)| (path.into(), fill(template).into_bytes())).collect()
}
