//! A flag for each parameter of a plan.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use crate::advisor::{
    PlanQuery,
    plan_query::{PARAMETERS, Parameter},
};

fn flag(parameter: &'static Parameter) -> Arg {
    let check = |text: &str| (parameter.set)(&mut PlanQuery::default(), text).map(|()| text.to_string());
    Arg::new(parameter.name)
        .long(parameter.name.replace('_', "-"))
        .value_name(parameter.value_name)
        .help(parameter.help)
        .help_heading("Planning")
        .value_parser(check)
}

impl Args for PlanQuery {
    fn augment_args(command: Command) -> Command {
        command.args(PARAMETERS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for PlanQuery {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut query = Self::default();
        query.update_from_arg_matches(matches).map(|()| query)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for parameter in PARAMETERS {
            if let Some(text) = matches.get_one::<String>(parameter.name) {
                (parameter.set)(self, text)
                    .map_err(|cause| clap::Error::raw(clap::error::ErrorKind::InvalidValue, cause))?;
            }
        }
        Ok(())
    }
}
