//! Querying conda-forge's index, and solving for packages.

use crate::cuda::Version;
use crate::toolkit::lock::Packages;
use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use rattler_conda_types::{GenericVirtualPackage, MatchSpec, ParseStrictness, RepoDataRecord, Subdir};
use rattler_repodata_gateway::{ChannelConfig, Gateway, SourceConfig};
use rattler_solve::{SolveError, SolverImpl, SolverTask, resolvo::Solver};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Middleware, Next};
use reqwest_retry::{RetryTransientMiddleware, Retryable, RetryableStrategy, policies::ExponentialBackoff};
use std::path::Path;
use std::time::Duration;
use url::Url;

pub const NAME: &str = "conda-forge";
const PUBLIC_URL: &str = "https://conda.anaconda.org/conda-forge/";

#[derive(Debug, thiserror::Error)]
#[error("can't read {NAME}'s index: {0:#}\nhint: check the network, or set MATRIX_CONDA_MIRROR")]
pub struct IndexUnreachable(anyhow::Error);

/// A connection to conda-forge or its mirror.
pub struct Channel {
    /// The channel's URL, which ends with a slash. It is the public URL even with a mirror, because rattler stores it
    /// in every prefix.
    pub url: Url,
    pub client: ClientWithMiddleware,
    gateway: Gateway,
}

fn spec(text: &str) -> Result<MatchSpec> {
    MatchSpec::from_str(text, ParseStrictness::Lenient)
        .with_context(|| format!("`{text}` is not a conda specification"))
}

/// Name, version and build of `subdir/name-version-build.conda`.
pub fn parse_package_path(file: &str) -> Option<(&str, &str, &str)> {
    parse_file_name(file.split_once('/')?.1)
}

pub fn parse_file_name(name: &str) -> Option<(&str, &str, &str)> {
    let stem = name.strip_suffix(".conda").or_else(|| name.strip_suffix(".tar.bz2"))?;
    let (build, version, name) = stem.rsplitn(3, '-').collect_tuple()?;
    Some((name, version, build))
}

/// Retries after a 429 or 5xx response. rattler leaves those to its client, and only retries an interrupted download.
struct RetryWhenBusy;

impl RetryableStrategy for RetryWhenBusy {
    fn handle(&self, response: &reqwest_middleware::Result<reqwest::Response>) -> Option<Retryable> {
        reqwest_retry::default_on_request_success(response.as_ref().ok()?)
    }
}

/// Sends each request for the public channel to this mirror. Any part of the mirror's URL except the host may be a
/// secret.
struct RedirectToMirror(Url);

#[async_trait::async_trait]
impl Middleware for RedirectToMirror {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        if let Some(file) = request.url().as_str().strip_prefix(PUBLIC_URL) {
            *request.url_mut() = self.0.join(&format!("./{file}")).map_err(reqwest_middleware::Error::middleware)?;
        }
        next.run(request, extensions).await
    }
}

/// The error with each URL cut down to its host. A mirror's path, or an address that it redirects to, may hold a token.
pub fn with_hosts_only(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let url = regex::Regex::new(r"https?://(?:[^/\s]*@)?([^/?#\s]+)\S*?([)'\x22:,]*(?:\s|$))")
        .expect("the pattern is constant");
    anyhow!("{}", url.replace_all(&format!("{:#}", error.into()), "$1$2"))
}

/// A client for this URL. reqwest turns the URL's credentials into a header, which the client sends with every request.
pub fn http_client(url: &Url) -> Result<ClientBuilder> {
    let build = |builder: reqwest::ClientBuilder| {
        builder.build().map_err(|error| anyhow!("{:#}\nhint: install the ca-certificates package", anyhow!(error)))
    };
    let headers = build(reqwest::Client::builder())?.get(url.clone()).build()?.headers().clone();
    let builder = reqwest::Client::builder().user_agent("cuda-matrix").default_headers(headers);
    let client = build(builder.connect_timeout(Duration::from_secs(30)).read_timeout(Duration::from_secs(120)))?;
    let backoff = ExponentialBackoff::builder().retry_bounds(Duration::from_millis(500), Duration::from_secs(30));
    let retry =
        RetryTransientMiddleware::new_with_policy_and_strategy(backoff.build_with_max_retries(5), RetryWhenBusy);
    Ok(ClientBuilder::new(client).with(retry))
}

