//! Reads HTTP parameters as the flags of the same names.

use std::error::Error as _;

use clap::{
    Args, Command,
    error::{ContextKind, ErrorKind},
};

use crate::error::{Error, Result};

fn command<T: Args>() -> Command {
    T::augment_args(
        Command::new("")
            .no_binary_name(true)
            .disable_help_flag(true),
    )
}

/// The name and the description of each parameter.
pub(crate) fn describe<T: Args>() -> Vec<(String, String)> {
    let describe = |flag: &clap::Arg| {
        Some((
            flag.get_long()?.replace('-', "_"),
            flag.get_help()?.to_string(),
        ))
    };
    command::<T>()
        .get_arguments()
        .filter_map(describe)
        .collect()
}

/// In the words of parameters, and not of flags.
fn mistake(error: &clap::Error) -> String {
    let part = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let flag = part(ContextKind::InvalidArg);
    let name = flag
        .trim_start_matches('-')
        .split([' ', '[', '='])
        .next()
        .unwrap_or_default()
        .replace('-', "_");
    let cause = error.source().map_or(
        format!("must be one of {}", part(ContextKind::ValidValue)),
        ToString::to_string,
    );
    match error.kind() {
        ErrorKind::MissingRequiredArgument => format!("the parameter {name:?} is missing"),
        _ => format!("{name} {:?} {cause}", part(ContextKind::InvalidValue)),
    }
}

pub(crate) fn parse<T: Args>(given: &[(String, String)]) -> Result<T> {
    let command = command::<T>();
    let names: Vec<_> = command
        .get_arguments()
        .filter_map(|flag| Some(flag.get_long()?.replace('-', "_")))
        .collect();
    if let Some((name, _)) = given.iter().find(|(name, _)| !names.contains(name)) {
        return Err(Error::Usage(format!(
            "unknown parameter {name:?}; use {}",
            names.join(", ")
        )));
    }
    let flags = given
        .iter()
        .map(|(name, text)| format!("--{}={text}", name.replace('_', "-")));
    let parsed = command
        .try_get_matches_from(flags)
        .and_then(|found| T::from_arg_matches(&found));
    parsed.map_err(|error| Error::Usage(mistake(&error)))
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
        assert_eq!(
            (query.max_duration_s, query.profiles.len()),
            (Some(7200.0), 2)
        );
        assert_eq!(
            (query.workload.as_deref(), query.gpu),
            (Some("--gpu=x"), None)
        );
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
