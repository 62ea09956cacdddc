//! Numbers with either decimal mark and with grouped digits. A file's other numbers settle what `1,234` means. This
//! module knows nothing of units, or of the range that a number may have.

/// What is known of a file's decimal mark.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum DecimalMark {
    /// The file's numbers show this mark.
    Seen(char),
    /// No number shows a mark, and this one is usual for the file's delimiter.
    Usual(char),
    /// The file's numbers show both marks.
    Mixed,
}

const MARKS: [char; 2] = ['.', ','];

/// Spaces and apostrophes, which group digits and are never a decimal mark.
const GROUPING_ONLY: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `text` could be an integer in groups of three.
fn is_grouped(text: &str, separator: char) -> bool {
    let Some((first, others)) = text.split_once(separator) else {
        return false;
    };
    let first_fits = (1..=3).contains(&first.len()) && is_digits(first) && !first.starts_with('0');
    first_fits
        && others
            .split(separator)
            .all(|group| group.len() == 3 && is_digits(group))
}

fn last_mark(text: &str) -> Option<char> {
    text.chars().rfind(|c| MARKS.contains(c))
}

/// The decimal mark that one number proves. None if the text is no number, or has no mark that must be a decimal one.
fn proven_mark(text: &str) -> Option<char> {
    let text = text.trim().trim_end_matches(['%', ' ', '\u{a0}']);
    let mark = last_mark(text)?;
    let is_numeric = text
        .chars()
        .all(|c| c.is_ascii_digit() || MARKS.contains(&c));
    if !is_numeric || is_grouped(text, mark) || text.matches(mark).count() > 1 {
        return None;
    }
    Some(mark)
}

/// Reads a number such as `1 234,5`. None unless `separator` divides its whole part into groups of three.
fn parse_grouped_by(separator: char, text: &str) -> Option<f64> {
    let whole = text.split(MARKS).next().unwrap_or(text);
    if !is_grouped(whole, separator) {
        return None;
    }
    text.replace(separator, "").replace(',', ".").parse().ok()
}

/// Reads a number whose decimal mark is `mark`. The other mark may group the whole part, and do nothing else.
fn parse_with_decimal(mark: char, text: &str) -> Option<f64> {
    let grouping = if mark == '.' { ',' } else { '.' };
    let (whole, fraction) = text.rsplit_once(mark).unwrap_or((text, ""));
    if whole.contains(grouping) && !is_grouped(whole, grouping) {
        return None;
    }
    format!("{}.{fraction}", whole.replace(grouping, ""))
        .parse()
        .ok()
}

impl DecimalMark {
    /// What some of a file's numbers, and failing those its delimiter, say of its mark.
    pub fn infer<'a>(delimiter: u8, numbers: impl Iterator<Item = &'a str>) -> Self {
        let mut marks = numbers.filter_map(proven_mark);
        let Some(first) = marks.next() else {
            return Self::Usual(if delimiter == b';' { ',' } else { '.' });
        };
        if marks.all(|mark| mark == first) {
            Self::Seen(first)
        } else {
            Self::Mixed
        }
    }

    /// None if `text` is no number at all, and an error if it could be either of two numbers.
    #[inline]
    pub fn parse(self, text: &str) -> Result<Option<f64>, String> {
        if matches!(self, Self::Seen('.') | Self::Usual('.'))
            && let Ok(number) = text.parse()
        {
            return Ok(Some(number));
        }
        self.parse_with_marks(text)
    }

    fn parse_with_marks(self, text: &str) -> Result<Option<f64>, String> {
        if let Some(separator) = GROUPING_ONLY.into_iter().find(|c| text.contains(*c)) {
            return Ok(parse_grouped_by(separator, text));
        }
        let Some(mark) = last_mark(text) else {
            return Ok(text.parse().ok());
        };
        if self.is_decimal(mark, text)? {
            Ok(parse_with_decimal(mark, text))
        } else {
            Ok(text.replace(mark, "").parse().ok())
        }
    }

    /// Whether `mark`, the last mark in `text`, is a decimal mark and does not group digits. An error if it could be
    /// either.
    fn is_decimal(self, mark: char, text: &str) -> Result<bool, String> {
        if !is_grouped(text, mark) {
            return Ok(true);
        }
        if text.matches(mark).count() > 1 {
            return Ok(false);
        }
        match self {
            Self::Seen(seen) => Ok(seen == mark),
            Self::Usual(usual) if usual == mark => Ok(true),
            Self::Usual(_) | Self::Mixed => Err(format!(
                "could mean {} or {}; write it without grouping, or with another decimal",
                text.replace(mark, ""),
                text.replace(mark, ".")
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_numbers_settle_an_ambiguous_one() {
        let read = |delimiter, other: &str, text| {
            DecimalMark::infer(delimiter, [other].into_iter()).parse(text)
        };
        assert_eq!(read(b';', "0,45", "9.354"), Ok(Some(9354.0)));
        assert_eq!(read(b';', "0.45", "9.354"), Ok(Some(9.354)));
        assert_eq!(read(b',', "0.45", "9,354"), Ok(Some(9354.0)));
        assert_eq!(read(b';', "7", "9,354"), Ok(Some(9.354)));
        assert!(
            read(b';', "7", "9.354")
                .unwrap_err()
                .contains("could mean 9354 or 9.354")
        );
        assert!(read(b',', "7", "9,354").is_err());
    }

    #[test]
    fn a_number_that_shows_its_own_mark_needs_no_help() {
        for text in [
            "1234,5", "1.234,5", "1,234.5", "1 234,5", "1'234.5", "1.2345e3",
        ] {
            assert_eq!(DecimalMark::Mixed.parse(text), Ok(Some(1234.5)), "{text}");
        }
        for text in ["1,2,3", "12 5", "1,23.5", "x"] {
            assert_eq!(DecimalMark::Mixed.parse(text), Ok(None), "{text}");
        }
    }
}
