//! Orders each command's help: first the few flags that a newcomer needs, and then the rest in groups.
//!
//! This module knows flags only by their long names, and nothing of what they do.

use clap::{Arg, Command, CommandFactory};

use super::Cli;

/// The flags that come first in every command that has them.
const FIRST: &str = "history prometheus since nodes output gpu workload targets for mode server by note listen demo";

/// Each heading, with the flags under it. Any other flag keeps the heading that it was declared with.
const GROUPS: [(&str, &str); 9] = [
    (
        "What to show",
        "owner action limit all all-requests notes prices",
    ),
    (
        "Targets",
        "target max-slowdown min-throughput max-latency work",
    ),
    (
        "Sizing",
        "confidence profiles allow-sharing headroom neighbour-allowance prior",
    ),
    ("Your hardware", "catalog gpu-type gres partition"),
    ("Naming", "cluster group-by team-label names"),
    ("Planning", "demand queue proposal"),
    (
        "Policy",
        "trials valid-for next-in module namespace admission-api",
    ),
    (
        "Security",
        "token-file server-ca-file private tls-cert tls-key allowed-host",
    ),
    (
        "Recording",
        "retention record-interval lag max-workloads no-sampling",
    ),
];

fn under_its_heading(flag: Arg) -> Arg {
    let is_among = |names: &str| names.split(' ').any(|name| Some(name) == flag.get_long());
    if is_among(FIRST) {
        return flag.help_heading(None);
    }
    match GROUPS.into_iter().find(|(_, names)| is_among(names)) {
        Some((heading, _)) => flag.help_heading(heading),
        None => flag,
    }
}

/// The whole command line, with every flag under its heading.
pub(super) fn command() -> Command {
    Cli::command().mut_subcommands(|command| command.mut_args(under_its_heading))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_most_ten_flags_come_before_the_groups() {
        let migtune = command();
        assert!(migtune.has_subcommands());
        for command in migtune.get_subcommands() {
            let first = command
                .get_arguments()
                .filter(|flag| flag.get_help_heading().is_none());
            let first: Vec<_> = first.filter_map(Arg::get_long).collect();
            assert!(first.len() <= 10, "{}: {first:?}", command.get_name());
        }
    }
}
