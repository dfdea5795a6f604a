//! Extracts log lines from *envelopes*, the JSON objects in which log shippers, stores and clouds
//! wrap them. A *batch* is an object that contains an array of envelopes.

use serde_json::{Map, Value, json};

use super::envelope_kinds::EnvelopeFormat;
use super::envelope_object::JsonObject;
use super::json;
use super::line::{Line, Writer};
use super::timestamp::ParsedTimestamp;
use super::{Format, Header, Level, audit};
use crate::text;

/// Envelopes nested deeper than this limit are treated as records.
pub(super) const MAX_ENVELOPE_DEPTH: usize = 5;

/// Calls `callback` with each line in `outer`, and returns false if `outer` is not an envelope. An
/// extracted line may itself be an envelope.
pub(super) fn extract_lines(outer: Line, callback: &mut dyn FnMut(Line)) -> bool {
    let object = JsonObject::new(outer.text);
    let mut emit_line =
        |text: &[u8], outer: Line| callback(Line { text, may_have_escapes: true, ..outer });
    if let Some(batch) = object.find_batch() {
        let writer = Writer { name: object.find_raw_value(&["logStream"]), ..Writer::default() };
        let outer = if writer.name.is_empty() { outer } else { Line { writer, ..outer } };
        let mut line_counter = LineCounter::new(outer.text, outer.line_number);
        for item in json::iter_elements(batch) {
            let outer = Line { line_number: line_counter.advance_to(item.raw), ..outer };
            match convert_batch_item(item.raw, !writer.name.is_empty()) {
                Some(envelopes) => {
                    for envelope in &envelopes {
                        emit_line(envelope.to_string().as_bytes(), outer);
                    }
                }
                None => emit_line(item.raw, outer),
            }
        }
    } else if let Some(event) =
        object.find_value(&["protoPayload"]).and_then(|_| audit::convert_google_entry(outer.text))
    {
        emit_line(&event, outer);
    } else if let Some(event) =
        object.find_value(&["AuditId"]).and_then(|_| audit::convert_azure_row(outer.text))
    {
        emit_line(&event, outer);
    } else if let Some((envelope, line)) = object.find_envelope() {
        let (name, is_pod) = build_writer_name(envelope, &object);
        let mut outer = outer;
        if !name.is_empty() && (is_pod || outer.writer.name.is_empty()) {
            outer.writer = Writer {
                name: &name,
                is_pod,
                process_id: object.find_raw_value(envelope.process_id_paths),
            };
        }
        outer.timestamp =
            object.find_value(envelope.time_paths).map_or(outer.timestamp, |time| time.raw);
        let line = line.to_bytes();
        // The journal encodes a message with colour codes or invalid UTF-8 as a byte array.
        let decode_byte_array =
            || line.starts_with(b"[").then(|| serde_json::from_slice(&line).ok())?;
        let rebuilt: Option<Vec<u8>> =
            restore_header(&object, &line, outer.timestamp).or_else(decode_byte_array);
        emit_line(rebuilt.as_deref().unwrap_or(&line), outer);
    } else {
        return false;
    }
    true
}

/// Returns the writer name, joined from the values in `object` at the pod and writer paths of
/// `envelope`, and whether the name includes both a pod and a container.
fn build_writer_name(envelope: &EnvelopeFormat, object: &JsonObject) -> (Vec<u8>, bool) {
    let pod = envelope.pod_paths.map(|paths| object.find_raw_value(paths));
    let is_pod = !pod[1].is_empty() && !pod[2].is_empty();
    let names =
        pod.into_iter().chain(envelope.writer_paths.map(|paths| object.find_raw_value(paths)));
    let names: Vec<_> = names.filter(|name| (1..=256).contains(&name.len())).collect();
    (names.join(if is_pod { &b'/' } else { &b' ' }), is_pod)
}

/// Converts a batch `item` from CloudWatch Logs Insights, a CloudWatch subscription or a Loki
/// stream into envelopes that `ENVELOPE_FORMATS` matches. Returns `None` for any other item.
fn convert_batch_item(item: &[u8], is_subscription: bool) -> Option<Vec<Value>> {
    let is_stream = || JsonObject::new(item).find_value(&["values"]).is_some();
    let item: Value = (is_subscription || item.starts_with(b"[") || is_stream())
        .then(|| serde_json::from_slice(item).ok())??;
    Some(match &item {
        Value::Array(columns) => {
            let to_member = |column: &Value| {
                Some((column["field"].as_str()?.to_owned(), column["value"].clone()))
            };
            vec![columns.iter().filter_map(to_member).collect::<Map<_, _>>().into()]
        }
        _ if is_subscription => {
            vec![json!({"timestamp": item["timestamp"], "@message": item["message"]})]
        }
        _ => {
            let to_envelope = |pair: &Value| json!({"timestamp": pair[0], "line": pair[1], "labels": item["stream"]});
            item["values"].as_array()?.iter().map(to_envelope).collect()
        }
    })
}

/// Restores the level, timestamp and caller that Google Cloud Logging moves to the envelope.
fn restore_header(object: &JsonObject, line: &[u8], timestamp: &[u8]) -> Option<Vec<u8>> {
    let level = Level::from_word(object.find_value(&["severity"])?.raw)?;
    let header = Header::from_text(line);
    if header.level == Level::Unknown
        && let Some(file) = object.find_value(&["sourceLocation.file"])
    {
        let message = object.find_value(&["jsonPayload.message", "textPayload"])?.to_bytes();
        let time = ParsedTimestamp::parse(timestamp)?.to_utc()?;
        let time = text::format_time(time, &jiff::tz::TimeZone::UTC, "%m%d %H:%M:%S%.6f");
        let letter = &b"IIWEF"[level as usize..][..1];
        let line_number = object.find_raw_value(&["sourceLocation.line"]);
        return Some(
            [letter, time.as_bytes(), b" 1 ", file.raw, b":", line_number, b"] ", &message]
                .concat(),
        );
    }
    if header.format != Format::Json {
        return None;
    }
    let members = line.trim_ascii_end().strip_suffix(b"}")?;
    Some([members, b",\"severity\":\"", level.name().as_bytes(), b"\"}"].concat())
}

/// Computes the line numbers of subslices of a text. The subslices must be passed to `advance_to`
/// in ascending offset order.
pub(super) struct LineCounter<'a> {
    rest: &'a [u8],
    line_number: u64,
}

impl<'a> LineCounter<'a> {
    pub(super) fn new(text: &'a [u8], line_number: u64) -> Self {
        Self { rest: text, line_number }
    }

    pub(super) fn advance_to(&mut self, subslice: &[u8]) -> u64 {
        let offset = subslice.as_ptr().addr().saturating_sub(self.rest.as_ptr().addr());
        let (skipped, rest) = self.rest.split_at(offset.min(self.rest.len()));
        self.rest = rest;
        self.line_number += memchr::memchr_iter(b'\n', skipped).count() as u64;
        self.line_number
    }
}
