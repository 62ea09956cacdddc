//! Quotes users' text for a shell. This module does not know which command the text goes into.

/// The text as one word for a shell, quoted if it needs that.
pub(crate) fn shell_word(text: &str) -> String {
    // Names with control characters, which no quoting makes safe, are refused when they are read.
    shlex::try_quote(text).unwrap_or_default().into()
}
