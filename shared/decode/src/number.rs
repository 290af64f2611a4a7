//! Numbers that devices send as text.

use culvert_model::Value;

/// Text that is wholly and unambiguously a number becomes that number.
pub(crate) fn text_or_number(text: &str) -> Value {
    number(text.trim()).unwrap_or_else(|| text.into())
}

fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    // Serial numbers keep their leading zeros and all their digits.
    if whole.len() > 1 && whole.starts_with('0') {
        return None;
    }
    match rest.as_bytes() {
        [] => text.parse().ok().map(Value::Long),
        // 1,250 may be a thousand and a quarter.
        [b',', _, _, _] if (1..=3).contains(&whole.len()) && whole != "0" => None,
        // Without a point or a sign, 12E4 is as likely to be hexadecimal.
        [b'.' | b',', b'0'..=b'9', ..] | [b'e' | b'E', b'-' | b'+', ..] => {
            decimal(text).map(Value::Double)
        }
        _ => None,
    }
}

/// A number where one is expected, so that a comma can only be the decimal mark.
pub(crate) fn decimal(text: &str) -> Option<f64> {
    let number: f64 = text.parse().or_else(|_| text.replacen(',', ".", 1).parse()).ok()?;
    number.is_finite().then_some(number)
}

/// A number and the unit after it, as in `1268 mm`. A remark in brackets is dropped.
pub(crate) fn quantity(text: &str) -> Option<(f64, &str)> {
    let text = text.split('(').next()?.trim();
    let length =
        text.find(|c: char| !c.is_ascii_digit() && !"+-.,".contains(c)).unwrap_or(text.len());
    let (digits, unit) = text.split_at(length);
    let unpadded = || decimal(digits).filter(|_| !digits.contains(','));
    Some((number(digits).and_then(|value| value.as_f64()).or_else(unpadded)?, unit.trim_start()))
}
