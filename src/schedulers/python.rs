//! Finds the script or module in a Python interpreter's command line, by the options in CPython's manual.
//!
//! It reads only the words that it is given. The result is published as a workload's name, so any doubt gives no
//! name at all.

use std::{path::Path, sync::LazyLock};

use regex::Regex;

use super::names::pattern;

static INTERPRETER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^([^ ]*/)?python([0-9]+(\.[0-9]+)?[dmt]?)?$"));
/// The options that take no value. Several may share one dash, as in `-uB`.
const SWITCHES: &str = "bBdEiIOPqRsSuvx";

/// Returns the script's or the module's name in a whole command line. None for a program other than Python, and for
/// code from `-c` or standard input.
pub(super) fn program<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    if !INTERPRETER.is_match(words.next()?) {
        return None;
    }
    loop {
        let word = words.next()?;
        let options = match word.strip_prefix('-') {
            None => return Path::new(word).file_stem()?.to_str(),
            Some("") => return None,
            Some(options) => options.trim_start_matches(|letter| SWITCHES.contains(letter)),
        };
        if options.is_empty() {
            continue;
        }
        // What is left is an option with a value, which is attached or is the next word.
        let (option, attached) = options.split_at_checked(1)?;
        let value = if attached.is_empty() {
            words.next()?
        } else {
            attached
        };
        match option {
            "m" => return Some(value),
            "W" | "X" => {}
            _ => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::program;

    #[test]
    fn options_and_their_values_are_passed_over() {
        for line in [
            "python fit.py SECRET",
            "/opt/env/bin/python3.12 -u /home/ann/fit.py --key SECRET",
            "python -W ignore fit.py",
            "python -uW ignore -X dev -Xutf8 -OO fit.py",
            "python -m fit SECRET",
            "python -um fit SECRET",
            "python -mfit SECRET",
        ] {
            assert_eq!(program(line.split(' ')), Some("fit"), "{line}");
        }
    }

    #[test]
    fn no_argument_becomes_a_name() {
        for line in [
            "python - SECRET",
            "python -u - SECRET",
            "python -c SECRET",
            "python -uc SECRET",
            "python -cSECRET SECRET",
            "python --new-option SECRET fit.py",
            "python -Z SECRET",
            "python -é SECRET",
            "python-server SECRET",
            "pt_tool SECRET",
            "python",
        ] {
            assert_eq!(program(line.split(' ')), None, "{line}");
        }
        assert_eq!(
            program(["worker --key /x/python", "SECRET"].into_iter()),
            None
        );
    }
}
