//! The arguments that choose cells, which most commands share.

use crate::config::{self, ArchSpec, Compiler, Config, DriverChoice, Item, NamePattern, Request, SourcePreference};
use crate::cuda::Link;
use crate::plan::{self, Cell};
use crate::record::{Axis, CellKey};
use crate::report::{CaseFacts, Shard, StoredOptions};
use crate::session::{GpuOptions, PlannedRun};
use crate::text::shell_line;
use crate::toolkit::Provisioner;
use crate::toolkit::container::Pull;
use crate::toolkit::lock::Lock;
use anyhow::Result;
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// Where the configuration and the toolkits come from.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct SourceArgs {
    /// The configuration [default: matrix.yaml, here or above]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A profile of matrix.yaml
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
    /// Where to get a toolkit from 12.0 on that is given only by its version
    #[arg(long, value_enum, default_value_t)]
    pub source: SourcePreference,
    /// Whether images may be pulled
    #[arg(long, value_enum, default_value_t)]
    pub pull: Pull,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Choosing cells")]
pub struct Selection {
    /// Sources or case folders, in place of matrix.yaml's cases
    #[arg(value_name = "FILE.cu")]
    pub files: Vec<PathBuf>,
    /// Toolkits: versions, ranges, `latest`, or names from matrix.yaml
    #[arg(long, value_name = "LIST", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub cuda: Vec<String>,
    /// Architectures; `+` joins the members of a fat binary
    #[arg(long, value_name = "LIST", value_parser = parse_archs)]
    pub arch: Vec<Archs>,
    /// Link modes: shared, static
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = Link::from_text)]
    pub link: Vec<Link>,
    /// Host compilers, such as gcc-12 or clang-18
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub compiler: Vec<Compiler>,
    /// Drivers: host, or the branches of forward-compatibility packages such as 595
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub driver: Vec<DriverChoice>,
    /// Only these variants
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub variant: Vec<String>,
    /// Only these cases; `*` is a wildcard, and `!NAME` leaves one out
    #[arg(long, value_name = "LIST")]
    pub case: Vec<String>,
    /// Split the cells into N shards, and use only shard K
    #[arg(long, value_name = "K/N", value_parser = parse_shard)]
    pub shard: Option<Shard>,
    #[command(flatten)]
    pub sources: SourceArgs,
    /// More nvcc flags for every cell
    #[arg(last = true, value_name = "NVCC FLAGS")]
    pub flags: Vec<String>,
}

/// The architectures in one value of `--arch`.
#[derive(Clone, Debug)]
pub struct Archs(pub Vec<ArchSpec>);

/// Commas separate architectures, except between brackets.
fn parse_archs(text: &str) -> Result<Archs, String> {
    let items = regex::Regex::new(r"\[[^\]]*\]|[^,\s][^,]*").map_err(|error| error.to_string())?;
    let archs: Vec<_> = items.find_iter(text).map(|item| item.as_str().parse()).try_collect()?;
    if archs.is_empty() { Err("the list is empty".into()) } else { Ok(Archs(archs)) }
}

fn parse_shard(text: &str) -> Result<Shard, String> {
    let numbers = text
        .split_once('/')
        .and_then(|(index, count)| Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? }));
    numbers
        .filter(|shard| (1..=shard.count).contains(&shard.index) && shard.count <= Shard::MAX_COUNT)
        .ok_or_else(|| "write K/N with K from 1 to N, such as 1/4".into())
}

fn texts(values: &[impl ToString]) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

impl Selection {
    /// The values of `--cuda`, split at commas. The comma in `>=12.4,<13` is part of one range.
    fn toolkits(&self) -> Vec<String> {
        let items = self
            .cuda
            .iter()
            .flat_map(|list| list.split(','))
            .map(|item| item.trim().to_owned())
            .filter(|item| !item.is_empty());
        items
            .coalesce(|a, b| {
                if a.starts_with(['>', '<', '!']) && b.starts_with(['<', '!']) {
                    Ok(format!("{a}, {b}"))
                } else {
                    Err((a, b))
                }
            })
            .collect()
    }

    fn archs(&self) -> Vec<ArchSpec> {
        self.arch.iter().flat_map(|archs| archs.0.clone()).collect()
    }

    pub fn load(&self) -> Result<Config> {
        self.load_in(&std::env::current_dir()?)
    }

    /// Loads the configuration as if `here` were the current folder.
    pub fn load_in(&self, here: &Path) -> Result<Config> {
        config::load(
            here,
            &Request {
                config: self.sources.config.clone(),
                profile: self.sources.profile.clone(),
                files: self.files.clone(),
                toolkits: self.toolkits(),
                archs: self.archs(),
                link: self.link.clone(),
                compilers: self.compiler.clone(),
                drivers: self.driver.clone(),
                variants: self.variant.clone(),
                cases: self.case.clone(),
                flags: self.flags.clone(),
                preference: self.sources.source,
            },
        )
    }

    pub async fn plan(&self) -> Result<PlannedRun> {
        let config = self.load()?;
        let lock = Lock::open(config.lock_file())?;
        self.plan_with(config, lock).await
    }

