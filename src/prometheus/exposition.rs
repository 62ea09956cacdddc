//! Reads Prometheus's text format. The crates for it lose label values that hold `,`, `=` or `}`.

use super::Series;

/// Every sample of a scrape, dated `at`.
pub(crate) fn parse(text: &str, at: i64) -> Result<Vec<Series>, String> {
    let lines = (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines
        .map(|(number, line)| {
            sample(line, at)
                .map_err(|cause| format!("line {number} is not Prometheus text: {cause}"))
        })
        .collect()
}

fn name(text: &str) -> Option<(&str, &str)> {
    let end = text
        .find(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || c == ':'))
        .unwrap_or(text.len());
    (end > 0 && !text.starts_with(|c: char| c.is_ascii_digit()))
        .then(|| (&text[..end], text[end..].trim_start()))
}

fn quoted(text: &str) -> Option<(String, &str)> {
    let (mut value, mut chars) = (String::new(), text.strip_prefix('"')?.chars());
    loop {
        value.push(match chars.next()? {
            '"' => return Some((value, chars.as_str().trim_start())),
            '\\' => chars
                .next()
                .map(|escaped| if escaped == 'n' { '\n' } else { escaped })?,
            other => other,
        });
    }
}

fn sample(line: &str, at: i64) -> Result<Series, &'static str> {
    let (metric, mut rest) = name(line).ok_or("it does not begin with a metric name")?;
    let mut series = Series::default();
    if let Some(labels) = rest.strip_prefix('{') {
        rest = labels.trim_start();
        while !rest.starts_with('}') {
            let (label, after) = name(rest).ok_or("a label has no name")?;
            let value = after
                .strip_prefix('=')
                .and_then(|after| quoted(after.trim_start()));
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
    series
        .samples
        .push((at, value.parse().map_err(|_| "the value is not a number")?));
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
        assert_eq!(
            (series[0].label(&["b", "a"]), series[0].samples[0]),
            (Some("x,y=}\"\\\n"), (5, 1000.0))
        );
        assert_eq!(
            (series[1].name(), series[1].samples[0].1),
            ("n", f64::INFINITY)
        );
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
