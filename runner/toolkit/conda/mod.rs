//! Toolkits, host compilers and build tools from conda-forge.

mod channel;
mod install;

pub use channel::{IndexUnreachable, http_client, parse_file_name, parse_package_path, with_hosts_only};
pub use install::installed;

use super::lock::{CondaEnvironment, Lock, Packages};
use crate::config::{Compiler, CompilerFamily};
use crate::cuda::{Version, releases};
use crate::files;
use crate::memo::Memo;
use crate::progress::Task;
use anyhow::Result;
use channel::Channel;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OnceCell;

pub const MESON_TOOLS: [&str; 2] = ["meson", "ninja"];
pub const CMAKE_TOOLS: [&str; 2] = ["cmake", "ninja"];
/// Programs built against it run on RHEL 8, Ubuntu 20.04 and anything later.
const SYSROOT: &str = "sysroot_linux-64=2.28";
const GCC: &str = "bin/x86_64-conda-linux-gnu-g++";
/// After the channel is found to lack a library, it is not asked again for this long.
const MISSING_LIBRARY_TTL: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug, thiserror::Error)]
#[error("{} has no `{key}`: {why}", channel::NAME)]
pub struct PackagesNotFound {
    key: String,
    why: String,
}

/// What to install.
pub struct Request {
    /// The name that progress messages use.
    title: String,
    specs: Vec<String>,
    /// The CUDA libraries to add. Any that the channel lacks is left out.
    libraries: BTreeSet<String>,
    /// The oldest C library that the packages must run on.
    glibc: &'static str,
}

/// The newest GCC that works with a toolkit. Toolkits that accept up to GCC 14 cannot parse its C++ library under
/// `-std=c++11`, so they get GCC 13.
pub fn working_gcc(newest_accepted: u32) -> u32 {
    if newest_accepted == 14 { 13 } else { newest_accepted }
}

impl Request {
    /// A toolkit with nvcc gets the newest GCC that is known to work with it, unless it names one.
    pub fn toolkit(
        name: &str,
        specs: &[String],
        version: Option<Version>,
        nvrtc_only: bool,
        libraries: BTreeSet<String>,
    ) -> Self {
        let mut specs = specs.to_vec();
        let names = |start: &str| specs.iter().any(|spec| spec.starts_with(start));
        let newest = version
            .and_then(releases::find)
            .map(|release| format!("gxx_linux-64 <{}", working_gcc(release.max_gcc) + 1));
        let (names_compiler, names_sysroot) = (names("gxx") || names("gcc"), names("sysroot"));
        if !nvrtc_only {
            specs.push(match newest {
                Some(newest) if !names_compiler => newest,
                _ => "gxx_linux-64".into(),
            });
            if !names_sysroot {
                specs.push(SYSROOT.into());
            }
        }
        let libraries = if nvrtc_only { BTreeSet::new() } else { libraries };
        Self { title: format!("toolkit {name}"), specs, libraries, glibc: "2.28" }
    }

    /// A host compiler, in a prefix of its own. nvcc's package conflicts with some compilers, but only nvcc itself may
    /// reject one.
    pub fn compiler(compiler: Compiler) -> Self {
        let specs = match compiler.family {
            CompilerFamily::Gcc => vec![format!("gxx_impl_linux-64={}", compiler.major)],
            // Clang uses GCC's C++ library, and this is the newest that every toolkit from 12.0 on can parse.
            CompilerFamily::Clang => vec![format!("clangxx={}", compiler.major), "gxx_impl_linux-64=12".into()],
        };
        Self {
            title: compiler.to_string(),
            specs: [specs, vec![SYSROOT.into()]].concat(),
            libraries: BTreeSet::new(),
            glibc: "2.28",
        }
    }

    /// A case's `packages`. Those that depend on CUDA must match the toolkit's version.
    pub fn packages(names: &[String], cuda: Version) -> Self {
        let more = [format!("cuda-version={cuda}"), "pkg-config".into()];
        let specs = names.iter().cloned().sorted().chain(more).collect();
        Self { title: names.join(", "), specs, libraries: BTreeSet::new(), glibc: "2.28" }
    }

    /// This release works with drivers for CUDA 12 and 13, and in images with an old C library.
    pub fn cupti() -> Self {
        Self { title: "CUPTI".into(), ..Self::tools(&["cuda-cupti=12.4"]) }
    }

    pub fn driver(branch: u32) -> Self {
        let specs = vec![format!("cuda-compat-impl={branch}")];
        Self { title: format!("driver {branch}"), specs, libraries: BTreeSet::new(), glibc: "2.28" }
    }

