//! Numbers in a spreadsheet's locale. `1,250` means what the file's other numbers show it to mean.

#[derive(Clone, Copy)]
pub(crate) struct Locale {
    /// `None` where the file does not show, or shows both.
    decimal_mark: Option<char>,
}

enum Mark {
    None,
    Decimal(char),
    /// One mark, with up to three digits before it and three after.
    Either(char),
}

fn mark(text: &str) -> Mark {
    let Some(index) = text.rfind(['.', ',']) else { return Mark::None };
    let (before, after) = (text[..index].trim_start_matches(['-', '+', '−']), &text[index + 1..]);
    let (last, other) = if text[index..].starts_with('.') { ('.', ',') } else { (',', '.') };
    if before.contains(last) {
        return Mark::Decimal(other);
    }
    let is_group = |digits: &str, lengths: std::ops::RangeInclusive<usize>| {
        lengths.contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    if is_group(before, 1..=3) && !before.starts_with('0') && is_group(after, 3..=3) {
        Mark::Either(last)
    } else {
        Mark::Decimal(last)
    }
}

impl Locale {
    pub(crate) const PLAIN: Locale = Locale { decimal_mark: Some('.') };

    pub(crate) fn of<'a>(cells: impl Iterator<Item = &'a str>, separator: Option<u8>) -> Locale {
        let (mut has_point, mut has_comma, mut has_doubtful_comma) = (false, false, false);
        for cell in cells {
            match mark(cell) {
                Mark::Decimal('.') => has_point = true,
                Mark::Decimal(_) => has_comma = true,
                Mark::Either(mark) => has_doubtful_comma |= mark == ',',
                Mark::None => {}
            }
        }
        let decimal_mark = match (has_point, has_comma) {
            (false, true) => Some(','),
            (true, false) => Some('.'),
            // Semicolons separate where the comma is the decimal mark.
            (false, false) if !has_doubtful_comma && separator != Some(b';') => Some('.'),
            _ => None,
        };
        Locale { decimal_mark }
    }

    pub(crate) fn number(self, text: &str) -> Result<f64, String> {
        let decimal_mark = match mark(text) {
            Mark::None => '.',
            Mark::Decimal(mark) => mark,
            Mark::Either(_) => self
                .decimal_mark
                .ok_or_else(|| format!("{text:?} could have a decimal or a thousands mark"))?,
        };
        let (whole, fraction) = text.rsplit_once(decimal_mark).unwrap_or((text, ""));
        let mut groups = whole.split(|c: char| c.is_whitespace() || ".,'’".contains(c));
        let first = groups.next().unwrap_or_default().replace('−', "-");
        let rest: Vec<_> = groups.collect();
        let digits = if fraction.is_empty() {
            first + &rest.concat()
        } else {
            format!("{first}{}.{fraction}", rest.concat())
        };
        let number =
            digits.trim_end_matches('°').parse().ok().filter(|number: &f64| number.is_finite());
        number
            .filter(|_| rest.iter().all(|group| group.len() == 3))
            .ok_or_else(|| format!("{text:?} is not a number"))
    }
}
