//! Reads a process's entries under /proc, knowing no scheduler. All of it is untrusted, so every read is bounded.

use std::{cell::OnceCell, fs::File, io::Read, path::PathBuf};

use procfs::{FromRead, process::Stat};

use super::{names::stable, python};
use crate::text::{bounded, decoded};

const MAX_ENTRY_BYTES: u64 = 256 << 10;
/// Programs that start one process for each GPU of a job.
const LAUNCHERS: [&str; 9] = [
    "python",
    "torchrun",
    "pt_",
    "accelerate",
    "deepspeed",
    "mpirun",
    "mpiexec",
    "orted",
    "prte",
];

pub(crate) fn read_bounded(file: File) -> std::io::Result<String> {
    decoded(file.take(MAX_ENTRY_BYTES))
}

/// Falls back to the number, for a user that this host does not know.
pub(crate) fn user_name(uid: u32) -> String {
    match uzers::get_user_by_uid(uid) {
        Some(user) => user.name().to_string_lossy().into(),
        None => uid.to_string(),
    }
}

/// A host's /proc, wherever it is mounted.
pub(crate) struct Procfs {
    root: PathBuf,
    /// Epoch seconds.
    booted_at: Option<i64>,
}

/// One running process. Its environment is read only when it is first needed.
pub(crate) struct ProcessInfo<'a> {
    procfs: &'a Procfs,
    pub folder: PathBuf,
    pub pid: u32,
    parent: u32,
    pub command: String,
    pub start_ticks: u64,
    pub started_at: Option<i64>,
    environment: OnceCell<String>,
}

impl Procfs {
    pub fn new(root: PathBuf) -> Self {
        let stat = std::fs::read_to_string(root.join("stat")).unwrap_or_default();
        Self {
            booted_at: stat
                .lines()
                .find_map(|line| line.strip_prefix("btime ")?.parse().ok()),
            root,
        }
    }

    /// None for a process that has ended, or that this /proc does not show.
    pub fn process(&self, pid: u32) -> Option<ProcessInfo<'_>> {
        let folder = self.root.join(pid.to_string());
        let stat = Stat::from_file(folder.join("stat")).ok()?;
        let since_boot = (stat.starttime.saturating_mul(1000) / procfs::ticks_per_second()) as i64;
        Some(ProcessInfo {
            procfs: self,
            folder,
            pid,
            parent: stat.ppid as u32,
            command: stat.comm,
            start_ticks: stat.starttime,
            started_at: self.booted_at.map(|booted| booted * 1000 + since_boot),
            environment: OnceCell::new(),
        })
    }
}

impl ProcessInfo<'_> {
    /// Returns the text of one of the process's entries, such as `cgroup`. It is empty if the entry cannot be read.
    pub fn read(&self, entry: &str) -> String {
        File::open(self.folder.join(entry))
            .and_then(read_bounded)
            .unwrap_or_default()
    }

    /// Returns an environment variable at its full length. Use [`Self::variable`] for a value that is stored or shown.
    pub fn raw_variable(&self, name: &str) -> Option<&str> {
        let environment = self.environment.get_or_init(|| self.read("environ"));
        environment
            .split('\0')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn variable(&self, name: &str) -> Option<String> {
        self.raw_variable(name).map(bounded)
    }

    pub fn parent(&self) -> Option<Self> {
        self.procfs.process(self.parent)
    }

    /// Reads the UID from `status`, because a process can make its folder appear to belong to root.
    pub fn uid(&self) -> Option<u32> {
        self.read("status").lines().find_map(|line| {
            line.strip_prefix("Uid:")?
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        })
    }

    pub fn owner(&self) -> String {
        self.uid().map_or_else(|| "unknown".into(), user_name)
    }

    /// The program's name or, for Python, that of its script or module. No argument is returned, since it may be a secret.
    pub fn program(&self) -> String {
        // PyTorch renames Python's main thread.
        let may_be_python = self.command.starts_with("python") || self.command.starts_with("pt_");
        let line = if may_be_python {
            self.read("cmdline")
        } else {
            String::new()
        };
        stable(python::program(line.split('\0')).unwrap_or(&self.command)).into()
    }

    /// An id that the processes of one distributed job share, and that a reused PID does not repeat.
    pub fn launcher_id(&self) -> String {
        let launcher = self.parent().filter(Self::is_launcher);
        let leader = launcher.as_ref().unwrap_or(self);
        format!("{}-{}", leader.pid, leader.start_ticks)
    }

    fn is_launcher(&self) -> bool {
        LAUNCHERS.iter().any(|name| self.command.starts_with(name))
    }
}
