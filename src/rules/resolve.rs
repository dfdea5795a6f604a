//! Resolves the names and durations in parsed rule files, for every stage of compilation.

use indexmap::IndexMap;

use super::error::{RuleError, SourceLocation};
use super::file::RuleFile;
use super::yaml::Located;
use crate::record::{Unit, parse_quantity};
use crate::time::{Micros, SECOND};

/// A parsed file.
pub(super) struct ParsedFile {
    pub(super) location: SourceLocation,
    pub(super) file: RuleFile,
}

/// Maps each item's name to the location of its file and to the item.
pub(super) type NamedItems<'a, T> = IndexMap<&'a str, (&'a SourceLocation, &'a T)>;

/// Collects the items that `get_items` returns for each of `files`, keyed by `get_name`. A user's
/// item overrides a built-in item of the same name. Any other duplicate name is an error.
pub(super) fn collect_unique_items<'a, T>(
    files: &'a [ParsedFile],
    item_kind: &str,
    get_items: fn(&RuleFile) -> &Vec<T>,
    get_name: fn(&T) -> &Located<String>,
) -> Result<NamedItems<'a, T>, RuleError> {
    let mut items_by_name = NamedItems::new();
    for ParsedFile { location, file } in files {
        for item in get_items(file) {
            if let Some((previous_location, previous)) =
                items_by_name.insert(get_name(item), (location, item))
                && previous_location.is_builtin() == location.is_builtin()
            {
                let previous = previous_location.locate(get_name(previous));
                return Err(location.locate(get_name(item)).create_error(format!(
                    "a {item_kind} named `{}` is already defined at {previous}; rename one",
                    get_name(item).value
                )));
            }
        }
    }
    Ok(items_by_name)
}

pub(super) fn parse_seconds(
    text: &Located<String>,
    location: &SourceLocation,
) -> Result<f64, RuleError> {
    let seconds = parse_quantity(text.as_bytes(), Unit::S).filter(|seconds| *seconds >= 0.0);
    seconds.ok_or_else(|| {
        location.locate(text).create_error(format!(
            "`{}` is not a duration; expected a value such as `500ms`, `30s` or `1m30s`",
            text.value
        ))
    })
}

pub(super) fn parse_duration(
    text: &Located<String>,
    location: &SourceLocation,
) -> Result<Micros, RuleError> {
    // Clamped, so that adding the duration to a timestamp cannot overflow.
    Ok((parse_seconds(text, location)?.min(1e11) * SECOND as f64).round() as Micros)
}
