//! Compiles the formats that rule files declare.

use jiff::fmt::strtime::{self, BrokenDownTime};

use crate::limits::Limits;
use crate::record::{DeclaredFormats, Format};
use crate::rules::error::RuleError;
use crate::rules::pattern::Pattern;
use crate::rules::resolve::{ParsedFile, collect_unique_items};
use crate::rules::rule::FormatSet;

pub(super) fn compile_formats(
    files: &[ParsedFile],
    limits: &Limits,
    pattern_bytes: &mut usize,
) -> Result<DeclaredFormats, RuleError> {
    let mut specs = collect_unique_items(files, "format", |file| &file.formats, |spec| &spec.name)?;
    // The user's formats take precedence over built-in formats.
    specs.sort_by(|_, (a, _), _, (b, _)| a.is_builtin().cmp(&b.is_builtin()));
    let mut formats = DeclaredFormats::default();
    for (location, spec) in specs.values() {
        if Format::NAMES.contains(&spec.name.as_str()) {
            return Err(location
                .locate(&spec.name)
                .create_error("a built-in format has this name; choose another"));
        } else if formats.names().count() == FormatSet::MAX_FORMAT_COUNT {
            return Err(location.locate(&spec.name).create_error(format!(
                "at most {} formats are allowed in total; remove some",
                FormatSet::MAX_FORMAT_COUNT
            )));
        }
        let pattern =
            Pattern::new(&spec.pattern, &location.locate(&spec.pattern), limits, pattern_bytes)?;
        if let Some(time) = &spec.time {
            if pattern.groups.iter().all(|(name, _)| name != "time") {
                return Err(location
                    .locate(time)
                    .create_error("the pattern has no group `(?<time>…)` for `time` to parse"));
            }
            check_time_format(time).map_err(|reason| {
                location.locate(time).create_error(format!(
                    "invalid time format: {reason}; expected a format such as `%Y-%m-%d %H:%M:%S`"
                ))
            })?;
        }
        let time = spec.time.as_ref().map(|time| time.value.clone());
        formats.add_format(spec.name.value.clone(), pattern.to_hir(), time, spec.multiline);
    }
    Ok(formats)
}

/// Checks that a timestamp formatted with `time_format` parses back with a month and a day.
fn check_time_format(time_format: &str) -> Result<(), String> {
    let sample = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
    let parsed = strtime::format(time_format, &sample)
        .and_then(|text| BrokenDownTime::parse(time_format, text));
    let time = parsed.map_err(|error| error.to_string())?;
    let has_date = time.to_timestamp().is_ok()
        || time.to_date().is_ok()
        || time.month().and(time.day()).is_some();
    if has_date { Ok(()) } else { Err("it has no month and day".to_owned()) }
}
