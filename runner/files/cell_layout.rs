//! The folders that `matrix` adds to a cell's directory, relative to that directory.

/// The toolkit in its standard layout. Builds get it as `CUDA_HOME`.
pub const CUDA_HOME: &str = "cuda";
/// Holds the scripts that intercept compiler calls, and the cell's other tools.
pub const CUDA_BIN: &str = "cuda/bin";
/// The cell's `HOME`.
pub const HOME: &str = "home";
/// The cell's `TMPDIR`.
pub const TMP: &str = "tmp";
/// Holds `matrix`'s own files, such as the records of compiler calls.
pub const INTERNAL: &str = ".matrix";
/// The top-level folders that belong to `matrix` and not to the project.
pub const ALL: [&str; 4] = [CUDA_HOME, HOME, TMP, INTERNAL];
