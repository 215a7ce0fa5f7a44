//! Runs a CMake project's configure or build command through the cache.
//!
//! A process can have only one observer. While a command is observed, its compiler scripts therefore send their calls
//! to this process over a socket, and this process runs and observes each call.

use super::{CompilerSetup, build_commands, calls};
use crate::cache::{BuildCommand, Cache, CommandObserver, Invocation, ProcessResult};
use crate::cuda::Stage;
use crate::files::{self, cell_layout};
use crate::record::ProcessEnd;
use anyhow::{Context, Result, anyhow, ensure};
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub const COMMAND: &str = "internal-build";
/// This path is relative to a cell's directory. The socket exists only while a command is observed.
pub(super) const SOCKET: &str = ".matrix/compile.socket";
/// A command that prints more than this is not cached.
const MAX_OUTPUT_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 64 << 10;
/// How long to wait for the output to close after the command has ended. A daemon could keep it open forever.
const OUTPUT_GRACE: Duration = Duration::from_secs(2);

/// Sends a call to the process that observes the running command. Returns None if no command is being observed.
pub(super) fn delegate(setup: &CompilerSetup, invocation: &Invocation) -> Option<Result<ProcessResult>> {
    let socket = setup.root.join(SOCKET);
    if !socket.exists() {
        return None;
    }
    let send = || {
        let mut stream = UnixStream::connect(socket)?;
        stream.write_all(&serde_json::to_vec(invocation)?)?;
        stream.shutdown(Shutdown::Write)?;
        let answer: Result<ProcessResult, String> = serde_json::from_reader(std::io::BufReader::new(stream))?;
        answer.map_err(|why| anyhow!(why))
    };
    Some(send())
}

fn serve_call(mut stream: UnixStream, setup: &CompilerSetup, cache: &Cache, observer: &CommandObserver) -> Result<()> {
    let invocation: Invocation = serde_json::from_reader(std::io::BufReader::new(&stream))?;
    let call = cache.reopen().run(&invocation, &setup.temporary, &setup.slots);
    // After an error the script runs the compiler itself, where the command's observer sees it.
    if let Ok(call) = &call {
        observer.add_call(call);
    }
    let answer = call.map(|call| call.result).map_err(|why| format!("{why:#}"));
    Ok(stream.write_all(&serde_json::to_vec(&answer)?)?)
}

/// Runs `work`, and serves the compiler scripts' calls until it returns.
fn while_serving_calls<T>(
    setup: &CompilerSetup,
    cache: &Cache,
    observer: &CommandObserver,
    work: impl FnOnce() -> T,
) -> Result<T> {
    let socket = setup.root.join(SOCKET);
    let (listener, is_done) = (UnixListener::bind(&socket)?, AtomicBool::new(false));
    let same_socket = UnixStream::from(OwnedFd::from(listener.try_clone()?));
    let result = std::thread::scope(|scope| {
        scope.spawn(|| {
            for stream in listener.incoming().take_while(|_| !is_done.load(Ordering::SeqCst)).flatten() {
                scope.spawn(|| serve_call(stream, setup, cache, observer).ok());
            }
        });
        let result = work();
        is_done.store(true, Ordering::SeqCst);
        // This wakes the listener, even if the build has removed the socket's file.
        same_socket.shutdown(Shutdown::Both).ok();
        result
    });
    fs_err::remove_file(socket).ok();
    Ok(result)
}

/// Runs the command with both of its streams on standard output. Returns that output too, if it is complete.
fn run_and_capture(
    argv: &[String],
    run: impl FnOnce(&mut Command) -> std::io::Result<ExitStatus>,
) -> Result<(ProcessEnd, Option<String>)> {
    let ((mut reader, writer), (sender, receiver)) = (std::io::pipe()?, std::sync::mpsc::channel());
    std::thread::spawn(move || {
        let (mut output, mut chunk) = (Vec::new(), [0; CHUNK_BYTES]);
        while let Ok(count @ 1..) = reader.read(&mut chunk) {
            std::io::stdout().write_all(&chunk[..count]).and_then(|()| std::io::stdout().flush()).ok();
            if output.len() <= MAX_OUTPUT_BYTES {
                output.extend(&chunk[..count]);
            }
        }
        sender.send(output).ok();
    });
    let status = run(Command::new(&argv[0]).args(&argv[1..]).stdout(writer.try_clone()?).stderr(writer))?;
    let output = receiver.recv_timeout(OUTPUT_GRACE).ok().filter(|output| output.len() <= MAX_OUTPUT_BYTES);
    Ok((status.into(), output.map(|output| String::from_utf8_lossy(&output).into_owned())))
}

