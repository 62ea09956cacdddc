//! Numbers with either decimal mark and with grouped digits. A file's other numbers settle what `1,234` means.

/// What is known of a file's decimal mark.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum DecimalMark {
    /// Its numbers show this mark.
    Seen(char),
    /// Nothing shows it; this one is usual for the file's delimiter.
    Usual(char),
    /// Its numbers show both.
    Mixed,
}

const MARKS: [char; 2] = ['.', ','];

/// Whether `text` could be an integer in groups of three.
fn is_grouped(text: &str, separator: char) -> bool {
    let mut groups = text.split(separator);
    let digits = |group: &str| group.bytes().all(|b| b.is_ascii_digit());
    let first = groups
        .next()
        .is_some_and(|g| (1..=3).contains(&g.len()) && digits(g) && !g.starts_with('0'));
    first && text.contains(separator) && groups.all(|group| group.len() == 3 && digits(group))
}

/// The decimal mark that one number proves.
fn proven_mark(text: &str) -> Option<char> {
    let text = text.trim().trim_end_matches(['%', ' ', '\u{a0}']);
    let mark = text.chars().rfind(|c| MARKS.contains(c))?;
    let numeric = text
        .chars()
        .all(|c| c.is_ascii_digit() || MARKS.contains(&c));
    (numeric && !is_grouped(text, mark) && text.matches(mark).count() == 1).then_some(mark)
}

impl DecimalMark {
    pub fn infer<'a>(delimiter: u8, numbers: impl Iterator<Item = &'a str>) -> Self {
        let mut marks = numbers.filter_map(proven_mark);
        match marks.next() {
            Some(first) if marks.all(|mark| mark == first) => Self::Seen(first),
            Some(_) => Self::Mixed,
            None => Self::Usual(if delimiter == b';' { ',' } else { '.' }),
        }
    }

    /// `None` if `text` is no number at all, and an error if it could be two.
    #[inline]
    pub fn parse(self, text: &str) -> Result<Option<f64>, String> {
        match (self, text.parse()) {
            (Self::Seen('.') | Self::Usual('.'), Ok(number)) => Ok(Some(number)),
            _ => self.parse_with_marks(text),
        }
    }

    fn parse_with_marks(self, text: &str) -> Result<Option<f64>, String> {
        if let Some(space) = [' ', '\u{a0}', '\u{202f}', '\'', '’']
            .into_iter()
            .find(|c| text.contains(*c))
        {
            let whole = text.split(MARKS).next().unwrap_or(text);
            let plain = text.replace(space, "").replace(',', ".");
            return Ok(is_grouped(whole, space)
                .then(|| plain.parse().ok())
                .flatten());
        }
        let Some(last) = text.chars().rfind(|c| MARKS.contains(c)) else {
            return Ok(text.parse().ok());
        };
        let is_decimal = match self {
            _ if !is_grouped(text, last) => true,
            _ if text.matches(last).count() > 1 => false,
            Self::Seen(mark) => mark == last,
            Self::Usual(mark) if mark == last => true,
            _ => {
                return Err(format!(
                    "could mean {} or {}; write it without grouping, or with another decimal",
                    text.replace(last, ""),
                    text.replace(last, ".")
                ));
            }
        };
        if !is_decimal {
            return Ok(text.replace(last, "").parse().ok());
        }
        let other = if last == '.' { ',' } else { '.' };
        let (whole, fraction) = text.rsplit_once(last).unwrap_or((text, ""));
        if whole.contains(other) && !is_grouped(whole, other) {
            return Ok(None);
        }
        Ok(format!("{}.{fraction}", whole.replace(other, ""))
            .parse()
            .ok())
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
