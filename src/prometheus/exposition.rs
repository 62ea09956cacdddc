//! Reads Prometheus's text format. It must not know what any metric means.
//!
//! The crates for this format lose label values that hold `,`, `=` or `}`.

use super::Series;

/// Returns a series for each line of a scrape, with its one sample dated `at`.
pub(crate) fn parse(text: &str, at: i64) -> Result<Vec<Series>, String> {
    let mut all = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let series = parse_line(line, at)
            .map_err(|cause| format!("line {number} is not Prometheus text: {cause}"))?;
        all.push(series);
    }
    Ok(all)
}

/// Returns the name that `text` begins with and what follows it, or None if `text` begins with no name.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let end = text
        .find(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == ':'))
        .unwrap_or(text.len());
    if end == 0 || text.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    Some((&text[..end], text[end..].trim_start()))
}

/// Returns the quoted value that `text` begins with and what follows it, or None if a quote is missing.
fn split_quoted(text: &str) -> Option<(String, &str)> {
    let mut chars = text.strip_prefix('"')?.chars();
    let mut value = String::new();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str().trim_start())),
            '\\' => match chars.next()? {
                'n' => value.push('\n'),
                escaped => value.push(escaped),
            },
            other => value.push(other),
        }
    }
}

fn parse_line(line: &str, at: i64) -> Result<Series, &'static str> {
    let (metric, mut rest) = split_name(line).ok_or("it does not begin with a metric name")?;
    let mut series = Series::default();
    if let Some(labels) = rest.strip_prefix('{') {
        rest = labels.trim_start();
        while !rest.starts_with('}') {
            let (label, after) = split_name(rest).ok_or("a label has no name")?;
            let value = after
                .strip_prefix('=')
                .and_then(|after| split_quoted(after.trim_start()));
            let (value, after) = value.ok_or("a label has no quoted value")?;
            series.labels.insert(label.into(), value);
            rest = after.strip_prefix(',').unwrap_or(after).trim_start();
        }
        rest = &rest[1..];
    }
    let value = rest
        .split_whitespace()
        .next()
        .ok_or("the sample has no value")?;
    let value = value.parse().map_err(|_| "the value is not a number")?;
    series.samples.push((at, value));
    series.labels.insert("__name__".into(), metric.into());
    Ok(series)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_values_keep_their_punctuation() {
        let series = parse(
            "# HELP m x\n\nm{a=\"x,y=}\\\"\\\\\\n\", b=\"\",} 1e3 17\r\nn +Inf",
            5,
        )
        .unwrap();
        assert_eq!(series[0].label(&["b", "a"]), Some("x,y=}\"\\\n"));
        assert_eq!(series[0].samples, [(5, 1000.0)]);
        assert_eq!(series[1].name(), "n");
        assert_eq!(series[1].samples, [(5, f64::INFINITY)]);
    }

    #[test]
    fn a_broken_line_is_named() {
        assert_eq!(
            parse("m 1\nm{a=\"b\"}", 0).unwrap_err(),
            "line 2 is not Prometheus text: the sample has no value"
        );
        assert!(
            ["<html>", "m{a=\"b", "m{a} 1", "m{"]
                .iter()
                .all(|text| parse(text, 0).is_err())
        );
    }
}
