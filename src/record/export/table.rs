//! Parses CSV exports by converting each row into a JSON envelope.

use serde_json::{Map, Value};

use super::{Row, SAMPLE_LINE_COUNT, append_rows};
use crate::record::header::is_level_key;
use crate::record::line::Line;
use crate::record::{Header, Level, envelope_object, parse_line_time};
use crate::time::now;

/// Whether `line` is a CSV header that names a time or message column.
pub(super) fn is_header(line: &[u8], delimiter: u8) -> bool {
    let is_name = |name: &[u8]| {
        (1..=128).contains(&name.len())
            && !name[0].is_ascii_digit()
            && name.split(|&byte| byte == b' ').count() <= 3
            && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b" @_./-[]()".contains(byte))
    };
    let column_names = || {
        line.split(|&byte| byte == delimiter).filter(|name| !name.is_empty()).map(|name| {
            name.strip_prefix(b"\"").and_then(|name| name.strip_suffix(b"\"")).unwrap_or(name)
        })
    };
    let is_known = |name: &[u8]| is_time_column(name) || is_line_column(name);
    column_names().count() > 1 && column_names().all(is_name) && column_names().any(is_known)
}

/// Strips the `@` or `_` that log stores prepend to built-in column names.
fn strip_column_marker(name: &[u8]) -> &[u8] {
    match name {
        [b'@' | b'_', rest @ ..] => rest,
        _ => name,
    }
}

fn is_time_column(name: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    matches!(strip_column_marker(&name), b"time" | b"timestamp" | b"date" | b"ts")
        || name.starts_with(b"timegenerated")
}

fn is_line_column(name: &[u8]) -> bool {
    let name = name.to_ascii_lowercase();
    matches!(
        strip_column_marker(&name),
        b"message" | b"log" | b"line" | b"content" | b"body" | b"msg" | b"raw"
    )
}

/// Appends each CSV row to `rows` as a JSON envelope. If the level is in a column and not in the
/// log lines, the whole row becomes the enclosed record.
pub(super) fn read_rows(
    text: &[u8],
    first_line_number: u64,
    delimiter: u8,
    rows: &mut Vec<Row>,
) -> Result<(), String> {
    let create_reader =
        || csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(text);
    let mut column_names: Vec<_> = create_reader()
        .byte_headers()
        .map_err(|error| error.to_string())?
        .iter()
        .map(decode_lossy)
        .collect();
    let sample: Vec<_> = create_reader().byte_records().take(SAMPLE_LINE_COUNT).flatten().collect();
    let mut rows_are_records = false;
    if !sample.is_empty()
        && !sample.iter().any(|row| {
            envelope_object::is_envelope(&serialize_object(convert_row(&column_names, row)))
        })
    {
        let column_index = find_line_column(&column_names, &sample)?;
        for (index, name) in column_names.iter_mut().enumerate() {
            match name.as_bytes() {
                _ if index == column_index => *name = "log".into(),
                other if is_line_column(other) => name.clear(),
                other if is_time_column(other) => *name = "time".into(),
                _ => name.make_ascii_lowercase(),
            }
        }
        let has_header = |cell: &[u8]| is_record(cell) || parse_line_time(cell, now()).is_some();
        rows_are_records = column_names.iter().any(|name| is_level_key(name.as_bytes()))
            && !sample.iter().filter_map(|row| row.get(column_index)).any(has_header);
    }
    for row in create_reader().byte_records() {
        let row = row.map_err(|error| error.to_string())?;
        if row.as_slice().trim_ascii().is_empty() {
            continue;
        }
        let mut envelope = convert_row(&column_names, &row);
        if rows_are_records && let Some(message) = envelope.remove("log") {
            let mut record = envelope.clone();
            record.insert("msg".into(), message);
            envelope.insert("log".into(), record.into());
        }
        append_rows(
            Line::from_text(
                &serialize_object(envelope),
                row.position().map_or(0, |position| first_line_number + position.line() - 1),
            ),
            0,
            rows,
        );
    }
    Ok(())
}

fn decode_lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn convert_row(column_names: &[String], row: &csv::ByteRecord) -> Map<String, Value> {
    column_names.iter().cloned().zip(row.iter().map(|cell| decode_lossy(cell).into())).collect()
}

fn serialize_object(object: Map<String, Value>) -> Vec<u8> {
    Value::from(object).to_string().into_bytes()
}

fn is_record(cell: &[u8]) -> bool {
    Header::from_text(cell).level != Level::Unknown
}

/// Returns the index of the only column that contains records in `sample`, or else of the only
/// column whose name satisfies `is_line_column`.
fn find_line_column(column_names: &[String], sample: &[csv::ByteRecord]) -> Result<usize, String> {
    let find_unique_column = |predicate: &dyn Fn(usize) -> bool| match (0..column_names.len())
        .filter(|column_index| predicate(*column_index))
        .collect::<Vec<_>>()[..]
    {
        [column_index] => Some(column_index),
        _ => None,
    };
    find_unique_column(&|column_index| sample.iter().filter_map(|row| row.get(column_index)).any(is_record))
        .or_else(|| find_unique_column(&|column_index| is_line_column(column_names[column_index].as_bytes())))
        .ok_or_else(|| {
            format!(
"cannot determine which CSV column contains the log lines: {}; rename that column to `log`",
                column_names.join(", ")
            )
        })
}
