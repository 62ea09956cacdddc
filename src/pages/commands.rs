//! The commands that a page prints for its own server: with that server's history, site and flags.
//!
//! This module knows a flag only by its name.

use std::{collections::BTreeSet, fmt};

use itertools::Itertools;

use crate::formats::shell::shell_word;

/// The file that the pages have the scheduler's listing saved in.
pub(super) const LISTING_FILE: &str = "site.txt";

pub(super) fn save_slurms_listing() -> String {
    format!("(scontrol -a show nodes && scontrol -a show partitions) > {LISTING_FILE}")
}

pub(super) fn save_kubectls_listing() -> String {
    format!("kubectl get nodes,resourcequotas -A -o json > {LISTING_FILE}")
}

/// One use of a flag, written for a shell.
#[derive(Clone)]
pub(crate) struct ShellFlag {
    name: String,
    /// None for a flag that takes no value.
    word: Option<String>,
}

impl ShellFlag {
    pub fn new(name: &str, value: &str) -> Self {
        Self::quoted(name, shell_word(value))
    }

    /// `word` is a value that is written for a shell already.
    pub fn quoted(name: &str, word: String) -> Self {
        Self {
            name: name.into(),
            word: Some(word),
        }
    }

    pub fn switch(name: &str) -> Self {
        Self {
            name: name.into(),
            word: None,
        }
    }

    /// Whether the value is left for the shell to fill in.
    pub fn is_secret(&self) -> bool {
        self.word
            .as_ref()
            .is_some_and(|word| word.starts_with("\"${"))
    }

    /// The environment variable that stands for the flag.
    pub(super) fn variable(&self) -> String {
        format!("MIGTUNE_{}", self.name.to_uppercase().replace('-', "_"))
    }

    /// Whether this flag says anew what `other` says. Each `--gpu-type` is about another type.
    fn replaces(&self, other: &Self) -> bool {
        self.name == other.name && self.name != "gpu-type"
    }
}

impl fmt::Display for ShellFlag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.word {
            Some(word) => write!(f, "--{} {word}", self.name),
            None => write!(f, "--{}", self.name),
        }
    }
}

/// How a server was started.
pub(crate) struct ServerCommands {
    /// The program, as a word for a shell.
    pub program: String,
    pub flags: Vec<ShellFlag>,
    /// Whether the reader's shell may have any of the flags as an environment variable.
    pub uses_environment: bool,
    /// The names of the flags that each of these subcommands shares with `serve`.
    pub import_takes: BTreeSet<String>,
    pub doctor_takes: BTreeSet<String>,
}

impl ServerCommands {
    pub(super) fn has_flag(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.name == name)
    }

    /// Each value of one flag, as a word for a shell.
    pub(super) fn values_of(&self, name: &str) -> Vec<&str> {
        let uses = self.flags.iter().filter(|flag| flag.name == name);
        uses.filter_map(|flag| flag.word.as_deref()).collect()
    }

    fn line<'a>(&self, subcommand: &str, flags: impl Iterator<Item = &'a ShellFlag>) -> String {
        let words = [self.program.clone(), subcommand.into()];
        words
            .into_iter()
            .chain(flags.map(ShellFlag::to_string))
            .join(" ")
    }

    /// The command that starts this server again with some flags added or changed.
    pub(super) fn serve_with(&self, new: &[ShellFlag]) -> String {
        let kept = self
            .flags
            .iter()
            .filter(|old| !new.iter().any(|flag| flag.replaces(old)));
        self.line("serve", kept.chain(new))
    }

    /// The command that adds a file to this server's history, and reads it as this server would.
    pub(super) fn import(&self, file: &str, more: Option<&ShellFlag>) -> String {
        let shared = self
            .flags
            .iter()
            .filter(|flag| self.import_takes.contains(&flag.name));
        self.line(&format!("import {file}"), shared.chain(more))
    }

    pub(super) fn doctor(&self) -> String {
        let shared = self
            .flags
            .iter()
            .filter(|flag| self.doctor_takes.contains(&flag.name));
        self.line("doctor", shared)
    }

    /// The command that starts the demo beside this server. Port 0 has the system choose a free port.
    pub(super) fn demo(&self) -> String {
        let demo = format!("{} serve --demo --listen 127.0.0.1:0", self.program);
        if self.uses_environment {
            // The demo refuses a real history, even from the environment.
            return format!("env -i PATH=\"$PATH\" {demo}");
        }
        demo
    }
}
