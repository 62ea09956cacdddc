//! Users' text in a shell command.

/// A word for a shell.
pub(crate) fn shell_word(text: &str) -> String {
    // Names with control characters, which no quoting makes safe, are refused when they are read.
    shlex::try_quote(text).unwrap_or_default().into()
}
