//! Runs the user's command on one device, and watches it.

use std::{
    ffi::OsString,
    process::Stdio,
    sync::LazyLock,
    time::{Duration, Instant},
};

use futures_util::future::OptionFuture;
use procfs::process::Process;
use regex::bytes::Regex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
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

/// How CUDA, PyTorch, TensorFlow, JAX, CuPy and the CUDA libraries say it.
static OUT_OF_MEMORY: LazyLock<Regex> = LazyLock::new(|| {
    let signs = "cuda[^\n]{0,40}out.of.memory|cudaErrorMemoryAllocation|OutOfMemoryError: (CUDA|Out of memory allocating)\
                 |OOM when allocating|RESOURCE_EXHAUSTED: Out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED";
    Regex::new(&format!("(?i-u){signs}")).expect("valid pattern")
});

/// Completes at Ctrl-C, at SIGTERM or, unless `nohup` has it ignored, when the terminal goes away.
pub(super) fn interruption() -> Result<impl Future<Output = ()>> {
    let ignored = Process::myself()
        .and_then(|process| process.status())
        .map_or(0, |status| status.sigign);
    let hangup =
        (ignored & 1 << (Signal::HUP.as_raw() - 1) == 0).then(|| signal(SignalKind::hangup()));
    let (mut hangup, stop) = (
        hangup.transpose().map_err(|e| Error::io("signals", e))?,
        stop_signal()?,
    );
    Ok(async move {
        tokio::select! {
            () = stop => {}
            Some(_) = OptionFuture::from(hangup.as_mut().map(|hangup| hangup.recv())) => {}
        }
    })
}

/// Copies the command's output to standard error, and notes whether it speaks of running out of GPU memory.
async fn relay(output: Option<impl AsyncRead + Unpin>, seen: &std::cell::Cell<bool>) {
    /// A message can straddle two reads.
    const OVERLAP: usize = 128;
    let (Some(mut output), mut recent, mut chunk) = (output, Vec::new(), vec![0; 1 << 16]) else {
        return;
    };
    let mut log = tokio::io::stderr();
    while let Ok(count @ 1..) = output.read(&mut chunk).await {
        drop((log.write_all(&chunk[..count]).await, log.flush().await));
        recent.extend(&chunk[..count]);
        seen.set(seen.get() || OUT_OF_MEMORY.is_match(&recent));
        recent.drain(..recent.len().saturating_sub(OVERLAP));
    }
}

/// Returns how the command ended and its seconds, or None if `interrupted` came first. One that `stop_after` cut
/// short is still `running`. Nothing that the command started is left behind.
pub(super) async fn run(
    command: &[OsString],
    device: Option<&str>,
    stop_after: Option<Duration>,
    interrupted: impl Future<Output = ()>,
) -> Result<Option<(Outcome, f64)>> {
    let failed = |e| Error::io(format_args!("cannot run {}", command[0].display()), e);
    let mut builder = Command::new(&command[0]);
    builder
        .args(&command[1..])
        .env(TRIAL_VARIABLE, "1")
        .envs(device.map(|device| ("CUDA_VISIBLE_DEVICES", device)));
    builder
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0);
    let (started, mut child) = (Instant::now(), builder.spawn().map_err(failed)?);
    let group = child.id().and_then(|pid| Pid::from_raw(pid as i32));
    let signal = |signal| group.map(|group| kill_process_group(group, signal));

    let ran_out = std::cell::Cell::new(false);
    let (out, error) = (
        relay(child.stdout.take(), &ran_out),
        relay(child.stderr.take(), &ran_out),
    );
    let mut relays = std::pin::pin!(futures_util::future::maybe_done(
        futures_util::future::join(out, error)
    ));
    let supervise = async {
        let ending = tokio::select! {
            biased;
            () = interrupted => None,
            status = child.wait() => Some(if status.map_err(failed)?.success() { Outcome::Ok } else { Outcome::Failed }),
            () = tokio::time::sleep(stop_after.unwrap_or(Duration::MAX)) => Some(Outcome::Running),
        };
        let seconds = (started.elapsed().as_secs_f64() * 1000.0).ceil() / 1000.0;
        signal(Signal::TERM);
        drop(tokio::time::timeout(GRACE, child.wait()).await);
        signal(Signal::KILL);
        Ok(ending.map(|outcome| (outcome, seconds)))
    };
    let ending = tokio::select! {
        ending = supervise => ending?,
        never = async { relays.as_mut().await; std::future::pending().await } => never,
    };
    // A daemon that left the group could hold the pipes open for ever.
    drop(tokio::time::timeout(Duration::from_secs(1), relays).await);
    // Whatever its exit status, since a pipe such as `| tee log` hides that.
    Ok(ending
        .map(|(outcome, seconds)| (if ran_out.get() { Outcome::Oom } else { outcome }, seconds)))
}