/// The planner has checked the project's scripts already, except those that are hidden, ignored by git or outside the
/// project. CMake's own modules are trusted.
fn ensure_cacheable_script(file: &Path) -> Result<()> {
    let is_cmake_modules = |folder: &Path| folder.ends_with("Modules") && folder.join("CMake.cmake").exists();
    if file.ancestors().any(is_cmake_modules) {
        return Ok(());
    }
    let stages = crate::plan::cacheable_stages([file.to_owned()].into_iter());
    ensure!(
        stages.contains(&Stage::Configure),
        "{} runs a command, or depends on the clock or on file times or sizes",
        file.display()
    );
    Ok(())
}

/// Replays or runs one command, and returns its exit status.
pub fn main(setup_file: &Path, stage: Stage, argv: &[String]) -> Result<i32> {
    let setup = CompilerSetup::load(setup_file)?;
    let cache_setup = setup.cache.as_ref().context("there is no cache")?;
    let (cache, root) = (Cache::open(cache_setup.clone()), &setup.root);
    // `.matrix` and the compiler scripts are not tracked. They are generated from these values by this program, so the
    // key includes both.
    let launcher = setup.launcher.last().context("there is no launcher")?;
    let program = (env!("CARGO_PKG_VERSION"), fs_err::metadata(launcher)?.len());
    let compilers = (&setup.nvcc, &setup.cxx, &setup.cc, &setup.overrides, &setup.case_folder);
    let mut env = super::environment();
    env.remove(crate::settings::WORKSPACE_VARIABLE);
    let identity = (argv, env, compilers, program);
    let mut untracked = vec![root.join(cell_layout::INTERNAL), setup.temporary.clone(), setup.slots.folder.clone()];
    untracked.extend(super::SCRIPTS.map(|(name, _)| root.join(cell_layout::CUDA_BIN).join(name)));
    untracked
        .extend(setup.launcher.iter().map(PathBuf::from).filter(|path| path.is_absolute()).chain(setup.trace.clone()));
    untracked.push(fs_err::canonicalize(&setup.temporary)?);
    let command = BuildCommand::new(&cache, &identity, root.clone(), untracked)?;

    if let Some(output) = command.replay()? {
        tracing::debug!("from the cache: {}", argv.join(" "));
        calls::mark_as_cached(root)?;
        std::io::stdout().write_all(output.as_bytes())?;
        return Ok(0);
    }
    let mut end = None;
    let observe = |observer: &CommandObserver| {
        let run = || run_and_capture(argv, |process| observer.run(process));
        let (ended, output) = while_serving_calls(&setup, &cache, observer, run)??;
        end = Some(ended);
        ensure!(ended == ProcessEnd::Exit(0), "it failed");
        ensure!(
            !files::is_disk_full(root) && !calls::has_machine_fault(root)?,
            "the disk is full, or one of its compiler calls had a machine fault"
        );
        output.context("its output is too long, or was still open after it ended")
    };
    let recorded = if stage == Stage::Configure {
        command.record(observe, ensure_cacheable_script)
    } else {
        build_commands::ensure_cacheable(argv, root).and_then(|()| command.record(observe, |_| Ok(())))
    };
    if let Err(why) = recorded {
        tracing::debug!("not cached as a whole: {}: {why:#}", argv[0]);
    }
    // If `end` is None, the command was not allowed to be observed or could not be, and it has not started.
    let end = match end {
        Some(end) => end,
        None => run_and_capture(argv, Command::status)?.0,
    };
    Ok(super::exit_status(end))
}
