//! From a toolkit's specification to a toolkit that runs commands.

use super::command::Command;
use super::conda::{self, Conda};
use super::container::{Container, Dockerfile, Engine, Image, Pull};
use super::lock::Lock;
use super::{Executor, HostCompiler, Probe, Toolkit, Workspace};
use crate::config::{Compiler, CompilerFamily, Source, ToolkitSpec};
use crate::text::quote;

use crate::files;
use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::OnceCell;

/// What the selected cases ask of a toolkit.
#[derive(Clone, Default)]
pub struct ToolkitRequirements {
    pub packages: BTreeSet<String>,
    /// Folders that a container must see.
    pub folders: BTreeSet<PathBuf>,
    pub gpu: bool,
}

/// Pins and installs toolkits, host compilers and dependencies.
pub struct Provisioner {
    pub workspace: Arc<Workspace>,
    pub conda: Conda,
    pub lock: Arc<Lock>,
    pull: Pull,
    engine: OnceCell<Result<Engine, String>>,
}

impl Provisioner {
    pub async fn new(lock: Lock, pull: Pull) -> Result<Self> {
        let lock = Arc::new(lock);
        let workspace = Arc::new(Workspace::open().await?);
        Ok(Self { workspace, conda: Conda::new(lock.clone())?, lock, pull, engine: OnceCell::new() })
    }

    async fn engine(&self) -> Result<&Engine> {
        let connect = async || Engine::connect().await.map_err(|error| format!("{error:#}"));
        self.engine.get_or_init(connect).await.as_ref().map_err(|error| anyhow!(error.clone()))
    }

    pub async fn remove_containers(&self) {
        if let Some(Ok(engine)) = self.engine.get() {
            let limit = std::time::Duration::from_secs(30);
            tokio::time::timeout(limit, engine.remove_containers(self.workspace.root())).await.ok();
        }
    }

    fn conda_request(spec: &ToolkitSpec, specs: &[String], needs: &ToolkitRequirements) -> conda::Request {
        conda::Request::toolkit(&spec.name, specs, spec.pinned_version(), spec.nvrtc_only(), needs.packages.clone())
    }

    /// Switches a toolkit that is given as a bare version to its second source, if that source is pinned or the first
    /// source does not have the toolkit.
    async fn choose_source(&self, spec: &ToolkitSpec) -> ToolkitSpec {
        let Some(second) = spec.fallback_source() else { return spec.clone() };
        let uses_second = match (&spec.source, &second) {
            (_, Source::Wheels(version)) if self.has_pinned_wheels(*version) => true,
            (Source::Conda(specs), _) => {
                let resolved =
                    self.conda.resolve(&Self::conda_request(spec, specs, &ToolkitRequirements::default())).await;
                resolved.is_err_and(|error| error.is::<conda::PackagesNotFound>())
            }
            _ => self.engine().await.is_err(),
        };
        ToolkitSpec { source: if uses_second { second } else { spec.source.clone() }, ..spec.clone() }
    }

    /// Pins a toolkit without installing its packages or building its image.
    pub async fn pin(&self, spec: &ToolkitSpec, needs: &ToolkitRequirements) -> Result<()> {
        let spec = &self.choose_source(spec).await;
        match &spec.source {
            Source::Wheels(version) => self.pin_wheels(*version, needs).await.map(drop),
            Source::Redist(version) => self.pin_archives(*version, needs).await.map(drop),
            Source::Conda(specs) => self.conda.resolve(&Self::conda_request(spec, specs, needs)).await.map(drop),
            Source::Image(name) => self.engine().await?.image(name, self.pull, &self.lock).await.map(drop),
            Source::Dockerfile { path: recipe, args } => self
                .engine()
                .await?
                .base_image_ids(&Dockerfile::read(recipe, args)?, self.pull, &self.lock)
                .await
                .map(drop),
            Source::Path(_) | Source::Module(_) => Ok(()),
        }
    }

