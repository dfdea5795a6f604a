//! Parses timestamp formats. The clock infers a missing year or time zone.
//!
//! The `split_` functions locate a timestamp in a line, and the `parse_` functions compute its
//! value.

use jiff::civil::Date;

use super::quantity::parse_number;
use super::scan::find_delimiter;
use crate::time::{Micros, SECOND};

const EPOCH: Date = Date::constant(1970, 1, 1);
const MONTHS: [&[u8]; 12] = [
    b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov", b"dec",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ParsedTimestamp {
    pub(super) time: TimeValue,
    pub(super) is_whole_second: bool,
    /// The explicit UTC offset, or 0.
    pub(super) utc_offset: Micros,
}

/// The value of a timestamp. `Local` counts microseconds from the epoch as if the local time zone
/// were UTC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TimeValue {
    Utc(Micros),
    Local(Micros),
    Yearless { month: i8, day: i8, since_midnight: Micros },
}

impl ParsedTimestamp {
    /// Parses the timestamp at the start of `text`.
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let timestamp = match text.get(4)? {
            b'-' | b'/' => parse_iso(text),
            _ if !text[0].is_ascii_digit() => parse_syslog(text),
            _ if text[2] == b'-' => parse_short(text),
            b' ' => parse_klog(text),
            _ => return parse_epoch(text),
        };
        timestamp.map(|(timestamp, _)| timestamp)
    }

    pub(super) fn to_utc(self) -> Option<Micros> {
        match self.time {
            TimeValue::Utc(time) => Some(time),
            _ => None,
        }
    }
}

/// Parses `text` as an ISO date and time. The default time zone is UTC.
#[inline]
pub fn parse_time(text: &[u8]) -> Option<Micros> {
    split_iso(text)?;
    match parse_iso(text)?.0.time {
        TimeValue::Utc(time) | TimeValue::Local(time) => Some(time),
        TimeValue::Yearless { .. } => None,
    }
}

/// An inline copy of a timestamp's text, which avoids a variable-length `memcpy` call per line.
#[derive(Clone, Debug)]
pub(super) struct TimestampBuffer {
    bytes: [u8; 48],
    length: usize,
}

impl Default for TimestampBuffer {
    fn default() -> Self {
        Self { bytes: [0; _], length: 0 }
    }
}

