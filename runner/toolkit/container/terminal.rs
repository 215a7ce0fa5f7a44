//! A container on the user's terminal, for `matrix shell`.

use super::{Container, Shell};
use crate::files;
use crate::toolkit::Command;
use anyhow::{Result, bail};
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use futures_util::StreamExt;
use nix::sys::termios;
use std::io::IsTerminal;
use tokio::io::AsyncWriteExt;

impl Container {
    /// Runs a command on this terminal, and gives its exit status.
    pub async fn interact(&self, command: &Command) -> Result<i32> {
        let docker = &self.engine.docker;
        let tty = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let config = ExecConfig {
            cmd: Some(command.argv.clone()),
            env: Some(command.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            working_dir: Some(files::path_string(&command.folder)),
            tty: Some(tty),
            ..Default::default()
        };
        let Shell { id: exec, mut input, mut output } =
            Shell::attach(docker, &self.running().await?.id, config).await?;
        let _raw_mode = tty.then(RawModeGuard::enter).transpose()?;
        if tty {
            let (rows, columns) = console::Term::stdout().size();
            docker.resize_exec(&exec, ResizeExecOptions { h: rows.into(), w: columns.into() }).await.ok();
        }
        tokio::spawn(async move {
            tokio::io::copy(&mut tokio::io::stdin(), &mut input).await.ok();
            input.shutdown().await.ok();
        });
        while let Some(chunk) = output.next().await {
            use std::io::Write;
            match chunk? {
                bollard::container::LogOutput::StdErr { message } => std::io::stderr().write_all(&message)?,
                other => std::io::stdout().write_all(&other.into_bytes()).and_then(|()| std::io::stdout().flush())?,
            }
        }
        match docker.inspect_exec(&exec).await?.exit_code {
            Some(code) => Ok(code as i32),
            None => bail!("the container stopped"),
        }
    }
}

/// Puts the terminal in raw mode, and restores its settings when dropped.
struct RawModeGuard(termios::Termios);

impl RawModeGuard {
    fn enter() -> Result<Self> {
        let before = termios::tcgetattr(std::io::stdin())?;
        let mut raw = before.clone();
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(std::io::stdin(), termios::SetArg::TCSANOW, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawModeGuard {
    fn drop(&mut self) {
        termios::tcsetattr(std::io::stdin(), termios::SetArg::TCSANOW, &self.0).ok();
    }
}