    pub async fn provide(&self, spec: &Arc<ToolkitSpec>, needs: &ToolkitRequirements) -> Result<Toolkit> {
        let spec = &Arc::new(self.choose_source(spec).await);
        let mut toolkit = Toolkit::empty(spec.clone(), self.workspace.clone());
        let nvcc = match &spec.source {
            Source::Conda(specs) => {
                let prefix = self.conda.provide(&Self::conda_request(spec, specs, needs)).await?;
                toolkit.contents = prefix.packages.keys().cloned().collect();
                toolkit.identity = files::path_string(&prefix.path);
                toolkit.runtime_folders.push(prefix.path.join("lib"));
                if spec.nvrtc_only() {
                    let packages = toolkit.contents.iter().filter_map(|file| conda::parse_package_path(file));
                    let mut nvrtc = packages.filter(|(name, ..)| matches!(*name, "cudatoolkit" | "cuda-nvrtc"));
                    toolkit.version = nvrtc.next().context("it has no NVRTC")?.1.parse().map_err(anyhow::Error::msg)?;
                    return Ok(toolkit);
                }
                toolkit.compiler.path.get_or_insert_with(|| prefix.host_compiler(CompilerFamily::Gcc));
                toolkit.put_first_on_path(&prefix.path.join("bin"));
                files::path_string(&prefix.path.join("bin/nvcc"))
            }
            Source::Image(name) => {
                let image = self.engine().await?.image(name, self.pull, &self.lock).await?;
                self.use_image(&mut toolkit, image, needs).await?
            }
            Source::Dockerfile { path: recipe, args } => {
                let image = self.engine().await?.build(&Dockerfile::read(recipe, args)?, self.pull, &self.lock).await?;
                self.use_image(&mut toolkit, image, needs).await?
            }
            Source::Wheels(version) => self.use_wheels(&mut toolkit, *version, needs).await?,
            Source::Redist(version) => self.use_archives(&mut toolkit, *version, needs).await?,
            Source::Path(root) => toolkit.use_path(root)?,
            Source::Module(name) => toolkit.use_module(name).await?,
        };
        self.probe(&mut toolkit, &nvcc).await?;
        Ok(toolkit)
    }

    async fn use_image(&self, toolkit: &mut Toolkit, image: Image, needs: &ToolkitRequirements) -> Result<String> {
        toolkit.contents = vec![image.reference.clone(), image.id.clone()];
        toolkit.identity = image.id.clone();
        // The image's environment is part of the toolkit; its scratch folders are not.
        toolkit.env.extend(image.env.iter().filter(|(name, _)| name != "LC_ALL").cloned());
        toolkit.env.extend(["HOME", "TMPDIR"].map(|name| (name.to_owned(), super::container::TEMPORARY.to_owned())));
        let read_only = needs.folders.iter().cloned().chain([files::toolkit_folder()?]).collect();
        let container = Container::new(
            self.engine().await?.clone(),
            image,
            read_only,
            self.workspace.root(),
            files::cache_folder()?,
            needs.gpu,
        );
        toolkit.executor = Executor::Container(Box::new(container));
        Ok("nvcc".into())
    }

    /// A prefix or an image never changes, so its probe is cached. A local install is probed every time.
    async fn probe(&self, toolkit: &mut Toolkit, nvcc: &str) -> Result<()> {
        let is_local_install =
            toolkit.spec.source.is_local_install() || (toolkit.spec.ccbin.is_some() && !toolkit.is_container());
        toolkit.identity = files::digest(&(&toolkit.identity, &toolkit.compiler.path, env!("CARGO_PKG_VERSION")));
        let cache_file = files::toolkit_folder()?.join("probes").join(&toolkit.identity);
        let probe = match std::fs::read(&cache_file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            Some(probe) if !is_local_install => probe,
            _ => Probe::query(&toolkit.executor, &toolkit.env, nvcc, toolkit.compiler.path.as_deref()).await?,
        };
        if is_local_install {
            let own_variables = &toolkit.env[self.workspace.env().len()..];
            toolkit.identity = files::digest(&(probe.fingerprint(), own_variables));
        } else if !cache_file.exists() {
            files::write_atomically(&cache_file, serde_json::to_vec(&probe)?)?;
        }
        toolkit.version = probe.version;
        toolkit.runtime_folders.splice(..0, probe.library_folders.clone());
        toolkit.compiler.description = probe.host_compiler.clone();
        toolkit.probe = Some(probe);
        Ok(())
    }