impl TimestampBuffer {
    #[inline(always)]
    pub(super) fn set(&mut self, text: &[u8]) {
        self.length = text.len().min(self.bytes.len());
        if let length @ 16..=32 = text.len() {
            self.bytes[..16].copy_from_slice(&text[..16]);
            self.bytes[length - 16..length].copy_from_slice(&text[length - 16..]);
        } else {
            self.bytes[..self.length].copy_from_slice(&text[..self.length]);
        }
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

/// Returns the date and minute bytes of a timestamp as two integers for fast comparison.
#[inline]
pub(super) fn get_minute_key(text: &[u8]) -> Option<[u64; 2]> {
    let start = match text.get(4)? {
        b'-' | b'/' => 8,
        b' ' => 2,
        _ if text[2] == b'-' => 3,
        _ if text[0].is_ascii_digit() => 0,
        _ => 4,
    };
    Some(
        [text.first_chunk()?, text.get(start..)?.first_chunk()?]
            .map(|word| u64::from_ne_bytes(*word)),
    )
}

pub(super) fn compute_midnight(year: i16, month: i8, day: i8) -> Option<Micros> {
    Some(Date::new(year, month, day).ok()?.duration_since(EPOCH).as_secs() * SECOND)
}

/// Splits after a leading `2025-04-12T09:15:02.123Z`. Checks only the syntax, not the values.
#[inline(always)]
pub(super) fn split_iso(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let [
        b'1' | b'2',
        _,
        _,
        _,
        b'-' | b'/',
        _,
        _,
        b'-' | b'/',
        _,
        _,
        b'T' | b't' | b' ',
        _,
        _,
        b':',
        _,
        _,
        b':',
        _,
        _,
        rest @ ..,
    ] = text
    else {
        return None;
    };
    let suffix_length = find_delimiter(rest, *b" \t");
    Some(text.split_at(19 + suffix_length))
}

/// Splits after a leading `Apr 12 09:15:02`.
pub(super) fn split_syslog(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (_, rest) = parse_syslog(text)?;
    Some(text.split_at(text.len() - rest.len()))
}

/// Splits after a leading `04-12 09:15:02`, as stern writes it.
#[inline]
pub(super) fn split_short(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let is_short = matches!(text, [b'0' | b'1', _, b'-', _, _, b' ', _, _, b':', _, _, b':', _, _, rest @ ..] if matches!(rest, [] | [b' ', ..]));
    is_short.then(|| text.split_at(14))
}

/// Splits after a leading count of seconds, milliseconds or nanoseconds since the epoch.
pub(super) fn split_epoch(text: &[u8]) -> Option<(&[u8], &[u8])> {
    // Accepts plain digits or `1.7e+09`, and rejects the IP address that starts an access log line.
    let (leading_bytes @ [b'1'..=b'9', second, ..], _) = text.split_first_chunk::<4>()? else {
        return None;
    };
    if *second != b'.' && !leading_bytes.iter().all(u8::is_ascii_digit) {
        return None;
    }
    let (timestamp, rest) = text.split_at(text.iter().take(32).position(u8::is_ascii_whitespace)?);
    parse_epoch(timestamp).map(|_| (timestamp, rest))
}

fn parse_iso(text: &[u8]) -> Option<(ParsedTimestamp, &[u8])> {
    let (date, rest) = text.split_first_chunk::<11>()?;
    let year = parse_digits(&date[..4])?;
    let month = parse_digits(&date[5..7])?;
    let day = parse_digits(&date[8..10])?;
    // Go's zero time (year 1) means that the timestamp is unset.
    if !(1970..3000).contains(&year) {
        return None;
    }
    let (since_midnight, is_whole_second, rest) = parse_time_of_day(rest)?;
    let local_time = compute_midnight(year as i16, month as i8, day as i8)? + since_midnight;
    let offset = parse_utc_offset(rest);
    let time =
        offset.map_or(TimeValue::Local(local_time), |offset| TimeValue::Utc(local_time - offset));
    Some((ParsedTimestamp { time, is_whole_second, utc_offset: offset.unwrap_or(0) }, rest))
}

fn parse_utc_offset(text: &[u8]) -> Option<Micros> {
    let (sign, rest) = match text.trim_ascii_start() {
        [b'Z' | b'z', ..] | b"UTC" | b"GMT" => return Some(0),
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => return None,
    };
    let (hours, rest) = rest.split_at_checked(2)?;
    let minutes = rest.trim_prefix(b":").get(..2).and_then(parse_digits);
    Some(sign * (parse_digits(hours)? * 60 + minutes.unwrap_or(0)) * 60 * SECOND)
}

fn parse_klog(text: &[u8]) -> Option<(ParsedTimestamp, &[u8])> {
    parse_yearless(parse_digits(text.get(..2)?)?, parse_digits(text.get(2..4)?)?, text.get(5..)?)
}

fn parse_short(text: &[u8]) -> Option<(ParsedTimestamp, &[u8])> {
    parse_yearless(parse_digits(text.get(..2)?)?, parse_digits(text.get(3..5)?)?, text.get(6..)?)
}

fn parse_syslog(text: &[u8]) -> Option<(ParsedTimestamp, &[u8])> {
    let [name @ .., b' '] = text.first_chunk::<4>()? else { return None };
    let month = MONTHS.iter().position(|month| month.eq_ignore_ascii_case(name))?;
    let (day, rest) = super::pairs::split_first_word(text[4..].trim_ascii_start());
    parse_yearless(month as i64 + 1, parse_digits(day.get(..2).unwrap_or(day))?, rest.get(1..)?)
}

fn parse_yearless(month: i64, day: i64, text: &[u8]) -> Option<(ParsedTimestamp, &[u8])> {
    let (since_midnight, is_whole_second, rest) = parse_time_of_day(text)?;
    let time = TimeValue::Yearless { month: month as i8, day: day as i8, since_midnight };
    Some((ParsedTimestamp { time, is_whole_second, utc_offset: 0 }, rest))
}

/// Parses `09:15:02[.fraction]`. Returns the microseconds since midnight, whether the fraction is
/// absent, and the remaining text.
fn parse_time_of_day(text: &[u8]) -> Option<(Micros, bool, &[u8])> {
    let (time @ [_, _, b':', _, _, b':', _, _], rest) = text.split_first_chunk::<8>()? else {
        return None;
    };
    let hour = parse_digits(&time[..2])?;
    let minute = parse_digits(&time[3..5])?;
    let second = parse_digits(&time[6..])?;
    if hour > 23 || minute > 59 || second > 60 {
        return None;
    }
    let whole_seconds_micros = ((hour * 60 + minute) * 60 + second) * SECOND;
    let [b'.' | b',', rest @ ..] = rest else { return Some((whole_seconds_micros, true, rest)) };
    // Fast path for the six fractional digits that Kubernetes writes.
    if let Some((fraction_digits, remaining @ ([] | [..b'0' | b':'.., ..]))) =
        rest.split_first_chunk::<6>()
        && let Some(micros) = parse_digits(fraction_digits)
    {
        return Some((whole_seconds_micros + micros, false, remaining));
    }
    let length = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let digit_count = length.min(6);
    let fraction = parse_digits(&rest[..digit_count])? * 10i64.pow(6 - digit_count as u32);
    Some((whole_seconds_micros + fraction, false, &rest[length..]))
}

/// Parses a Unix time. The unit is inferred from the magnitude, for the years 1973 to 2286.
fn parse_epoch(text: &[u8]) -> Option<ParsedTimestamp> {
    let epoch_value = parse_number(text)?;
    let scale = [1e6, 1e3, 1.0, 1e-3]
        .into_iter()
        .find(|scale| (1e14..1e16).contains(&(epoch_value * scale)))?;
    let time = (epoch_value * scale).round() as Micros;
    Some(ParsedTimestamp {
        time: TimeValue::Utc(time),
        is_whole_second: time % SECOND == 0,
        utc_offset: 0,
    })
}

#[inline]
fn parse_digits(text: &[u8]) -> Option<i64> {
    text.iter()
        .try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + i64::from(byte - b'0')))
}
