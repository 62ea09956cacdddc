//! What applies a plan, one tool to a file. Node names are users' text, and stay quoted in each.

pub(crate) mod gpu_operator;
pub(crate) mod mig_parted;
pub(crate) mod nvidia_smi;
pub(crate) mod picture;
pub(crate) mod slurm;

/// A word for a shell.
fn shell_word(text: &str) -> String {
    // Names with control characters, which no quoting makes safe, are refused when they are read.
    shlex::try_quote(text).unwrap_or_default().into()
}
