//! A shell that stays open in a container. It is reused, because starting an exec takes longer than most build steps.

use super::TEMPORARY;
use crate::record::ProcessEnd;
use crate::text::{quote, shell_line};
use crate::toolkit::command::{Command, Output, StreamCapture};
use anyhow::{Context, Result, bail};
use bollard::container::LogOutput;
use bollard::exec::StartExecResults;
use bollard::{Docker, models::ExecConfig};
use futures_util::{Stream, StreamExt};
use std::pin::Pin;
use std::time::{Duration, Instant};
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// Marks the end of a command's output on both streams. On standard output it follows the exit status, and on standard
/// error it follows a digit that says whether a signal ended the command.
const END_MARKER: &str = ":matrix-command-ended-5f0c1d9e\n";

const STATUS_DIGITS: usize = 3;
const SIGNALLED: &str = "1";
/// A shell reports a command that a signal ended as this number plus the signal's.
const SIGNAL_STATUS_BASE: i32 = 128;
const MAX_SIGNAL: i32 = 64;
/// `timeout` exits with one of these when the time is up.
const TIMEOUT_STATUSES: [i32; 2] = [124, SIGNAL_STATUS_BASE + libc::SIGKILL];

pub(super) struct Shell {
    /// The engine's id for it.
    pub id: String,
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: Pin<Box<dyn Stream<Item = Result<LogOutput, bollard::errors::Error>> + Send>>,
}

impl Shell {
    pub async fn attach(docker: &Docker, container: &str, config: ExecConfig) -> Result<Self> {
        let config =
            ExecConfig { attach_stdin: Some(true), attach_stdout: Some(true), attach_stderr: Some(true), ..config };
        let options = bollard::exec::StartExecOptions { tty: config.tty.unwrap_or(false), ..Default::default() };
        let exec = docker.create_exec(container, config).await?.id;
        match docker.start_exec(&exec, Some(options)).await? {
            StartExecResults::Attached { input, output } => Ok(Self { id: exec, input, output }),
            StartExecResults::Detached => bail!("the engine did not attach to the container"),
        }
    }

    pub async fn run(&mut self, command: &Command) -> Result<Output> {
        let started = Instant::now();
        let variables = command.env.iter().map(|(name, value)| format!("{name}={value}"));
        // `timeout` makes a process group. That group is killed afterwards, with any processes that the command left in
        // it.
        // The status alone cannot tell `exit 139` from a signal, but `wait` prints a message for a signal.
        let script = format!(
            "(cd {folder} && exec timeout -s KILL {seconds} env -i {line}) </dev/null &\n\
             wait $! 2>{TEMPORARY}/wait-$$-{id}; status=$?; kill -KILL -$! 2>/dev/null\n\
             [ -s {TEMPORARY}/wait-$$-{id} ] && signalled={SIGNALLED} || signalled=0\n\
             printf '%03d%s' $status '{END_MARKER}'; printf %s $signalled '{END_MARKER}' >&2\n",
            id = self.id,
            folder = quote(&command.folder.to_string_lossy()),
            seconds = command.timeout.as_secs_f64(),
            line = shell_line(variables.chain(command.argv.iter().cloned())),
        );
        self.input.write_all(script.as_bytes()).await?;
        self.input.flush().await?;
        let (mut stdout, mut stderr) = (StreamCapture::new(command), StreamCapture::new(command));
        let deadline = tokio::time::Instant::now() + command.timeout + Duration::from_secs(60);
        while stdout.tail(END_MARKER.len()) != END_MARKER.as_bytes()
            || stderr.tail(END_MARKER.len()) != END_MARKER.as_bytes()
        {
            let next = tokio::time::timeout_at(deadline, self.output.next())
                .await
                .context("the container stopped answering")?;
            match next.context("the container or its engine stopped")?? {
                LogOutput::StdErr { message } => stderr.push(&message),
                other => stdout.push(&other.into_bytes()),
            }
        }
        let truncated = stdout.dropped > 0;
        let status: i32 =
            String::from_utf8_lossy(&stdout.tail(END_MARKER.len() + STATUS_DIGITS)[..STATUS_DIGITS]).parse()?;
        let reports_signal = stderr.tail(END_MARKER.len() + SIGNALLED.len()).starts_with(SIGNALLED.as_bytes());
        let (stdout, stderr) =
            (stdout.finish(END_MARKER.len() + STATUS_DIGITS), stderr.finish(END_MARKER.len() + SIGNALLED.len()));
        let signal = status - SIGNAL_STATUS_BASE;
        let end = if TIMEOUT_STATUSES.contains(&status) && started.elapsed() >= command.timeout {
            ProcessEnd::TimedOut
        } else if reports_signal && (1..=MAX_SIGNAL).contains(&signal) {
            ProcessEnd::Signal(signal)
        } else {
            ProcessEnd::Exit(status)
        };
        Ok(Output { end, stdout, stderr, truncated, seconds: started.elapsed().as_secs_f64() })
    }
}
