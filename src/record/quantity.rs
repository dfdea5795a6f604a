//! Parses numbers, Go durations, byte sizes and Kubernetes quantities into finite base-unit values.

use schemars::JsonSchema;
use serde::Deserialize;

/// The unit of a number that has no unit suffix.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Ns,
    #[serde(alias = "µs")]
    Us,
    Ms,
    #[default]
    S,
    M,
    H,
    /// A size such as `512`, `4KiB` or `1.5 MB`.
    Bytes,
    /// A Kubernetes quantity such as `500m` or `2Gi`.
    Quantity,
}

impl Unit {
    /// Converts `amount` from this unit to seconds. Divides by a power of ten, which rounds once,
    /// because multiplying by the inverse would round twice.
    fn to_seconds(self, amount: f64) -> f64 {
        match self {
            Self::Ns => amount / 1e9,
            Self::Us => amount / 1e6,
            Self::Ms => amount / 1e3,
            Self::S | Self::Bytes | Self::Quantity => amount,
            Self::M => amount * 60.0,
            Self::H => amount * 3600.0,
        }
    }
}

/// Parses `text` into seconds, bytes or base units. `unit` applies if `text` has no unit suffix.
pub fn parse_quantity(text: &[u8], unit: Unit) -> Option<f64> {
    match text.last()? {
        b'b' | b'B' if unit == Unit::Bytes => {
            parse_scaled_number(text[..text.len() - 1].to_ascii_uppercase().as_slice())
        }
        _ if unit == Unit::Bytes => parse_scaled_number(&text.to_ascii_uppercase()),
        _ if unit == Unit::Quantity => parse_scaled_number(text),
        b's' | b'm' | b'h' => parse_duration(text),
        _ => parse_number(text)
            .map(|amount| unit.to_seconds(amount))
            .filter(|value| value.is_finite()),
    }
}

/// Parses `text` when no unit is configured. Returns `None` for `500m`, which is either 500 minutes
/// or the Kubernetes quantity 0.5.
pub fn parse_unitless(text: &[u8]) -> Option<f64> {
    let is_ambiguous = text.strip_suffix(b"m").and_then(parse_number).is_some();
    let parse_size =
        || matches!(text.last()?, b'B' | b'i').then(|| parse_quantity(text, Unit::Bytes))?;
    if is_ambiguous { parse_size() } else { parse_quantity(text, Unit::S).or_else(parse_size) }
}

/// Parses a number with an optional decimal or binary multiplier, such as `k` or `Mi`.
fn parse_scaled_number(text: &[u8]) -> Option<f64> {
    let (amount, prefix) = text.split_at(text.iter().rposition(u8::is_ascii_digit)? + 1);
    let amount = parse_number(amount)?;
    let get_exponent = |letter: &u8| {
        b"KMGTPE"
            .iter()
            .position(|multiplier_letter| multiplier_letter == letter)
            .map(|index| index as i32 + 1)
    };
    let value = match prefix.trim_ascii_start() {
        [] => amount,
        b"n" => amount / 1e9,
        b"u" => amount / 1e6,
        b"m" => amount / 1e3,
        b"k" => amount * 1e3,
        [letter] => amount * 1000f64.powi(get_exponent(letter)?),
        [letter, b'i' | b'I'] => amount * 1024f64.powi(get_exponent(letter)?),
        _ => return None,
    };
    value.is_finite().then_some(value)
}

/// Parses a Go duration such as `1m4.2s` into seconds.
pub fn parse_duration(text: &[u8]) -> Option<f64> {
    let (sign, mut rest) = match text {
        [b'-', rest @ ..] => (-1.0, rest),
        [b'+', rest @ ..] | rest => (1.0, rest),
    };
    let is_numeric = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let mut total = 0.0;
    loop {
        let (amount, remaining) = rest.split_at(rest.iter().position(|byte| !is_numeric(byte))?);
        let (unit, remaining) =
            remaining.split_at(remaining.iter().position(is_numeric).unwrap_or(remaining.len()));
        let unit = match unit {
            b"ns" => Unit::Ns,
            // Accepts both the micro sign (U+00B5) and the Greek letter mu (U+03BC).
            b"us" | b"\xc2\xb5s" | b"\xce\xbcs" => Unit::Us,
            b"ms" => Unit::Ms,
            b"s" => Unit::S,
            b"m" => Unit::M,
            b"h" => Unit::H,
            _ => return None,
        };
        total += unit.to_seconds(parse_number(amount)?);
        if remaining.is_empty() {
            return total.is_finite().then_some(sign * total);
        }
        rest = remaining;
    }
}

pub(super) fn parse_number(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_parse_to_seconds() {
        for (text, seconds) in [
            ("1m4.2s", 64.2),
            ("84µs", 84e-6),
            ("84μs", 84e-6),
            ("211.5ms", 0.2115),
            ("2h45m", 9900.0),
            ("12ns", 12e-9),
            ("0s", 0.0),
            ("-1.5s", -1.5),
        ] {
            assert_eq!(parse_quantity(text.as_bytes(), Unit::Ms), Some(seconds), "{text}");
        }
    }

    #[test]
    fn the_unit_applies_to_bare_numbers() {
        assert_eq!(parse_quantity(b"1840", Unit::Ms), Some(1.84));
        assert_eq!(parse_quantity(b"1e3", Unit::S), Some(1000.0));
    }

    #[test]
    fn invalid_quantities_are_rejected() {
        for text in ["", "s", "NaN", "inf", "1e999", "1d", "1m4", "1..2s", "1,5", "ms1s"] {
            assert_eq!(parse_quantity(text.as_bytes(), Unit::S), None, "{text}");
        }
    }
}
