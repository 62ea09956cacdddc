//! `migtune completions` and `migtune man`

use clap_complete::Shell;

use super::{help, output};
use crate::error::{Error, Result};

pub(super) fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut help::command(), "migtune", &mut script);
    output::print(|out| out.write_all(&script))
}

/// Without a folder, only the main page, to standard output.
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
        for flag in ["serve", "exporter"]
            .into_iter()
            .flat_map(|name| command.find_subcommand(name).unwrap().get_arguments())
        {
            let expected = format!(
                "MIGTUNE_{}",
                flag.get_long().unwrap().to_uppercase().replace('-', "_")
            );
            assert_eq!(flag.get_env(), Some(expected.as_ref()));
        }
        command.debug_assert();
    }
}
