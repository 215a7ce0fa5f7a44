//! A shell that stays open in a container. Starting an exec costs more than most build steps do.

use super::TEMPORARY;
use crate::record::End;
use crate::text::{quote, shell_line};
use crate::toolkit::command::{Capture, Command, Output};
use anyhow::{Context, Result, bail};
use bollard::container::LogOutput;
use bollard::exec::StartExecResults;
use bollard::{Docker, models::ExecConfig};
use futures_util::{Stream, StreamExt};
use std::pin::Pin;
use std::time::{Duration, Instant};
use tokio::io::{AsyncWrite, AsyncWriteExt};

/// Ends a command's output on both streams. On standard output its status comes first, and on standard error
/// whether a signal ended it.
const END: &str = ":matrix-command-ended-5f0c1d9e\n";

const STATUS_DIGITS: usize = 3;
const SIGNALLED: &str = "1";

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
        // `timeout` makes a process group, which is ended afterwards with whatever the command left in it.
        // The status alone cannot tell `exit 139` from a signal, but `wait` prints a message for a signal.
        let script = format!(
            "(cd {folder} && exec timeout -s KILL {seconds} env -i {line}) </dev/null &\n\
             wait $! 2>{TEMPORARY}/wait-$$-{id}; status=$?; kill -KILL -$! 2>/dev/null\n\
             [ -s {TEMPORARY}/wait-$$-{id} ] && signalled={SIGNALLED} || signalled=0\n\
             printf '%03d%s' $status '{END}'; printf %s $signalled '{END}' >&2\n",
            id = self.id,
            folder = quote(&command.folder.to_string_lossy()),
            seconds = command.timeout.as_secs_f64(),
            line = shell_line(variables.chain(command.argv.iter().cloned())),
        );
        self.input.write_all(script.as_bytes()).await?;
        self.input.flush().await?;
        let (mut stdout, mut stderr) = (Capture::new(command), Capture::new(command));
        let deadline = tokio::time::Instant::now() + command.timeout + Duration::from_secs(60);
        while stdout.tail(END.len()) != END.as_bytes() || stderr.tail(END.len()) != END.as_bytes() {
            let next = tokio::time::timeout_at(deadline, self.output.next())
                .await
                .context("the container stopped answering")?;
            match next.context("the container or its engine stopped")?? {
                LogOutput::StdErr { message } => stderr.push(&message),
                other => stdout.push(&other.into_bytes()),
            }
        }
        let truncated = stdout.dropped > 0;
        let status: i32 = String::from_utf8_lossy(&stdout.tail(END.len() + STATUS_DIGITS)[..STATUS_DIGITS]).parse()?;
        let reports_signal = stderr.tail(END.len() + SIGNALLED.len()).starts_with(SIGNALLED.as_bytes());
        let (stdout, stderr) = (stdout.finish(END.len() + STATUS_DIGITS), stderr.finish(END.len() + SIGNALLED.len()));
        let end = match status {
            124 | 137 if started.elapsed() >= command.timeout => End::TimedOut,
            129..=192 if reports_signal => End::Signal(status - 128),
            _ => End::Exit(status),
        };
        Ok(Output { end, stdout, stderr, truncated, seconds: started.elapsed().as_secs_f64() })
    }
}
