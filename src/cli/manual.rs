//! `migtune completions` and `migtune man`. Both are made from clap's description, so this module knows no flag.

use clap_complete::Shell;

use super::{help, output};
use crate::error::{Error, Result};

pub(super) fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut help::command(), "migtune", &mut script);
    output::print(|out| out.write_all(&script))
}

/// Writes a page for each subcommand into `folder`. Without a folder, prints only the main page.
pub(super) fn man(folder: Option<&std::path::Path>) -> Result<()> {
    match folder {
        Some(folder) => std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(help::command(), folder))
            .map_err(|e| Error::io(folder.display(), e)),
        None => output::print(|out| clap_mangen::Man::new(help::command()).render(out)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_deployment_flag_has_a_variable() {
        let command = help::command();
        for name in ["serve", "exporter"] {
            let flags: Vec<_> = command
                .find_subcommand(name)
                .unwrap()
                .get_arguments()
                .collect();
            assert!(!flags.is_empty());
            for flag in flags {
                let long = flag.get_long().unwrap();
                let expected = format!("MIGTUNE_{}", long.to_uppercase().replace('-', "_"));
                assert_eq!(flag.get_env(), Some(expected.as_ref()));
            }
        }
        command.debug_assert();
    }
}
