//! Runs the user's command on one device, and watches how it ends. This module reads no GPU, and does not choose the
//! device.

use std::{
    cell::Cell,
    ffi::OsString,
    process::Stdio,
    sync::LazyLock,
    time::{Duration, Instant},
};

use futures_util::future::{OptionFuture, join, maybe_done};
use procfs::process::Process;
use regex::bytes::Regex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
};

use crate::{
    daemon::stop_signal,
    error::{Error, Result},
    model::Outcome,
    schedulers::attribution::TRIAL_VARIABLE,
};

/// How long a command gets to end after SIGTERM.
const GRACE: Duration = Duration::from_secs(10);

/// How CUDA, PyTorch, TensorFlow, JAX, CuPy and the CUDA libraries say that GPU memory ran out.
static OUT_OF_MEMORY: LazyLock<Regex> = LazyLock::new(|| {
    let signs = "cuda[^\n]{0,40}out.of.memory|cudaErrorMemoryAllocation|OutOfMemoryError: (CUDA|Out of memory allocating)\
                 |OOM when allocating|RESOURCE_EXHAUSTED: Out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED";
    Regex::new(&format!("(?i-u){signs}")).expect("valid pattern")
});

/// Whether this process ignores SIGHUP, as it does under `nohup`. False if that cannot be read.
fn ignores_hangup() -> bool {
    let Ok(status) = Process::myself().and_then(|process| process.status()) else {
        return false;
    };
    // The mask has signal 1 in its lowest bit.
    let hangup_bit = 1 << (Signal::HUP.as_raw() - 1);
    status.sigign & hangup_bit != 0
}

/// Completes at Ctrl-C, at SIGTERM or, unless `nohup` has it ignored, when the terminal goes away.
pub(super) fn interruption() -> Result<impl Future<Output = ()>> {
    let mut hangup = if ignores_hangup() {
        None
    } else {
        Some(signal(SignalKind::hangup()).map_err(|e| Error::io("signals", e))?)
    };
    let stop = stop_signal()?;
    Ok(async move {
        tokio::select! {
            () = stop => {}
            Some(_) = OptionFuture::from(hangup.as_mut().map(|hangup| hangup.recv())) => {}
        }
    })
}

/// Copies the command's output to standard error, and sets `ran_out_of_memory` if the output says that GPU memory ran
/// out.
async fn relay(output: Option<impl AsyncRead + Unpin>, ran_out_of_memory: &Cell<bool>) {
    /// So many bytes are kept from one read to the next, since a message can straddle them.
    const OVERLAP: usize = 128;
    let Some(mut output) = output else {
        return;
    };
    let mut chunk = vec![0; 1 << 16];
    let mut recent = Vec::new();
    let mut log = tokio::io::stderr();
    while let Ok(count @ 1..) = output.read(&mut chunk).await {
        // The pipe must be drained even if standard error is closed, or the command would block.
        let _ = log.write_all(&chunk[..count]).await;
        let _ = log.flush().await;
        recent.extend(&chunk[..count]);
        if !ran_out_of_memory.get() && OUT_OF_MEMORY.is_match(&recent) {
            ran_out_of_memory.set(true);
        }
        recent.drain(..recent.len().saturating_sub(OVERLAP));
    }
}

/// Starts the command in a process group of its own. With no `device`, the command sees the devices that migtune sees.
fn spawn(command: &[OsString], device: Option<&str>) -> std::io::Result<Child> {
    let mut builder = Command::new(&command[0]);
    builder.args(&command[1..]).env(TRIAL_VARIABLE, "1");
    if let Some(device) = device {
        builder.env("CUDA_VISIBLE_DEVICES", device);
    }
    builder
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
}

/// Waits until the command ends, or for `stop_after`, when its outcome is still `Running`. None if `interrupted` came
/// first.
async fn wait_for_outcome(
    child: &mut Child,
    stop_after: Option<Duration>,
    interrupted: impl Future<Output = ()>,
) -> std::io::Result<Option<Outcome>> {
    tokio::select! {
        biased;
        () = interrupted => Ok(None),
        status = child.wait() => {
            let outcome = if status?.success() { Outcome::Ok } else { Outcome::Failed };
            Ok(Some(outcome))
        }
        () = tokio::time::sleep(stop_after.unwrap_or(Duration::MAX)) => Ok(Some(Outcome::Running)),
    }
}

/// Ends all that is left of the command's process group: by SIGTERM and, once the command has ended or had its
/// [`GRACE`], by SIGKILL.
async fn end_group(child: &mut Child, group: Option<Pid>) {
    let send = |signal| {
        if let Some(group) = group {
            // This fails if the group is already empty, which is what is wanted.
            let _ = kill_process_group(group, signal);
        }
    };
    send(Signal::TERM);
    let _ = tokio::time::timeout(GRACE, child.wait()).await;
    send(Signal::KILL);
}

/// How a trial's command ended.
pub(super) struct CommandEnding {
    /// `Running` for a command that `--stop-after` cut short.
    pub outcome: Outcome,
    pub seconds: f64,
}

/// Runs the command. None if `interrupted` came before its end. Nothing that the command started is left behind.
pub(super) async fn run(
    command: &[OsString],
    device: Option<&str>,
    stop_after: Option<Duration>,
    interrupted: impl Future<Output = ()>,
) -> Result<Option<CommandEnding>> {
    let cannot_run = |e| Error::io(format_args!("cannot run {}", command[0].display()), e);
    let started = Instant::now();
    let mut child = spawn(command, device).map_err(cannot_run)?;
    // Taken now, because a child that has ended no longer has an id.
    let group = child.id().and_then(|pid| Pid::from_raw(pid as i32));

    let ran_out_of_memory = Cell::new(false);
    let stdout = relay(child.stdout.take(), &ran_out_of_memory);
    let stderr = relay(child.stderr.take(), &ran_out_of_memory);
    let mut relays = std::pin::pin!(maybe_done(join(stdout, stderr)));

    let supervise = async {
        let outcome = wait_for_outcome(&mut child, stop_after, interrupted).await?;
        let seconds = (started.elapsed().as_secs_f64() * 1000.0).ceil() / 1000.0;
        end_group(&mut child, group).await;
        Ok((outcome, seconds))
    };
    // The command may close its output and go on, so the end of the relays must not end the wait.
    let relay_for_ever = async {
        relays.as_mut().await;
        std::future::pending().await
    };
    let (outcome, seconds) = tokio::select! {
        ending = supervise => ending.map_err(cannot_run)?,
        never = relay_for_ever => never,
    };
    // A daemon that left the group could hold the pipes open for ever.
    let _ = tokio::time::timeout(Duration::from_secs(1), relays).await;

    let Some(mut outcome) = outcome else {
        return Ok(None);
    };
    // The output outranks the exit status, which a pipe such as `| tee log` hides.
    if ran_out_of_memory.get() {
        outcome = Outcome::Oom;
    }
    Ok(Some(CommandEnding { outcome, seconds }))
}