    /// Build tools. They also run inside containers, whose C library may be old.
    pub fn tools(names: &[&str]) -> Self {
        let specs = names.iter().map(|name| name.to_string()).collect();
        Self { title: names.join(" and "), specs, libraries: BTreeSet::new(), glibc: "2.17" }
    }
}

/// An installed conda environment.
pub struct Prefix {
    pub path: PathBuf,
    pub packages: Packages,
}

impl Prefix {
    pub fn host_compiler(&self, family: CompilerFamily) -> String {
        files::path_string(&self.path.join(if family == CompilerFamily::Gcc { GCC } else { "bin/clang++" }))
    }
}

/// Resolves requests through matrix.lock, and installs them.
pub struct Conda {
    lock: Arc<Lock>,
    toolkits: PathBuf,
    channel: OnceCell<Channel>,
    /// The prefixes that this run has installed, by their packages.
    new_prefixes: Memo<PathBuf>,
}

impl Conda {
    pub fn new(lock: Arc<Lock>) -> Result<Self> {
        Ok(Self { lock, toolkits: files::toolkit_folder()?, channel: OnceCell::new(), new_prefixes: Memo::default() })
    }

    async fn channel(&self) -> Result<&Channel> {
        self.channel.get_or_try_init(async || Channel::connect(&self.toolkits)).await
    }

    pub async fn versions(&self) -> Result<Vec<Version>> {
        self.channel().await?.versions().await
    }

    /// Resolves and pins the parts of the request that are not pinned yet.
    pub async fn resolve(&self, request: &Request) -> Result<CondaEnvironment> {
        let key = request.specs.join(", ");
        let mut environment = match self.lock.find(|pins| pins.conda.get(&key).cloned()) {
            Some(environment) => environment,
            None => {
                let _task = Task::start(&format!("resolving {}", request.title));
                let solved = self.channel().await?.solve(&request.specs, &Packages::new(), request.glibc).await?;
                let packages = solved.map_err(|why| PackagesNotFound { key: key.clone(), why })?;
                CondaEnvironment { channel: channel::NAME.into(), packages, libraries: Default::default() }
            }
        };
        for library in &request.libraries {
            if !environment.libraries.contains_key(library)
                && let Some(packages) = self.resolve_library(request, &key, &environment, library).await?
            {
                environment.libraries.insert(library.clone(), packages);
            }
        }
        self.lock.pin(|pins| drop(pins.conda.insert(key.clone(), environment.clone()))).await?;
        Ok(environment)
    }

    async fn resolve_library(
        &self,
        request: &Request,
        key: &str,
        environment: &CondaEnvironment,
        library: &str,
    ) -> Result<Option<Packages>> {
        let same_base = |known: &&CondaEnvironment| known.packages == environment.packages;
        let remembered =
            self.lock.on_machine(|pins| pins.conda.get(key).filter(same_base)?.libraries.get(library).cloned());
        // A missing library is recorded on this machine and not in matrix.lock, since another mirror may have it.
        let missing_marker =
            self.toolkits.join("lacking").join(files::digest(&(channel::address(), &environment.packages, library)));
        let age = missing_marker.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
        if remembered.is_some() || (!self.lock.is_renewing() && age.is_some_and(|age| age < MISSING_LIBRARY_TTL)) {
            return Ok(remembered);
        }
        let fixed = environment.libraries.values().flatten().chain(&environment.packages);
        let fixed: Packages = fixed.map(|(file, hash)| (file.clone(), hash.clone())).collect();
        // Libraries depend on `cuda-version`, which ties them to this toolkit.
        let Ok(mut packages) = self.channel().await?.solve(&[library.to_owned()], &fixed, request.glibc).await? else {
            files::write_atomically(&missing_marker, library)?;
            return Ok(None);
        };
        packages.retain(|file, _| !environment.packages.contains_key(file));
        Ok(Some(packages))
    }

    pub async fn provide(&self, request: &Request) -> Result<Prefix> {
        let CondaEnvironment { mut packages, mut libraries, .. } = self.resolve(request).await?;
        packages.extend(request.libraries.iter().filter_map(|library| libraries.remove(library)).flatten());
        let path = match install::find(&self.toolkits, &packages) {
            Some(path) => path,
            None => {
                let install = async {
                    let _task = Task::start(&format!("installing {} ({} packages)", request.title, packages.len()));
                    // Copies of this large future would overflow the stack of a debug build.
                    Box::pin(install::install(self.channel().await?, &self.toolkits, &packages)).await
                };
                self.new_prefixes.get(&files::digest(&packages), install).await?
            }
        };
        Ok(Prefix { path, packages })
    }
}
