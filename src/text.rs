//! Formats log text, timestamps and quantities for display, and compares short byte strings.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::time::Micros;

/// Decodes `text` and escapes the characters that could break the line, control a terminal or
/// reorder the surrounding text.
pub fn escape_unprintable(text: &[u8]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in String::from_utf8_lossy(text).chars() {
        if is_unprintable(character) {
            escaped.extend(character.escape_default())
        } else {
            escaped.push(character)
        }
    }
    escaped
}

/// Whether `character` is a control, a line or paragraph separator, a format control (Unicode
/// category Cf, which includes the bidirectional controls) or an invisible filler.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{ad}'
                | '\u{34f}'
                | '\u{600}'..='\u{605}'
                | '\u{61c}'
                | '\u{6dd}'
                | '\u{70f}'
                | '\u{890}'..='\u{891}'
                | '\u{8e2}'
                | '\u{115f}'..='\u{1160}'
                | '\u{17b4}'..='\u{17b5}'
                | '\u{180e}'
                | '\u{200b}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{3164}'
                | '\u{feff}'
                | '\u{ffa0}'
                | '\u{fff0}'..='\u{fffb}'
                | '\u{110bd}'
                | '\u{110cd}'
                | '\u{13430}'..='\u{1343f}'
                | '\u{1bca0}'..='\u{1bca3}'
                | '\u{1d173}'..='\u{1d17a}'
                | '\u{e0000}'..='\u{e0fff}'
        )
}

/// Replaces each unprintable character of `value` with U+FFFD, unless the character is in
/// `allowed`. [`is_unprintable`] defines the unprintable characters.
pub fn sanitize_label(value: &str, allowed: &[char]) -> String {
    value
        .replace(|character| is_unprintable(character) && !allowed.contains(&character), "\u{fffd}")
}

/// Replaces the middle of `text` with an ellipsis if `text` is longer than `max_bytes`. The end is
/// kept because an error message ends with its cause.
pub fn elide_middle(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!(
        "{} … {}",
        &text[..text.floor_char_boundary(max_bytes / 2)],
        &text[text.ceil_char_boundary(text.len() - max_bytes / 2)..]
    )
}

pub fn format_time(micros: Micros, zone: &TimeZone, format: &str) -> String {
    Timestamp::from_microsecond(micros).map_or_else(
        |_| "?".to_owned(),
        |time| time.to_zoned_datetime(zone.clone()).strftime(format).to_string(),
    )
}

pub const RFC_3339_FORMAT: &str = "%Y-%m-%dT%H:%M:%S%.6f%:z";

/// Formats `value` with about three significant digits.
pub fn format_number(value: f64) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize;
    let text = format!("{value:.decimals$}");
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        text
    }
}

pub fn format_duration(seconds: f64) -> String {
    let rounded_seconds = seconds.round() as u64;
    let (major_unit, minor_unit) = match seconds {
        ..=0.0 => return format!("{}s", format_number(seconds)),
        ..0.001 => return format!("{}µs", format_number(seconds * 1e6)),
        ..1.0 => return format!("{}ms", format_number(seconds * 1e3)),
        ..59.95 => return format!("{}s", format_number(seconds)),
        ..3599.5 => ((rounded_seconds / 60, 'm'), (rounded_seconds % 60, 's')),
        ..86_400.0 => ((rounded_seconds / 3600, 'h'), (rounded_seconds / 60 % 60, 'm')),
        _ => ((rounded_seconds / 86_400, 'd'), (rounded_seconds / 3600 % 24, 'h')),
    };
    let minor_unit =
        if minor_unit.0 == 0 { String::new() } else { format!("{}{}", minor_unit.0, minor_unit.1) };
    format!("{}{}{minor_unit}", major_unit.0, major_unit.1)
}

/// Formats `count` with the singular or plural of `noun`: `1 line`, `2 lines`.
pub fn format_count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats `path` relative to the working directory, if it is inside that directory.
pub fn format_relative_path(path: &std::path::Path) -> String {
    let working_directory = std::env::current_dir().unwrap_or_default();
    escape_unprintable(
        path.strip_prefix(working_directory)
            .ok()
            .filter(|relative_path| *relative_path != path.strip_prefix("/").unwrap_or(path))
            .unwrap_or(path)
            .as_os_str()
            .as_encoded_bytes(),
    )
}

/// Equivalent to `a == b`. Avoids the `memcmp` call, which dominates the cost for short slices.
#[inline(always)]
pub fn is_equal_bytes(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn has_equal_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            0 => true,
            1..4 => has_equal_ends::<1>(a, b) && a[a.len() / 2] == b[a.len() / 2],
            4..8 => has_equal_ends::<4>(a, b),
            8..16 => has_equal_ends::<8>(a, b),
            16..=32 => has_equal_ends::<16>(a, b),
            33..=64 => has_equal_ends::<32>(a, b),
            _ => a == b,
        }
}
