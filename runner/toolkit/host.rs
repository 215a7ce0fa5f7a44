//! Running a command on this machine.

use super::command::{Command, Output, StreamCapture};
use super::process_tracking;
use crate::record::ProcessEnd;
use crate::settings::WORKSPACE_VARIABLE;
use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::process::Stdio;
use std::time::{Duration, Instant};
use tokio::io::{AsyncRead, AsyncReadExt};

pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Ends a process group when dropped, so that cancelling a command leaves none of its children.
struct ProcessGroupGuard(Pid);

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        killpg(self.0, Signal::SIGKILL).ok();
    }
}

async fn drain(mut stream: impl AsyncRead + Unpin, capture: &mut StreamCapture) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(count @ 1..) = stream.read(&mut buffer).await {
        capture.push(&buffer[..count]);
    }
}

/// An error means that the command could not be started.
pub async fn run(command: &Command) -> Result<Output> {
    let started = Instant::now();
    // Given a full path, the standard library uses `posix_spawn`, which avoids copying this process's memory map.
    let program = which::which_in(&command.argv[0], command.variable("PATH"), &command.folder)
        .unwrap_or_else(|_| (&command.argv[0]).into());
    let mut process = tokio::process::Command::new(program);
    process.args(&command.argv[1..]).current_dir(&command.folder).env_clear().envs(command.env.iter().cloned());
    process.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = loop {
        match process_tracking::spawn_marked(command.variable(WORKSPACE_VARIABLE), || process.spawn()) {
            // Until it calls exec, another thread's child may still have a newly written program open for writing.
            Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy && started.elapsed().as_secs() < 5 => {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            spawned => break spawned.with_context(|| format!("can't start {}", command.argv[0]))?,
        }
    };
    let group = ProcessGroupGuard(Pid::from_raw(child.id().context("the child has no process id")? as i32));
    let pipes = child.stdout.take().zip(child.stderr.take()).context("the child has no pipes")?;
    let (mut stdout, mut stderr) = (StreamCapture::new(command), StreamCapture::new(command));
    let status = {
        let read = async { tokio::join!(drain(pipes.0, &mut stdout), drain(pipes.1, &mut stderr)) };
        let mut read = std::pin::pin!(futures_util::future::maybe_done(read));
        let mut wait = std::pin::pin!(tokio::time::timeout(command.timeout, child.wait()));
        let status = tokio::select! {
            status = &mut wait => status,
            () = &mut read => wait.await,
        };
        drop(group);
        // A daemon that left the group may keep the pipes open for ever.
        tokio::time::timeout(Duration::from_secs(2), read).await.ok();
        status
    };
    let end = match status {
        Ok(status) => status?.into(),
        Err(_) => ProcessEnd::TimedOut,
    };
    let (truncated, seconds) = (stdout.dropped > 0, started.elapsed().as_secs_f64());
    Ok(Output { end, stdout: stdout.finish(0), stderr: stderr.finish(0), truncated, seconds })
}
