//! The compiler launcher, which gives a project's own build the step cache.
//!
//! It is a shell script that hands each compilation to this process through a named pipe, because `matrix` itself
//! may not start in an old image.

use crate::build::cache::Cache;
use crate::build::nvcc::Invocation;
use crate::build::{BUILD_VARIABLE, Job};
use crate::files;
use crate::toolkit::quote;
use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use itertools::Itertools;
use nix::sys::stat::Mode;
use std::path::{Path, PathBuf};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;

fn folder(job: &Job) -> PathBuf {
    job.folder.join("launcher")
}

pub fn install(job: &Job) -> Result<PathBuf> {
    let (folder, script) = (folder(job), folder(job).join("launch"));
    let text = format!(
        r#"#!/bin/sh
case " $* " in *" -c "*|*" -dc "*) ;; *) exec "$@" ;; esac
request={folder}/$$
rm -f "$request.answer"
mkfifo "$request.answer" && exec 3<>"$request.answer" || exec "$@"
printf '%s\0' "$(pwd -P)" "$@" >"$request.args" && env -0 >"$request.env" || exec "$@"
echo $$ >{folder}/requests
read -r status <&3
exec 3<&-
[ "$status" = plain ] && exec "$@"
[ -s "$request.log" ] && cat "$request.log" >&2
exit "$status"
"#,
        folder = quote(&files::text(&folder))
    );
    files::write_script(&script, &text)?;
    nix::unistd::mkfifo(&folder.join("requests"), Mode::S_IRWXU)?;
    Ok(script)
}

/// Answers requests until it is dropped.
pub async fn serve(cache: &Cache, job: &Job) -> Result<()> {
    let folder = &folder(job);
    let requests =
        BufReader::new(pipe::OpenOptions::new().read_write(true).open_receiver(folder.join("requests"))?).lines();
    let requests =
        futures_util::stream::unfold(requests, async |mut lines| Some((lines.next_line().await.ok()??, lines)));
    let answer = async |id: String| {
        let request = folder.join(id);
        let status = compile(cache, job, &request).await.map_or_else(
            |why| {
                crate::build::trace(|| format!("plain nvcc in a project: {why:#}"));
                "plain".to_owned()
            },
            |status| status.to_string(),
        );
        // The launcher may have been killed, and then no one is waiting.
        if let Ok(mut pipe) = pipe::OpenOptions::new().open_sender(request.with_extension("answer")) {
            tokio::io::AsyncWriteExt::write_all(&mut pipe, format!("{status}\n").as_bytes()).await.ok();
        }
    };
    requests.for_each_concurrent(None, answer).await;
    Ok(())
}

/// Whether a variable could change what nvcc or the host compiler does.
fn steers_compilers(name: &str) -> bool {
    let known = [
        "CPATH",
        "COMPILER_PATH",
        "LD_PRELOAD",
        "SOURCE_DATE_EPOCH",
        "DEPENDENCIES_OUTPUT",
        "INCLUDES",
        "SYSTEM_INCLUDES",
        "PTXAS_FLAGS",
        "CUDAFE_FLAGS",
    ];
    known.contains(&name)
        || name.ends_with("INCLUDE_PATH")
        || name.starts_with("GCC_")
        || ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN"].contains(&name)
}

async fn compile(cache: &Cache, job: &Job, request: &Path) -> Result<i32> {
    let read = |ending: &str| fs_err::read_to_string(request.with_extension(ending));
    let (args, env) = (read("args")?, read("env")?);
    let mut variables = env.split('\0').filter_map(|line| line.split_once('='));
    ensure!(
        variables.all(|(name, value)| !steers_compilers(name) || job.toolkit.variable(name) == Some(value)),
        "the build sets compiler variables"
    );

    let mut args = args.split_terminator('\0');
    let folder = Path::new(args.next().context("an empty request")?);
    let (mut before, mut output, mut depfile, mut target, mut ccbin) = (Vec::new(), None, None, None, None);
    while let Some(arg) = args.next() {
        match arg {
            "-o" => output = args.next(),
            "-MF" => depfile = args.next(),
            "-MT" => target = args.next(),
            "-MD" => depfile = depfile.or(Some("")),
            "-ccbin" => ccbin = args.next(),
            _ if arg.starts_with("-ccbin=") => ccbin = arg.strip_prefix("-ccbin="),
            _ => before.push(arg.to_owned()),
        }
    }
    let nvcc = job.nvcc()?;
    ensure!(before.first() == nvcc.first() && ccbin == job.compiler.path.as_deref(), "it uses another compiler");
    ensure!(depfile != Some(""), "it names no dependency file");
    before.splice(..1, nvcc);
    let output = output.context("it names no output")?;
    let invocation = Invocation {
        toolkit: &job.toolkit,
        compiler: &job.compiler,
        folder,
        before,
        objects: Vec::new(),
        after: Vec::new(),
        output: request.with_extension("o"),
        slots: None,
        place_in_project: files::text(folder.strip_prefix(&job.folder).unwrap_or(folder)),
    };
    let (done, read) = cache.invoke(&invocation).await?;
    let status = done.end.code().context("it was killed")?;
    if status == 0 {
        // A new file, which has today's date for make and which the project may change.
        fs_err::write(folder.join(output), fs_err::read(&invocation.output)?)?;
        if let Some(depfile) = depfile {
            let escaped = |path: &str| path.replace(' ', "\\ ").replace('#', "\\#");
            fs_err::write(
                folder.join(depfile),
                format!(
                    "{} : {}\n",
                    escaped(target.unwrap_or(output)),
                    read.iter().map(|path| escaped(path)).join(" ")
                ),
            )?;
        }
    }
    fs_err::write(request.with_extension("log"), done.log.replace(BUILD_VARIABLE, &files::text(&job.folder)))?;
    Ok(status)
}
