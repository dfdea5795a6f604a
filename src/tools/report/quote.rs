//! Formats a record as evidence, with secrets masked and the text truncated.

use std::borrow::Cow;

use super::Evidence;
use crate::record::{Format, RawRecord, Record, hash_constant_words};
use crate::text::{elide_middle, escape_unprintable};
use crate::tools::Redaction;

const MAX_QUOTE_LENGTH: usize = 320;
/// The fields quoted from an audit event, in output order.
const AUDIT_QUOTE_FIELDS: [&str; 5] =
    ["user.username", "verb", "requestURI", "responseStatus.code", "responseStatus.message"];

#[derive(Clone)]
pub(super) struct EvidenceFormatter {
    pub(super) file: String,
    pub(super) redaction: Redaction,
    pub(super) json_depth: usize,
}

impl EvidenceFormatter {
    /// Returns the evidence for `raw_record`: its location, and its message followed by its error,
    /// or by its fields if it has no error. For an audit event, the text is `AUDIT_QUOTE_FIELDS`.
    pub(super) fn quote_record(&self, raw_record: &RawRecord) -> Evidence {
        let text = Record::with_parsed(&raw_record.header, self.json_depth, |record| {
            match raw_record.header.format {
                Format::Audit => {
                    let parts = AUDIT_QUOTE_FIELDS
                        .iter()
                        .filter_map(|path| Some(record.get_field(path.as_bytes())?.to_bytes()));
                    parts.collect::<Vec<_>>().join(&b' ')
                }
                _ => format_record(record, self.redaction),
            }
        });
        let text =
            elide_middle(&escape_unprintable(&self.redaction.redact_text(&text)), MAX_QUOTE_LENGTH);
        Evidence { file: self.file.clone(), line: raw_record.line_number, text }
    }

    /// Hashes the last six words of the record's error (the root cause), except names and numbers.
    pub(super) fn hash_error_cause(&self, raw_record: &RawRecord) -> u64 {
        Record::with_parsed(&raw_record.header, self.json_depth, |record| {
            let error = record.error().or(record.get_field(b"responseStatus.message"));
            let error = error.map_or(record.message.clone(), |error| error.to_bytes());
            hash_constant_words(error.rsplit(|&byte| byte == b' ').take(6), 0)
        })
    }
}

fn format_record(record: &Record, redaction: Redaction) -> Vec<u8> {
    if let Some(error) = record.error() {
        return [&record.message, &b": "[..], &error.to_bytes()].concat();
    }
    let mut text = record.message.to_vec();
    let mut name = Cow::default();
    for field in record.detail_fields() {
        // A value with spaces is quoted, so that both the user and `redact_text` can tell where the
        // value ends.
        let key = field.key.to_bytes();
        let value = field.value.to_bytes();
        // In `name=DB_PASSWORD value=...`, the name decides whether the value is secret.
        let masked =
            redaction.mask_field(if *key == *b"value" { &name } else { &key }, &value).into_owned();
        if *key == *b"name" {
            name = value;
        }
        let value = masked;
        let quote: &[u8] =
            if value.contains(&b' ') && !value.starts_with(b"{") { b"\"" } else { b"" };
        text.extend([b" ", &*key, b"=", quote, &value, quote].concat());
    }
    text
}
