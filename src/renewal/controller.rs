//! Runs Slurm's commands, and reads the controller's settings. It does not know what any other command prints.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::process::Command;

use crate::{
    error::{Error, Result},
    text,
};

const LONGEST_COMMAND: Duration = Duration::from_secs(120);

/// Returns what one of Slurm's commands prints, with times in epoch seconds. Fails with the command's own words.
pub(super) async fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(program);
    // A variable such as SQUEUE_USERS would hide some of the jobs.
    for (name, _) in std::env::vars_os() {
        let is_an_option = ["SQUEUE_", "SACCT_", "SCONTROL_"]
            .iter()
            .any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
        if is_an_option {
            command.env_remove(name);
        }
    }
    command
        .args(arguments)
        .env("SLURM_TIME_FORMAT", "%s")
        // Otherwise a long list of an array's tasks is cut short.
        .env("SLURM_BITSTR_LEN", "0")
        .kill_on_drop(true);
    let Ok(output) = tokio::time::timeout(LONGEST_COMMAND, command.output()).await else {
        return Err(Error::io(program, "it did not end within two minutes"));
    };
    let output = output.map_err(|e| Error::io(format_args!("cannot run {program}"), e))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::io(
            format_args!("{program} ended with {}", output.status),
            said.trim(),
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// What a command is told to print after each field of a table. A job's name or comment may hold any character, so this is
/// a random text that no user can have written.
pub(super) struct FieldSeparator(pub String);

impl FieldSeparator {
    pub fn random() -> Result<Self> {
        let number = getrandom::u64().map_err(|e| Error::io("a random number", e))?;
        Ok(Self(format!("|{number:x}|")))
    }

    /// Splits what the command printed into rows of cells.
    pub fn rows<'a>(&self, printed: &'a str) -> Vec<Vec<&'a str>> {
        let row_end = format!("{}\n", self.0);
        let rows = printed.split_terminator(&row_end);
        rows.map(|row| row.split(&self.0).collect()).collect()
    }
}

/// What a renewal needs of `scontrol show config`.
pub(super) struct Controller {
    /// The year and the month, as in 24.11.
    pub release: (u32, u32),
    /// The folder of slurm.conf, where Slurm looks for job_submit.lua.
    pub folder: PathBuf,
    pub state_folder: PathBuf,
    /// The user that slurmctld runs as.
    pub uid: u32,
    pub enforces_associations: bool,
    calls_lua: bool,
    hides_queue: bool,
}

impl Controller {
    pub async fn ask() -> Result<Self> {
        let config = run("scontrol", &["show", "config"]).await?;
        let setting = |key: &str| values(&config, key).next();
        let lacks = |key: &str| Error::io("scontrol show config", format!("{key} cannot be read"));
        let slurm_conf = setting("SLURM_CONF").map(Path::new);
        Ok(Self {
            release: setting("SLURM_VERSION")
                .and_then(release)
                .ok_or_else(|| lacks("SLURM_VERSION"))?,
            folder: slurm_conf
                .and_then(Path::parent)
                .ok_or_else(|| lacks("SLURM_CONF"))?
                .into(),
            state_folder: setting("StateSaveLocation")
                .ok_or_else(|| lacks("StateSaveLocation"))?
                .into(),
            uid: setting("SlurmUser")
                .and_then(uid)
                .ok_or_else(|| lacks("SlurmUser"))?,
            enforces_associations: lists(&config, "AccountingStorageEnforce", "associations"),
            calls_lua: lists(&config, "JobSubmitPlugins", "lua")
                || lists(&config, "JobSubmitPlugins", "job_submit/lua"),
            hides_queue: lists(&config, "PrivateData", "jobs"),
        })
    }

    /// Whether `PrivateData`, in slurm.conf or in slurmdbd.conf, keeps users from seeing each other's jobs.
    pub async fn hides_jobs(&self) -> Result<bool> {
        if self.hides_queue {
            return Ok(true);
        }
        let config = run("sacctmgr", &["show", "config"]).await?;
        Ok(lists(&config, "PrivateData", "jobs"))
    }

    /// Before 23.02, a pending job that is given another GRES type keeps its old one too, and can never start.
    pub fn can_change_gpu_types(&self) -> bool {
        self.release >= (23, 2)
    }

    pub fn submit_script(&self) -> PathBuf {
        self.folder.join("job_submit.lua")
    }

    /// Says so if Slurm does not call the module at submission.
    pub fn why_module_is_unused(&self) -> Option<&'static str> {
        if !self.calls_lua {
            return Some(
                "JobSubmitPlugins lacks lua, so Slurm does not call the module at submission",
            );
        }
        let script = text::read(&self.submit_script()).unwrap_or_default();
        if !script.contains("migtune") {
            return Some(
                "job_submit.lua does not name migtune, so Slurm does not call the module at submission",
            );
        }
        None
    }
}

/// The values of `key` in what `show config` prints. sacctmgr prints some keys twice: for slurm.conf and slurmdbd.conf.
fn values<'a>(config: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    let pairs = config.lines().filter_map(|line| line.split_once('='));
    pairs
        .filter(move |(name, _)| name.trim() == key)
        .map(|(_, value)| value.trim())
}

/// Whether a setting that is a list with commas has the item `wanted`.
fn lists(config: &str, key: &str, wanted: &str) -> bool {
    values(config, key).any(|list| list.split(',').any(|item| item == wanted))
}

/// Reads `24.11.5`.
fn release(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// Reads `slurm(64030)`.
fn uid(user: &str) -> Option<u32> {
    let (_, number) = user.strip_suffix(')')?.rsplit_once('(')?;
    number.parse().ok()
}
