//! Reads a list of nodes as operators type it, such as `a,gpu[01-03,07]`. It does not know which nodes exist.

use std::sync::LazyLock;

use regex::Regex;

const MOST_NAMES: usize = 100_000;
const FORM: &str = "must be nodes' names with commas between, such as a,gpu[01-03]. A name may have one pair of brackets";

/// One name, which may have ranges of numbers in brackets.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([^\s,\[\]]+)(?:\[([^\]]*)\]([^\s,\[\]]*))?").expect("valid pattern")
});

/// The names in one list.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct NodeNames(pub Vec<String>);

/// Reads names that commas or spaces separate. Fails if there is none, or if a bracket is not understood.
pub(crate) fn parse(text: &str) -> Result<NodeNames, String> {
    if NAME.replace_all(text, "").contains(['[', ']']) {
        return Err(FORM.into());
    }
    let mut names = Vec::new();
    for found in NAME.captures_iter(text) {
        let Some(ranges) = found.get(2) else {
            names.push(found[1].to_string());
            continue;
        };
        for range in ranges.as_str().split(',') {
            for number in numbers(range)? {
                if names.len() >= MOST_NAMES {
                    return Err(format!("may name at most {MOST_NAMES} nodes"));
                }
                names.push(format!("{}{number}{}", &found[1], &found[3]));
            }
        }
    }
    if names.is_empty() {
        return Err(FORM.into());
    }
    Ok(NodeNames(names))
}

/// Yields `08`, `09` and `10` for `08-10`. As in Slurm, the first number sets how many digits each has.
fn numbers(range: &str) -> Result<impl Iterator<Item = String>, String> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let digits = first.trim().len();
    match (first.trim().parse::<u32>(), last.trim().parse::<u32>()) {
        (Ok(first), Ok(last)) if first <= last && digits <= 10 => {
            Ok((first..=last).map(move |number| format!("{number:0digits$}")))
        }
        _ => Err(FORM.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn names_may_have_ranges_and_any_spacing() {
        let names = parse(" a, gpu[08-10,3]x\nb,").unwrap().0;
        assert_eq!(names, ["a", "gpu08x", "gpu09x", "gpu10x", "gpu3x", "b"]);
    }

    #[test]
    fn a_broken_or_huge_range_is_refused() {
        for text in [
            "",
            ",",
            "a[1",
            "a]",
            "a[]",
            "a[3-1]",
            "a[x]",
            "a[1][2]",
            "a[0-4000000000]",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