pub fn address() -> String {
    crate::settings::non_empty_variable("MATRIX_CONDA_MIRROR").unwrap_or_else(|| PUBLIC_URL.into())
}

impl Channel {
    pub fn connect(toolkits: &Path) -> Result<Self> {
        let url =
            Url::parse(&format!("{}/", address().trim_end_matches('/'))).context("MATRIX_CONDA_MIRROR is not a URL")?;
        // If a password contains an unescaped `/`, `?` or `#`, the rest of it is parsed as the path, and would be
        // displayed.
        let has_split_password = url[url::Position::BeforePath..].contains('@');
        ensure!(
            !has_split_password,
            "MATRIX_CONDA_MIRROR has `@` after its host\nhint: in a password, write / as %2F, ? as %3F and # as %23"
        );
        let mut mirror = url.clone();
        mirror.set_username("").and(mirror.set_password(None)).ok();
        let client = http_client(&url)?.with(RedirectToMirror(mirror)).build();
        // Each mirror has its own index.
        let index = toolkits.join("index").join(&crate::files::digest(&address())[..16]);
        let url = if url.scheme() == "file" { url } else { PUBLIC_URL.parse()? };
        // Mirrors seldom have the sharded index.
        let default = SourceConfig { sharded_enabled: false, ..SourceConfig::default() };
        let gateway = Gateway::builder()
            .with_client(client.clone())
            .with_cache_dir(index)
            .with_channel_config(ChannelConfig { default, ..ChannelConfig::default() })
            .finish();
        Ok(Self { url, client, gateway })
    }

    async fn records(&self, specs: Vec<MatchSpec>, recursive: bool) -> Result<Vec<RepoDataRecord>> {
        let channel = rattler_conda_types::Channel::from_url(self.url.clone());
        let query = self.gateway.query([channel], [Subdir::Linux64, Subdir::NoArch], specs).recursive(recursive);
        let found = query.await.map_err(|error| IndexUnreachable(with_hosts_only(error)))?;
        Ok(found.iter().flat_map(|part| part.iter().cloned()).collect())
    }

    /// The releases that have an nvcc.
    pub async fn versions(&self) -> Result<Vec<Version>> {
        let records = self.records(vec![spec("cuda-nvcc")?], false).await?;
        Ok(records
            .iter()
            .filter_map(|record| record.package_record.version.to_string().parse().ok())
            .sorted()
            .dedup()
            .collect())
    }

    /// Packages that meet `wanted` and agree with `fixed`. The inner error says why there are none.
    pub async fn solve(&self, wanted: &[String], fixed: &Packages, glibc: &str) -> Result<Result<Packages, String>> {
        let specs: Vec<MatchSpec> = wanted.iter().map(|text| spec(text)).try_collect()?;
        let exactly = |(name, version, build)| spec(&format!("{name} =={version} {build}"));
        let constraints = fixed.keys().filter_map(|file| parse_package_path(file)).map(exactly).try_collect()?;
        let records = self.records(specs.clone(), true).await?;
        // The virtual packages are fixed and not detected, so that one lock file works on every machine, with or
        // without a driver.
        let machine = [("__unix", "0"), ("__linux", "4.18"), ("__glibc", glibc), ("__cuda", "99")];
        let virtual_packages = machine.iter().map(|(name, version)| -> Result<_> {
            Ok(GenericVirtualPackage { name: name.parse()?, version: version.parse()?, build_string: "0".parse()? })
        });
        let virtual_packages = virtual_packages.try_collect()?;
        let solve = move || {
            Solver.solve(SolverTask { specs, constraints, virtual_packages, ..SolverTask::from_iter([&records]) })
        };
        let solution = match tokio::task::spawn_blocking(solve).await? {
            Ok(solution) => solution.records,
            Err(error @ SolveError::Unsolvable(_)) => return Ok(Err(error.to_string().lines().take(6).join("\n"))),
            Err(error) => return Err(error.into()),
        };
        let pin = |record: RepoDataRecord| {
            let file = format!("{}/{}", record.package_record.subdir, record.identifier);
            let hash = record.package_record.sha256.with_context(|| format!("{file} has no SHA-256 in the index"))?;
            Ok((file, hex::encode(hash)))
        };
        solution.into_iter().map(pin).collect::<Result<_>>().map(Ok)
    }
}
