//! Python environments from PyPI, resolved and installed by uv.

use super::conda::{Request, with_hosts_only};
use super::{Command, Output, Provisioner, host};
use crate::progress::Task;
use crate::{files, settings};
use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use std::path::{Path, PathBuf};

const TOOLS: [&str; 2] = ["python=3.12", "uv"];
/// The platform is fixed and not detected, so that one lock file works on every machine.
pub(super) const PLATFORM: &str = "--python-platform=x86_64-manylinux_2_28";
/// Written last, so that an interrupted install never looks finished.
const FINISHED_MARKER: &str = "matrix-requirements.txt";
/// Prints the interpreter's prefix if it has every requirement that the arguments name.
const CHECK_SCRIPT: &str = "
import sys
from importlib.metadata import version
from packaging.requirements import Requirement
wanted = [each for each in map(Requirement, sys.argv[1:]) if not each.marker or each.marker.evaluate()]
if all(each.specifier.contains(version(each.name), prereleases=True) for each in wanted):
    print(sys.prefix)
";

/// A command with the caller's environment variables, which may name a mirror or a proxy.
fn command_with_callers_env(argv: &[&str], folder: &Path) -> Command {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    Command::new(argv.iter().copied(), folder).with_env(variables)
}

/// The environment of the caller's `python3`, if that meets the requirements and is not the system's own.
pub(super) async fn callers_environment(requirements: &[String]) -> Option<PathBuf> {
    let argv = ["python3", "-c", CHECK_SCRIPT].into_iter().chain(requirements.iter().map(String::as_str)).collect_vec();
    let output = host::run(&command_with_callers_env(&argv, Path::new("/"))).await.ok().filter(Output::succeeded)?;
    let prefix = PathBuf::from(output.stdout.trim());
    (prefix.is_absolute() && !Path::new("/usr/local").starts_with(&prefix)).then_some(prefix)
}

/// A setting of pip's, from the environment or from its configuration files.
fn pip_setting(name: &str) -> Option<String> {
    let own = [
        dirs::config_dir().map(|folder| folder.join("pip/pip.conf")),
        dirs::home_dir().map(|home| home.join(".pip/pip.conf")),
    ];
    let files = settings::non_empty_variable("PIP_CONFIG_FILE")
        .map(PathBuf::from)
        .into_iter()
        .chain(own.into_iter().flatten())
        .chain(["/etc/pip.conf".into()]);
    let value = |line: &str| {
        line.split_once('=').filter(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
    };
    let written = || files.map(|file| files::read_lossy(&file)).find_map(|text| text.lines().find_map(value));
    settings::non_empty_variable(&format!("PIP_{}", name.to_uppercase().replace('-', "_"))).or_else(written)
}

pub(super) struct Uv {
    program: String,
    pub python: String,
    cache: String,
    folder: PathBuf,
}

impl Uv {
    pub async fn provide(provisioner: &Provisioner) -> Result<Self> {
        let prefix = provisioner.conda.provide(&Request::tools(&TOOLS)).await?.path;
        let [program, python] = ["bin/uv", "bin/python3"].map(|name| files::path_string(&prefix.join(name)));
        // uv's cache holds the URLs of an index, which may contain a token. CI systems save the toolkit folder, so the
        // cache for a custom index goes in the workspace instead.
        let names_index = |name: &str| (name.starts_with("UV_") || name.starts_with("PIP_")) && name.contains("INDEX");
        let has_own_index = std::env::vars_os().any(|(name, _)| names_index(&name.to_string_lossy()))
            || pip_setting("index-url").is_some();
        let parent = if has_own_index { provisioner.workspace.root().to_owned() } else { files::toolkit_folder()? };
        Ok(Self {
            program,
            python,
            cache: files::path_string(&parent.join("uv")),
            folder: provisioner.workspace.folder()?,
        })
    }

    /// Runs uv in a folder where requirements.txt holds `requirements`, and returns its output.
    pub async fn run(&self, args: &[&str], requirements: &[String]) -> Result<String> {
        fs_err::write(self.folder.join("requirements.txt"), requirements.join("\n"))?;
        let argv = [&[self.program.as_str(), "--quiet", "--cache-dir", &self.cache], args].concat();
        let from_pip = [("UV_DEFAULT_INDEX", "index-url"), ("UV_INDEX", "extra-index-url"), ("SSL_CERT_FILE", "cert")];
        let unset = from_pip.into_iter().filter(|(variable, _)| settings::non_empty_variable(variable).is_none());
        let from_pip = unset.filter_map(|(variable, name)| Some((variable, pip_setting(name)?)));
        // uv has renamed the setting that makes it use the system's certificates.
        let command =
            command_with_callers_env(&argv, &self.folder).with_env([("UV_NATIVE_TLS", "1"), ("UV_SYSTEM_CERTS", "1")]);
        let output = host::run(&command.with_env(from_pip)).await?;
        ensure!(output.succeeded(), with_hosts_only(anyhow!("uv failed: {}", output.stderr.trim())));
        Ok(output.stdout)
    }
}

/// Each package that the requirements need, as `name==version`.
pub(super) async fn resolve(provisioner: &Provisioner, requirements: &[String]) -> Result<Vec<String>> {
    let key = requirements.iter().sorted().dedup().join(", ");
    let pinned = match provisioner.lock.find(|pins| pins.pip.get(&key).cloned()) {
        Some(pinned) => pinned,
        None => {
            let uv = Uv::provide(provisioner).await?;
            let _task = Task::start(&format!("resolving {key}"));
            let args = [
                "pip",
                "compile",
                "--no-header",
                "--no-annotate",
                PLATFORM,
                "--python",
                &uv.python,
                "requirements.txt",
            ];
            uv.run(&args, requirements).await?.lines().map(String::from).collect()
        }
    };
    provisioner.lock.pin(|pins| drop(pins.pip.insert(key.clone(), pinned.clone()))).await?;
    Ok(pinned)
}

/// A virtual environment that has exactly the pinned packages.
pub(super) async fn provide(provisioner: &Provisioner, requirements: &[String]) -> Result<PathBuf> {
    let pinned = resolve(provisioner, requirements).await?;
    let uv = Uv::provide(provisioner).await?;
    let name = files::digest(&(&uv.python, &pinned))[..16].to_owned();
    let toolkits = files::toolkit_folder()?;
    let folder = toolkits.join("pip").join(&name);
    let _lock = files::lock(toolkits.join("locks").join(name)).await?;
    if !folder.join(FINISHED_MARKER).exists() {
        let _task = Task::start(&format!("installing {} packages from PyPI", pinned.len()));
        files::discard(&folder);
        let path = files::path_string(&folder);
        uv.run(&["venv", "--no-project", "--python", &uv.python, &path], &[]).await?;
        uv.run(&["pip", "install", "--no-deps", "--python", &path, "--requirement", "requirements.txt"], &pinned)
            .await?;
        files::write_atomically(&folder.join(FINISHED_MARKER), pinned.join("\n"))?;
    }
    Ok(folder)
}
