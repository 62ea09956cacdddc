//! Takes off a job's name what changes from run to run.

use std::sync::LazyLock;

use regex::Regex;

pub(crate) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("valid pattern")
}

/// A date, a time, a long number, a UUID or a hash. A short number, as in `resnet-50` or `seq-2048`, is kept.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        "[-_.]+([0-9]{4}-[0-9]{2}-[0-9]{2}([-_T][0-9:_-]+)?|[0-9]{5,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{10,})$",
    )
});

/// What stands before `suffix`, if it matches and something does.
pub(crate) fn without<'a>(name: &'a str, suffix: &Regex) -> Option<&'a str> {
    suffix.find(name).map(|found| &name[..found.start()]).filter(|rest| !rest.is_empty())
}

/// A job's name without the dates and counters that change from run to run.
pub(crate) fn stable(mut name: &str) -> &str {
    while let Some(rest) = without(name, &STAMP) {
        name = rest;
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_go_and_short_numbers_stay() {
        let names = ["fit_2026-03-01_1200", "fit-20260301-123456", "resnet-50", "123456"];
        assert_eq!(names.map(stable), ["fit", "fit", "resnet-50", "123456"]);
    }
}
