//! Reads HTTP parameters as the flags of the same names, so that both have one parser and one description.
//!
//! This module must not know any particular parameter.

use std::error::Error as _;

use clap::{
    Arg, Args, Command,
    error::{ContextKind, ErrorKind},
};

use crate::error::{Error, Result};

/// A parameter's name, and the help of its flag.
pub(crate) struct ParameterHelp {
    pub name: String,
    pub help: String,
}

/// A command that has the flags of `T` and nothing else, not even `--help`.
fn command_with_flags<T: Args>() -> Command {
    let bare = Command::new("")
        .no_binary_name(true)
        .disable_help_flag(true);
    T::augment_args(bare)
}

/// `max_slowdown` for `--max-slowdown`. None for an argument with no long name, which cannot be a parameter.
fn parameter_name(flag: &Arg) -> Option<String> {
    Some(flag.get_long()?.replace('-', "_"))
}

/// Returns the name and the help of each parameter that `T` takes. A flag with no long name or no help is left out.
pub(crate) fn describe<T: Args>() -> Vec<ParameterHelp> {
    let mut described = Vec::new();
    for flag in command_with_flags::<T>().get_arguments() {
        if let (Some(name), Some(help)) = (parameter_name(flag), flag.get_help()) {
            let help = help.to_string();
            described.push(ParameterHelp { name, help });
        }
    }
    described
}

/// Parses parameters' names and values as the flags of `T`. Fails if one is unknown, missing or not valid.
pub(crate) fn parse<T: Args>(given: &[(String, String)]) -> Result<T> {
    let command = command_with_flags::<T>();
    let known_names: Vec<_> = command.get_arguments().filter_map(parameter_name).collect();
    for (name, _) in given {
        if !known_names.contains(name) {
            return Err(Error::Usage(format!(
                "unknown parameter {name:?}; use {}",
                known_names.join(", ")
            )));
        }
    }
    // The `=` keeps a value that starts with `--` from being read as another flag.
    let flags = given
        .iter()
        .map(|(name, text)| format!("--{}={text}", name.replace('_', "-")));
    command
        .try_get_matches_from(flags)
        .and_then(|matches| T::from_arg_matches(&matches))
        .map_err(|error| Error::Usage(reword_for_parameter(&error)))
}

/// Rewords clap's error about a flag as one about the parameter of that name.
fn reword_for_parameter(error: &clap::Error) -> String {
    let name = faulty_parameter(error);
    if error.kind() == ErrorKind::MissingRequiredArgument {
        return format!("the parameter {name:?} is missing");
    }
    let cause = match error.source() {
        Some(parsers_message) => parsers_message.to_string(),
        // A flag with a fixed list of values has no parser of ours to give a message.
        None => format!("must be one of {}", detail(error, ContextKind::ValidValue)),
    };
    let value = detail(error, ContextKind::InvalidValue);
    format!("{name} {value:?} {cause}")
}

/// The name of the parameter that an error is about. Clap gives it as `--max-slowdown <FACTOR>` or `--trials[=<BOOL>]`.
fn faulty_parameter(error: &clap::Error) -> String {
    let usage = detail(error, ContextKind::InvalidArg);
    let mut words = usage.trim_start_matches('-').split([' ', '[', '=']);
    words.next().unwrap_or_default().replace('-', "_")
}

/// One detail of clap's error, as text. Empty if the error has no such detail.
fn detail(error: &clap::Error, kind: ContextKind) -> String {
    error.get(kind).map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::advisor::{PolicyQuery, Query};

    fn parsed<T: Args>(given: &[(&str, &str)]) -> Result<T, String> {
        let given: Vec<_> = given
            .iter()
            .map(|(name, text)| (name.to_string(), text.to_string()))
            .collect();
        parse(&given).map_err(|error| error.to_string())
    }

    #[test]
    fn a_parameter_is_its_flag() {
        let query: Query = parsed(&[
            ("target", "2h"),
            ("profiles", "1g,full"),
            ("workload", "--gpu=x"),
        ])
        .unwrap();
        assert_eq!(query.max_duration_s, Some(7200.0));
        assert_eq!(query.profiles, ["1g", "full"]);
        assert_eq!(query.workload.as_deref(), Some("--gpu=x"));
        assert_eq!(query.gpu, None);
    }

    #[test]
    fn a_mistake_names_the_parameter_and_no_flag() {
        let mistake = |given: &[(&str, &str)]| parsed::<PolicyQuery>(given).err().unwrap();
        assert_eq!(mistake(&[]), "the parameter \"for\" is missing");
        assert_eq!(
            mistake(&[("for", "pbs")]),
            "for \"pbs\" must be one of slurm, kubernetes"
        );
        assert!(
            mistake(&[("for", "slurm"), ("max_slowdown", "x")]).starts_with("max_slowdown \"x\" ")
        );
        assert!(mistake(&[("max-slowdown", "2")]).starts_with("unknown parameter"));
    }
}