    pub async fn plan_with(&self, config: Config, lock: Lock) -> Result<PlannedRun> {
        let provisioner =
            std::sync::Arc::new(Provisioner::new(lock, self.sources.pull).await.map_err(super::machine_error)?);
        let toolkits = provisioner.expand(&config.toolkits, self.sources.source).await?;
        let mut plan = plan::plan(&config, &toolkits)?;
        let digest = plan::digest(&config, &plan.cells);
        if let Some(Shard { index, count }) = self.shard {
            plan.cells = plan::shard(plan.cells, index, count);
        }
        Ok(PlannedRun { config: config.into(), provisioner, plan, digest, shard: self.shard })
    }

    /// Whether a cell matches the selection. This is for cells that are already planned, such as a bundle's, where the
    /// axis options act as filters.
    pub fn matches(&self, cell: &CellKey, cases: &[CaseFacts]) -> bool {
        let allows = |axis: Axis| {
            let wanted = match axis {
                Axis::Toolkit => self.toolkits(),
                Axis::Arch => texts(&self.archs()),
                Axis::Link => texts(&self.link),
                Axis::Variant => self.variant.clone(),
                Axis::Compiler => texts(&self.compiler),
                Axis::Driver => texts(&self.driver),
            };
            wanted.is_empty() || wanted.iter().any(|wanted| cell.value(axis) == Some(wanted))
        };
        NamePattern::selects(&self.case, &cell.case, |name| cases.iter().any(|case| case.name == name))
            && Axis::ALL.into_iter().all(allows)
    }

    pub fn to_stored(&self, gpu: &GpuOptions) -> StoredOptions {
        let SourceArgs { config, profile, source, pull } = self.sources.clone();
        let Self { files, cuda, link, variant, case, flags, .. } = self.clone();
        let (arch, compiler) = (texts(&self.archs()), texts(&self.compiler));
        let (require_gpu, sanitize) = (gpu.require_gpu, gpu.sanitize.clone());
        StoredOptions {
            files,
            config,
            profile,
            source,
            pull,
            case,
            cuda,
            arch,
            link,
            variant,
            compiler,
            driver: texts(&self.driver),
            flags,
            require_gpu,
            sanitize,
        }
    }

    pub fn from_stored(stored: &StoredOptions) -> Result<Self> {
        let StoredOptions { files, config, profile, source, pull, case, cuda, link, variant, flags, .. } =
            stored.clone();
        let arch = stored.arch.iter().map(|arch| parse_archs(arch)).try_collect().map_err(anyhow::Error::msg)?;
        let compiler = stored.compiler.iter().map(|name| name.parse()).try_collect().map_err(anyhow::Error::msg)?;
        let driver = stored.driver.iter().map(|name| name.parse()).try_collect().map_err(anyhow::Error::msg)?;
        let sources = SourceArgs { config, profile, source, pull };
        Ok(Self { files, cuda, arch, link, compiler, driver, variant, case, shard: None, sources, flags })
    }

    /// The command-line arguments that give this selection, without `--shard`.
    pub fn to_args(&self) -> Vec<String> {
        let SourceArgs { config, profile, source, pull } = &self.sources;
        let lists = [
            ("--config", config.iter().map(|path| path.display().to_string()).collect()),
            ("--profile", profile.iter().cloned().collect()),
            ("--source", if *source == SourcePreference::Docker { vec!["docker".to_owned()] } else { Vec::new() }),
            ("--pull", if *pull == Pull::Never { vec!["never".to_owned()] } else { Vec::new() }),
            ("--case", self.case.clone()),
            ("--cuda", self.cuda.clone()),
            ("--arch", texts(&self.archs())),
            ("--link", texts(&self.link)),
            ("--variant", self.variant.clone()),
            ("--compiler", texts(&self.compiler)),
            ("--driver", texts(&self.driver)),
        ];
        let option = |name: &str, value: String| {
            if value.starts_with('-') { vec![format!("{name}={value}")] } else { vec![name.to_owned(), value] }
        };
        let options =
            lists.into_iter().flat_map(|(name, values)| values.into_iter().flat_map(move |value| option(name, value)));
        let mut args = self.files.iter().map(|file| file.display().to_string()).chain(options).collect_vec();
        if !self.flags.is_empty() {
            args.push("--".into());
            args.extend_from_slice(&self.flags);
        }
        args
    }

    pub fn rerun_command(&self, cell: &Cell, options: &[String]) -> String {
        let only = Self {
            case: if self.files.len() == 1 { Vec::new() } else { vec![cell.case.name.clone()] },
            cuda: vec![cell.toolkit.name.clone()],
            arch: vec![Archs(vec![cell.arch.clone()])],
            link: cell.link.into_iter().collect(),
            variant: cell.variant.iter().cloned().collect(),
            compiler: cell.compiler.into_iter().collect(),
            driver: cell.driver.into_iter().collect(),
            ..self.clone()
        };
        // A case with `compare` needs all of its cells in the same run.
        let only = if cell.case.file.compare.is_some() { Self { case: only.case, ..self.clone() } } else { only };
        format!("matrix run {}", shell_line([options, &only.to_args()].concat()))
    }
}
