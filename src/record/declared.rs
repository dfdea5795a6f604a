//! A log format that a rule file declares with a regular expression and named capture groups.

use std::io::Write;
use std::sync::OnceLock;

use jiff::fmt::strtime::BrokenDownTime;
use regex_automata::Input;
use regex_syntax::hir::Hir;

use super::groups::GroupFinder;

#[derive(Debug)]
pub struct DeclaredFormat {
    pub name: String,
    /// The format's index in `DeclaredFormats::names`.
    pub(super) index: usize,
    pub(super) pattern: Hir,
    /// The `strptime` format of the `time` group.
    pub(super) time_format: Option<String>,
    /// Unrecognised lines that follow a record are part of that record.
    pub(super) is_multiline: bool,
    /// The capture group finder for `pattern`. Built on first use, because a log uses few of the
    /// declared formats.
    pub(super) finder: OnceLock<Option<GroupFinder>>,
}

impl DeclaredFormat {
    /// Calls `callback` with the name and text of each named group that participates in the match.
    pub(super) fn visit_groups<'a>(
        &'a self,
        text: &'a [u8],
        mut callback: impl FnMut(&'a str, &'a [u8]),
    ) {
        let Some(finder) = self.finder.get_or_init(|| GroupFinder::new(&self.pattern)) else {
            return;
        };
        let mut slots = finder.allocate_slots(finder.regex.captures_len() - 1);
        finder.find_groups(None, &Input::new(text), &mut slots);
        for ((_, _, name), span) in finder.regex.group_info().all_names().zip(slots.chunks(2)) {
            if let (Some(name), [Some(start), Some(end)]) = (name, span) {
                callback(name, &text[start.get()..end.get()]);
            }
        }
    }

    /// Rewrites `timestamp` into `buffer` in a format that `Clock` parses. Returns `timestamp`
    /// unchanged if `time_format` is `None`, and an empty slice if it does not match `time_format`.
    pub(super) fn normalize_timestamp<'a>(
        &self,
        timestamp: &'a [u8],
        buffer: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        let Some(time_format) = &self.time_format else { return timestamp };
        let Ok(time) = BrokenDownTime::parse(time_format, timestamp) else { return &[] };
        let _ = match (time.to_timestamp(), time.to_datetime(), time.month(), time.day()) {
            (Ok(utc_time), ..) => write!(buffer, "{utc_time}"),
            (_, Ok(local_time), ..) => write!(buffer, "{local_time}"),
            (_, _, Some(month), Some(day)) => {
                write!(buffer, "{month:02}{day:02} {}", time.to_time().unwrap_or_default())
            }
            _ => Ok(()),
        };
        buffer
    }
}
