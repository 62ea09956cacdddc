//! The targets file, which a server reads again when it is edited. This module does not know what a target means.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use tokio::sync::watch;

use crate::{error::Result, formats::targets::TargetRules};

/// The file of `--targets`. Without that flag, there are no rules.
#[derive(Default)]
pub(crate) struct TargetsFile {
    path: Option<PathBuf>,
    last: watch::Sender<LastReading>,
}

#[derive(Default)]
struct LastReading {
    /// From the last time that the file could be read.
    rules: Arc<TargetRules>,
    version: Option<FileVersion>,
    /// Why the last edit could not be read.
    fault: Option<String>,
}

/// What changes when a file is edited.
#[derive(PartialEq)]
struct FileVersion {
    written_at: SystemTime,
    bytes: u64,
}

/// None if the file is gone.
fn version_of(path: &Path) -> Option<FileVersion> {
    let facts = std::fs::metadata(path).ok()?;
    Some(FileVersion {
        written_at: facts.modified().ok()?,
        bytes: facts.len(),
    })
}

impl TargetsFile {
    pub fn load(path: &Path) -> Result<Self> {
        let last = LastReading {
            version: version_of(path),
            rules: Arc::new(TargetRules::load(path)?),
            fault: None,
        };
        Ok(Self {
            path: Some(std::path::absolute(path).unwrap_or(path.into())),
            last: watch::Sender::new(last),
        })
    }

    /// The rules as they were last read. It is the same `Arc` until the file is edited.
    pub fn rules(&self) -> Arc<TargetRules> {
        self.last.borrow().rules.clone()
    }

    /// None without `--targets`.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Why the last edit could not be read, so that older rules are in use. None if it could.
    pub fn fault(&self) -> Option<String> {
        self.last.borrow().fault.clone()
    }

    /// Reads the file again if it has changed. A file that cannot be read leaves the last rules in place.
    pub fn read_again_if_edited(&self) {
        let Some(path) = &self.path else {
            return;
        };
        let version = version_of(path);
        if self.last.borrow().version == version {
            return;
        }
        let mut reading = LastReading {
            rules: self.rules(),
            version,
            fault: None,
        };
        match TargetRules::load(path) {
            Ok(rules) => reading.rules = Arc::new(rules),
            Err(error) => {
                tracing::warn!("the targets stay as they were: {error}");
                reading.fault = Some(error.to_string());
            }
        }
        self.last.send_replace(reading);
    }
}
