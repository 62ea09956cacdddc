//! Puts the Lua module where Slurm finds it, or takes it away. It does not know what the module says.

use std::{
    fs::{File, Permissions, TryLockError},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::Path,
    time::{Duration, SystemTime},
};

use super::controller::Controller;
use crate::error::{Error, Result};

/// Replaces the file at `path` in one step. The module names users' jobs, so only slurmctld's user may read it.
pub(super) async fn replace(path: &Path, text: &str, controller: &Controller) -> Result<()> {
    let write = || -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder_of(path))?;
        file.write_all(text.as_bytes())?;
        fchown(&file, Some(controller.uid), None)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(0o400))?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|e| Error::io(path.display(), e))?;
    have_slurm_reload(controller).await
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if folder != Path::new("") => folder,
        _ => Path::new("."),
    }
}

/// Keeps other renewals out until the result is dropped.
pub(super) fn lock(module_path: &Path) -> Result<File> {
    let path = folder_of(module_path);
    let folder = File::open(path).map_err(|e| Error::io(path.display(), e))?;
    match folder.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(Error::io(path.display(), "another renewal is running"))
        }
        // NFS cannot lock a folder. systemd runs one renewal at a time anyway.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(folder),
    }
}

/// Does nothing if the module is gone already.
pub(super) async fn remove(path: &Path, controller: &Controller) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(e) if e.kind() != io::ErrorKind::NotFound => Err(Error::io(path.display(), e)),
        _ => have_slurm_reload(controller).await,
    }
}

/// Slurm loads the module again only when job_submit.lua has changed in a later second. Does nothing without that file.
async fn have_slurm_reload(controller: &Controller) -> Result<()> {
    let path = controller.submit_script();
    let Ok(facts) = std::fs::metadata(&path) else {
        return Ok(());
    };
    if facts.mtime() >= chrono::Utc::now().timestamp() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    File::open(&path)
        .and_then(|file| file.set_modified(SystemTime::now()))
        .map_err(|e| Error::io(path.display(), e))
}
