//! The limits that environment variables set.

use anyhow::{Result, anyhow};
use std::sync::LazyLock;
use std::time::Duration;

/// The exit status of a helper process that could not do its job. `env` and `docker run` use it in the same way.
pub const INTERNAL_ERROR_STATUS: i32 = 125;
/// Every command of a run has this environment variable, which holds the path of the run's workspace.
pub const WORKSPACE_VARIABLE: &str = "MATRIX_WORKSPACE";

pub struct Limits {
    pub build_time: Duration,
    pub driver_time: Duration,
    /// The time for investigating each distinct build failure.
    pub experiment_time: Duration,
    pub cache_bytes: u64,
}

static LIMITS: LazyLock<Result<Limits, String>> = LazyLock::new(|| {
    Ok(Limits {
        build_time: variable("MATRIX_BUILD_TIMEOUT", "1h", time_limit)?,
        driver_time: variable("MATRIX_DRIVER_TIMEOUT", "60s", time_limit)?,
        experiment_time: variable("MATRIX_EXPERIMENT_TIME", "60s", |text| {
            if text == "0" { Ok(Duration::ZERO) } else { time_limit(text) }
        })?,
        cache_bytes: variable("MATRIX_CACHE_SIZE", "10GB", size)?,
    })
});

/// Rejects an invalid value before any work starts.
pub fn check() -> Result<()> {
    LIMITS.as_ref().map(drop).map_err(|error| anyhow!("{error}"))
}

pub fn limits() -> &'static Limits {
    LIMITS.as_ref().expect("every command calls `check` first")
}

/// The value of an environment variable. An empty one counts as unset, because that is how CI systems unset it.
pub fn non_empty_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn variable<T>(name: &str, default: &str, parse: fn(&str) -> Result<T, String>) -> Result<T, String> {
    parse(non_empty_variable(name).as_deref().unwrap_or(default).trim()).map_err(|error| format!("{name}: {error}"))
}

/// Parses a number of seconds, or a duration with its unit.
pub fn time_limit(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
    let allowed = Duration::from_millis(1)..=Duration::from_secs(30 * 24 * 3600);
    let invalid = || format!("`{text}` is not a time limit\nhint: write one like 60s or 5m");
    duration.filter(|duration| allowed.contains(duration)).ok_or_else(invalid)
}

fn size(text: &str) -> Result<u64, String> {
    parse_size::parse_size(text).map_err(|_| format!("`{text}` is not a size\nhint: write one like 5GB"))
}