    /// Finds a host compiler such as `g++-11`: the image's or the machine's own if there is one, and otherwise
    /// conda-forge's.
    pub async fn host_compiler(&self, toolkit: &Toolkit, compiler: Compiler) -> Result<HostCompiler> {
        let driver = if compiler.family == CompilerFamily::Gcc { "g++" } else { "clang++" };
        let describe = async |program: &str| -> Result<Option<HostCompiler>> {
            let script = format!("path=$(command -v {0}) && echo \"$path\" && {0} --version", quote(program));
            let output = toolkit.run(Command::script(&script, Path::new("/"))).await?;
            if !output.succeeded() {
                return Ok(None);
            }
            Ok(output.stdout.lines().next_tuple().map(|(path, description)| HostCompiler {
                path: Some(path.into()),
                description: description.into(),
                runtime_folder: None,
            }))
        };
        if !matches!(toolkit.spec.source, Source::Conda(_))
            && let Some(own) = describe(&format!("{driver}-{}", compiler.major)).await?
        {
            return Ok(own);
        }
        let prefix = self.conda.provide(&conda::Request::compiler(compiler)).await?;
        let mut program = prefix.host_compiler(compiler.family);
        if toolkit.probe().is_ok_and(|probe| probe.include_folder == Path::new("/usr/include")) {
            program = with_system_root(&program, driver)?;
        }
        let installed = describe(&program).await?;
        let installed =
            installed.with_context(|| format!("conda-forge's {compiler} does not start in this toolkit"))?;
        Ok(HostCompiler { runtime_folder: Some(prefix.path.join("lib")), ..installed })
    }

    /// The paths of these build tools. A local install uses the machine's own tools, so that it needs no network.
    pub async fn tools(&self, toolkit: &Toolkit, names: &[&str]) -> Result<Vec<PathBuf>> {
        match names.iter().map(which::which).collect() {
            Ok(found) if toolkit.spec.source.is_local_install() || names.is_empty() => Ok(found),
            _ => {
                let prefix = self.conda.provide(&conda::Request::tools(names)).await?;
                Ok(names.iter().map(|name| prefix.path.join("bin").join(name)).collect())
            }
        }
    }
}

/// Returns a wrapper script that makes one of conda-forge's compilers search /usr, where a distribution's toolkit is.
fn with_system_root(compiler: &str, driver: &str) -> Result<String> {
    const FLAGS: &str = "--sysroot=/ -idirafter /usr/include/x86_64-linux-gnu -B/usr/lib/x86_64-linux-gnu";
    let folder = files::toolkit_folder()?.join("compilers").join(&files::digest(&(compiler, FLAGS))[..16]);
    for (name, real) in [(driver.to_owned(), compiler.to_owned()), (c_compiler(driver), c_compiler(compiler))] {
        if !folder.join(&name).exists() {
            files::write_script(&folder.join(name), &format!("#!/bin/sh\nexec {} {FLAGS} \"$@\"\n", quote(&real)))?;
        }
    }
    Ok(files::path_string(&folder.join(driver)))
}

/// The C compiler that goes with a C++ compiler.
pub fn c_compiler(cxx: &str) -> String {
    let (folder, name) = cxx.split_at(cxx.rfind('/').map_or(0, |slash| slash + 1));
    format!("{folder}{}", name.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc"))
}
