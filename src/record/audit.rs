//! Recognises API server audit events, and converts the Google Cloud and Azure forms to the native
//! form.

use std::ops::Range;

use memchr::memrchr_iter;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::json::Members;
use super::scan::find_delimiter;
use super::{Format, Header, Level};
use crate::time::Micros;

/// The prefix of every line in the API server's audit log.
pub(super) const EVENT_PREFIX: &[u8] = b"{\"kind\":\"Event\",\"apiVersion\":\"audit.k8s.io/";

/// Builds the header of the audit event `text`, with `stageTimestamp` as its timestamp. With
/// `requestReceivedTimestamp`, a stall would be reported one request late.
#[inline]
pub(super) fn parse_header(text: &[u8]) -> Header<'_> {
    Header {
        timestamp: find_timestamp(text).unwrap_or_default(),
        ..Header::from_audit_event(text, 0..0)
    }
}

impl<'a> Header<'a> {
    /// The byte range of the timestamp in `text`.
    #[inline]
    pub fn timestamp_range(&self) -> Range<usize> {
        let start = self.timestamp.first().and_then(|first| self.text.element_offset(first));
        start.map_or(0..0, |start| start..start + self.timestamp.len())
    }

    /// Hashes `auditID`, `stage` and the timestamp, which identify the audit event in any export
    /// format. Returns `None` if any of the three is missing.
    pub fn event_id(&self) -> Option<u64> {
        let mut id_members = Members::new(self.text, usize::MAX)
            .filter(|member| matches!(member.key.raw, b"auditID" | b"stage"));
        let time = self.utc_time()? as u64;
        let mut hash_next_member = || Some(xxh3_64_with_seed(id_members.next()?.value.raw, time));
        Some(hash_next_member()? ^ hash_next_member()?)
    }

    /// Builds the header of `text`, which is known to be an audit event. `timestamp_range` is the
    /// byte range of the timestamp in `text`.
    #[inline]
    pub fn from_audit_event(text: &'a [u8], timestamp_range: Range<usize>) -> Self {
        let timestamp = text.get(timestamp_range).unwrap_or_default();
        Header {
            format: Format::Audit,
            level: Level::Info,
            timestamp,
            ..Header::from_plain_text(text)
        }
    }
}

/// Parses the time of an audit event from `suffix`, the last bytes of its line.
pub fn parse_event_time(suffix: &[u8]) -> Option<Micros> {
    parse_header(suffix).utc_time()
}

/// Finds the `stageTimestamp` value. Searches backwards, because only annotations follow it.
#[inline]
pub(super) fn find_timestamp(text: &[u8]) -> Option<&[u8]> {
    let strip_key = |offset: usize| {
        let value = text[offset..].strip_prefix(b"Timestamp\":")?;
        text[..offset].ends_with(b"\"stage").then_some(value)
    };
    let value = memrchr_iter(b'T', text).find_map(strip_key)?;
    let value = value.trim_ascii_start().strip_prefix(b"\"")?;
    Some(&value[..find_delimiter(value, *b"\"")])
}

/// The HTTP status code and Kubernetes status reason, indexed by gRPC status code.
const GRPC_CODES: [(u16, &str); 17] = [
    (200, ""),
    (499, ""),
    (500, ""),
    (400, "BadRequest"),
    (504, "Timeout"),
    (404, "NotFound"),
    (409, "AlreadyExists"),
    (403, "Forbidden"),
    (429, ""),
    (400, ""),
    (409, "Conflict"),
    (400, ""),
    (501, ""),
    (500, ""),
    (503, ""),
    (500, ""),
    (401, "Unauthorized"),
];

/// Converts a Google Cloud Audit Logs `entry` to an audit event. The result has no
/// `requestReceivedTimestamp`.
pub(super) fn convert_google_entry(entry: &[u8]) -> Option<Vec<u8>> {
    let entry: Value = serde_json::from_slice(entry).ok()?;
    let payload =
        Some(&entry["protoPayload"]).filter(|payload| payload["serviceName"] == "k8s.io")?;
    let path: Vec<_> = payload["resourceName"].as_str().unwrap_or_default().split('/').collect();
    let (namespace, object) = match path.get(2..).unwrap_or_default() {
        ["namespaces", namespace, object @ ..]
            if !matches!(object, [] | ["status" | "finalize"]) =>
        {
            (Some(namespace), object)
        }
        object => (None, object),
    };
    let status = payload["status"]["code"].as_u64().unwrap_or(0);
    let (code, mut reason) = *GRPC_CODES.get(status as usize)?;
    if payload["status"]["message"].as_str().is_some_and(|text| text.ends_with("already exists")) {
        reason = "AlreadyExists";
    }
    let is_in_progress = entry["operation"]["first"] == true && entry["operation"]["last"] != true;
    serialize_event(json!({
        "auditID": entry["operation"]["id"],
        "stage": if is_in_progress { "ResponseStarted" } else { "ResponseComplete" },
        "verb": payload["methodName"].as_str()?.rsplit('.').next(),
        "user": {"username": payload["authenticationInfo"]["principalEmail"]},
        "userAgent": payload["requestMetadata"]["callerSuppliedUserAgent"],
        "objectRef": {
            "apiGroup": path.first().filter(|group| **group != "core" && !object.is_empty()),
            "namespace": namespace,
            "resource": object.first(),
            "name": object.get(1),
            "subresource": object.get(2),
        },
        "responseStatus": {"code": code, "reason": reason},
        "requestObject": payload["request"],
        "stageTimestamp": entry["timestamp"],
        "annotations": entry["labels"],
    }))
}

/// Converts a `row` of Azure's `AKSAudit` or `AKSAuditAdmin` table to an audit event.
pub(super) fn convert_azure_row(row: &[u8]) -> Option<Vec<u8>> {
    let row: Value = serde_json::from_slice(row).ok()?;
    let get_column = |name: &str| {
        // The Azure portal appends the time zone to the names of time columns.
        let value = row.get(name).unwrap_or(&row[format!("{name} [UTC]")]);
        let unquoted = value.as_str().and_then(|text| serde_json::from_str(text).ok());
        unquoted.unwrap_or_else(|| value.clone())
    };
    serialize_event(json!({
        "auditID": get_column("AuditId"),
        "stage": get_column("Stage"),
        "requestURI": get_column("RequestUri"),
        "verb": get_column("Verb"),
        "user": get_column("User"),
        "userAgent": get_column("UserAgent"),
        "objectRef": get_column("ObjectRef"),
        "responseStatus": get_column("ResponseStatus"),
        "requestObject": get_column("RequestObject"),
        "requestReceivedTimestamp": get_column("RequestReceivedTime"),
        "stageTimestamp": get_column("StageReceivedTime"),
        "annotations": get_column("Annotations"),
    }))
}

/// Serializes the non-empty `members` after `EVENT_PREFIX`.
fn serialize_event(mut members: Value) -> Option<Vec<u8>> {
    let has_value = |_: &String, value: &mut Value| !value.is_null() && *value != "";
    members.as_object_mut()?.retain(has_value);
    if let Some(Value::Object(object)) = members.get_mut("objectRef") {
        object.retain(has_value);
    }
    Some([EVENT_PREFIX, b"v1\",", serde_json::to_vec(&members).ok()?.get(1..)?].concat())
}
