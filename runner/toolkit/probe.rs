//! Querying a toolkit's nvcc for its version, its architectures and its folders.

use super::Executor;
use super::command::Command;
use crate::cuda::{Capability, Version};
use crate::files;
use crate::text::quote;
use anyhow::{Context, Result, bail};
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What a toolkit's nvcc and host compiler report about themselves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub nvcc: String,
    pub version: Version,
    /// The full version, such as 12.8.93.
    pub build: String,
    pub capabilities: Vec<Capability>,
    pub host_compiler: String,
    pub include_folder: PathBuf,
    /// The folders of its libraries, except the folder of stubs, which must never be loaded.
    pub library_folders: Vec<PathBuf>,
    /// The file names of CUDA's libraries.
    pub libraries: Vec<String>,
    /// The programs that do the compiling and linking, and the folders that hold more of them.
    pub tools: Vec<PathBuf>,
}

pub(super) const SYSTEM_LIBRARIES: [&str; 3] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/local/lib"];

/// Each section starts with `@name`. `--dryrun` prints nvcc's settings and touches no file.
const SCRIPT: &str = r#"
nvcc=$(command -v "$NVCC") || nvcc=$(command -v /usr/local/cuda/bin/"$NVCC") || { echo "there is no $NVCC" >&2; exit 1; }
echo @nvcc; echo "$nvcc"
echo @version; "$nvcc" --version || exit
echo @help; "$nvcc" --help | grep "'sm_"
settings=$("$nvcc" ${CCBIN:+-ccbin "$CCBIN"} --dryrun a.o 2>&1) || { echo "$settings" | grep -v '^#\$' >&2; exit 1; }
echo @settings; echo "$settings"
PATH=$(echo "$settings" | sed -n 's/^#\$ PATH=//p'):$PATH
compiler=$(command -v "${CCBIN:-g++}") || { echo "there is no host compiler ${CCBIN:-g++}" >&2; exit 1; }
[ -d "$compiler" ] && compiler=$compiler/g++
echo @compiler; "$compiler" --version || exit
echo @tools; echo "$compiler"
for tool in cc1plus as ld; do command -v "$("$compiler" -print-prog-name=$tool)"; done
for tool in ptxas nvlink fatbinary cudafe++; do command -v $tool; done
exit 0
"#;

impl Probe {
    pub(super) async fn query(
        executor: &Executor,
        env: &[(String, String)],
        nvcc: &str,
        ccbin: Option<&str>,
    ) -> Result<Self> {
        let run = async |script: &str| {
            let command = Command::script(script, Path::new("/")).with_env(env.to_vec());
            executor.run(&command.with_env([("NVCC", nvcc), ("CCBIN", ccbin.unwrap_or_default())])).await
        };
        let output = run(SCRIPT).await?;
        if !output.succeeded() {
            let hint = "hint: the toolkit needs nvcc and a host compiler; `ccbin:` names one that is not g++";
            bail!("its nvcc does not work: {}\n{hint}", output.stderr.trim().lines().take(5).join("; "));
        }
        let section = |name: &str| {
            output
                .stdout
                .split_once(&format!("@{name}\n"))
                .map_or("", |(_, rest)| rest.split("\n@").next().unwrap_or(rest))
        };
        let build = Regex::new(r"release [\d.]+, V([\d.]+)")?
            .captures(section("version"))
            .context("its nvcc reports no version")?[1]
            .to_owned();
        let sm = Regex::new(r"'sm_(\d+)'")?;
        let capabilities = sm.captures_iter(section("help")).filter_map(|found| found[1].parse().ok().map(Capability));
        let setting = |name: &str| {
            section("settings").lines().filter_map(|line| line.strip_prefix(&format!("#$ {name}="))).next_back()
        };
        let folders = |name, flag| -> Vec<PathBuf> {
            let words = setting(name).and_then(shlex::split).unwrap_or_default();
            words.iter().filter_map(|word| word.strip_prefix(flag)).map(PathBuf::from).collect()
        };
        let searched = folders("LIBRARIES", "-L");
        // 10.1 and 10.2 keep cuBLAS with the system's libraries.
        let has_system_cublas = build.starts_with("10.1") || build.starts_with("10.2");
        let system = if has_system_cublas { SYSTEM_LIBRARIES.map(PathBuf::from).to_vec() } else { Vec::new() };
        let listed = searched.iter().cloned().chain(system).map(|folder| quote(&files::path_string(&folder))).join(" ");
        let libraries = run(&format!("ls {listed}")).await?.stdout;
        let is_cuda = |name: &&str| {
            ["libcu", "libnv", "libnpp", "libnccl"].iter().any(|start| name.starts_with(start))
                || name.ends_with("_static.a")
        };
        let own_folders = ["_HERE_", "CICC_PATH", "NVVMIR_LIBRARY_DIR"].into_iter().filter_map(setting);
        let nvvm = setting("TOP").map(|top| Path::new(top).join("nvvm/bin"));
        Ok(Self {
            nvcc: section("nvcc").trim().to_owned(),
            version: build.parse().map_err(anyhow::Error::msg)?,
            capabilities: capabilities.sorted().dedup().collect(),
            host_compiler: section("compiler").lines().next().unwrap_or_default().to_owned(),
            include_folder: folders("INCLUDES", "-I").into_iter().next().unwrap_or_else(|| "/usr/include".into()),
            libraries: libraries.lines().filter(is_cuda).map(String::from).sorted().dedup().collect(),
            tools: section("tools")
                .lines()
                .chain(own_folders)
                .map(PathBuf::from)
                .chain(nvvm)
                .chain(searched.clone())
                .collect(),
            library_folders: searched.into_iter().filter(|folder| !folder.ends_with("stubs")).collect(),
            build,
        })
    }

    /// A digest that changes when any tool or library of a local install changes. It uses each file's ctime, which
    /// can't be set back.
    pub(super) fn fingerprint(&self) -> String {
        let system = SYSTEM_LIBRARIES.map(PathBuf::from);
        let named = self.tools.iter().cloned().chain(system).chain([self.nvcc.clone().into()]).unique();
        let inside = |path: &Path| path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).sorted();
        let stamps = named.flat_map(|path| inside(&path).chain([path])).filter_map(|path| {
            let file = path.metadata().ok().filter(|file| file.is_file())?;
            Some((files::path_string(&path), file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        });
        files::digest(&(self, stamps.collect_vec()))
    }
}
