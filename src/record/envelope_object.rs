//! Classifies a JSON object as an envelope, a batch of envelopes or an application record.

use super::envelope_kinds::{BATCH_FORMATS, ENVELOPE_FORMATS, EnvelopeFormat};
use super::json::{self, Members};
use super::{Field, Text};

/// Whether `key`, if it precedes the level field, indicates that a JSON object may be an envelope.
#[inline(always)]
pub(super) fn is_envelope_key(key: &[u8]) -> bool {
    matches!(key, b"insertId" | b"textPayload" | b"jsonPayload" | b"protoPayload")
}

pub(super) struct JsonObject<'a> {
    members: Vec<Field<'a>>,
    /// A Bloom filter of [`hash_key_prefix`] bits, which rejects most absent paths.
    key_filter: u128,
}

/// Maps the first two bytes of a key or path to one bit.
#[inline(always)]
fn hash_key_prefix(key: &[u8]) -> u128 {
    key.first_chunk().map_or(0, |[first, second]| 1 << ((first.wrapping_mul(27) ^ second) % 128))
}

impl<'a> JsonObject<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        let mut members = Vec::with_capacity(16);
        members.extend(Members::new(text, usize::MAX));
        let key_filter =
            members.iter().fold(0, |bits, member| bits | hash_key_prefix(member.key.raw));
        Self { members, key_filter }
    }

    #[inline(always)]
    pub(super) fn find_value(&self, paths: &[&str]) -> Option<Text<'a>> {
        let paths = paths.iter().map(|path| path.as_bytes());
        paths
            .filter(|path| self.key_filter & hash_key_prefix(path) != 0)
            .find_map(|path| self.get_path(path))
    }

    fn get_path(&self, path: &[u8]) -> Option<Text<'a>> {
        json::find_path(self.members.iter().copied(), path)
            .filter(|value| !matches!(value.raw, b"" | b"null"))
    }

    pub(super) fn find_raw_value(&self, paths: &[&str]) -> &'a [u8] {
        self.find_value(paths).unwrap_or_default().raw
    }

    pub(super) fn find_batch(&self) -> Option<&'a [u8]> {
        BATCH_FORMATS.iter().find_map(|(array_path, marker_path)| {
            let array = self.find_value(&[array_path])?;
            self.find_value(&[marker_path]).is_some().then_some(array.raw)
        })
    }

    pub(super) fn find_envelope(&self) -> Option<(&'static EnvelopeFormat, Text<'a>)> {
        let (envelope, line) = ENVELOPE_FORMATS.iter().find_map(|envelope| {
            let line = self.find_value(envelope.line_paths)?;
            (envelope.marker_paths.is_empty() || self.find_value(envelope.marker_paths).is_some())
                .then_some((envelope, line))
        })?;
        // An application record may have a `log` or `line` field in addition to its message.
        let is_record = !envelope.line_paths.iter().any(|path| path.ends_with("message"))
            && self.find_value(&["msg", "message"]).is_some();
        (!is_record).then_some((envelope, line))
    }
}

/// Whether the possibly truncated JSON object `text` contains an array of envelopes.
pub(super) fn is_batch(text: &[u8]) -> bool {
    JsonObject::new(text).find_batch().is_some()
}

/// Whether the JSON object `text` contains a log line or a cloud audit event.
pub(super) fn is_envelope(text: &[u8]) -> bool {
    let object = JsonObject::new(text);
    object.find_envelope().is_some() || object.find_value(&["protoPayload", "AuditId"]).is_some()
}
