//! Reads back the flags that `serve` was started with, so that its pages can print commands for this very server.
//!
//! Anyone may read a page, so no flag that can hold a password is given with its value.

use std::{collections::BTreeSet, ffi::OsStr, path::Path};

use clap::{Arg, ArgMatches, Command, Id, parser::ValueSource};

use super::help;
use crate::{
    formats::shell::shell_word,
    pages::{ServerCommands, ShellFlag},
};

/// A path as one word for a shell, which holds in any folder.
fn absolute(path: &OsStr) -> String {
    let path = std::path::absolute(path).unwrap_or(path.into());
    shell_word(&path.to_string_lossy())
}

/// The program as it was called: by its name if the shell found it, and otherwise by its path.
fn program() -> String {
    let called = std::env::args_os().next().unwrap_or("migtune".into());
    if Path::new(&called).components().count() > 1 {
        absolute(&called)
    } else {
        shell_word(&called.to_string_lossy())
    }
}

/// The value at `position` among a flag's values, as a word for a shell. A secret is left for the shell to fill in.
fn value_for_a_shell(flag: &Arg, position: usize, value: &OsStr) -> String {
    let is_a = |what: &str| {
        flag.get_value_names()
            .into_iter()
            .flatten()
            .any(|name| name == what)
    };
    if flag.is_hide_env_values_set() || is_a("URL") {
        let mut variable = flag.get_env().unwrap_or_default().display().to_string();
        if position > 0 {
            variable += &format!("_{}", position + 1);
        }
        return format!("\"${{{variable}:?set this as the server has it}}\"");
    }
    // A library may be given by a bare name, which is no path.
    if (is_a("FILE") || is_a("DIR") || is_a("PATH")) && Path::new(value).exists() {
        return absolute(value);
    }
    shell_word(&value.to_string_lossy())
}

/// Each use of a flag, on the command line or by its environment variable. Empty for a flag that has its default.
fn uses_of(flag: &Arg, given: &ArgMatches) -> Vec<ShellFlag> {
    let id = flag.get_id().as_str();
    let Some(name) = flag.get_long() else {
        return Vec::new();
    };
    if matches!(
        given.value_source(id),
        None | Some(ValueSource::DefaultValue)
    ) {
        return Vec::new();
    }
    if !flag.get_action().takes_values() {
        return Vec::from_iter(given.get_flag(id).then(|| ShellFlag::switch(name)));
    }
    let values = given.get_raw(id).into_iter().flatten();
    values
        .enumerate()
        .map(|(position, value)| ShellFlag::quoted(name, value_for_a_shell(flag, position, value)))
        .collect()
}

/// The flags of a subcommand, but for those on reading Prometheus.
fn flags_besides_prometheus(subcommand: &Command) -> BTreeSet<String> {
    subcommand
        .get_arguments()
        .filter(|flag| flag.get_help_heading() != Some("Prometheus"))
        .filter_map(Arg::get_long)
        .filter(|name| !["prometheus", "since"].contains(name))
        .map(String::from)
        .collect()
}

/// `given` are the arguments of `serve`. `history` is its history as a word for a shell, or None for the demo.
pub(super) fn of(given: &ArgMatches, history: Option<String>) -> ServerCommands {
    let migtune = help::command();
    let subcommand = |name: &str| migtune.find_subcommand(name).expect("a subcommand of ours");
    let mut flags = Vec::from_iter(history.map(|history| ShellFlag::quoted("history", history)));
    for flag in subcommand("serve").get_arguments() {
        if flag.get_id() != "history" {
            flags.extend(uses_of(flag, given));
        }
    }
    let is_from_environment =
        |id: &Id| given.value_source(id.as_str()) == Some(ValueSource::EnvVariable);
    ServerCommands {
        program: program(),
        uses_environment: given.ids().any(is_from_environment)
            || flags.iter().any(ShellFlag::is_secret),
        flags,
        import_takes: flags_besides_prometheus(subcommand("import")),
        doctor_takes: flags_besides_prometheus(subcommand("doctor")),
    }
}
