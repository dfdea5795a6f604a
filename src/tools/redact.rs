//! Masks secrets in log text that a report or a draft rule quotes.
//!
//! The text is first decoded (`decode`), so that no later step depends on its escaping. A secret is
//! the value (`values`) of a sensitive key (`keys`), or has a well-known format (`formats`). Each
//! step takes time linear in the text's length.

mod decode;
mod formats;
mod keys;
mod pairs;
mod values;

use std::borrow::Cow;
use std::ops::Range;

use decode::DecodedText;

const MASK: &[u8] = b"REDACTED";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Redaction {
    MaskSecrets,
    None,
}

/// A byte range to replace with `MASK`.
struct Secret {
    range: Range<usize>,
    /// The byte range of the quote character to put around the mask. Empty unless the secret is a
    /// JSON number.
    quote: Range<usize>,
}

impl From<Range<usize>> for Secret {
    fn from(range: Range<usize>) -> Self {
        Self { range, quote: 0..0 }
    }
}

impl Redaction {
    /// Replaces each secret in `text` with `MASK`, unless `self` is `Redaction::None`. Call this
    /// method before truncating `text`, because truncation can remove a secret's key or delimiter.
    pub fn redact_text(self, text: &[u8]) -> Cow<'_, [u8]> {
        if self == Self::None {
            return text.into();
        }
        let decoded = DecodedText::new(text);
        let mut secrets = pairs::find_secrets(&decoded);
        secrets.extend(formats::find_secrets(&decoded.bytes).map(Secret::from));
        for secret in &mut secrets {
            secret.range = decoded.to_source_range(&secret.range);
            secret.quote = decoded.to_source_range(&secret.quote);
        }
        // Decoding can put a delimiter inside a secret, as with `%20` in a URL's password, so the
        // undecoded `text` is also searched.
        if decoded.bytes.len() < text.len() {
            secrets.extend(formats::find_secrets(text).map(Secret::from));
        }
        secrets.retain(|secret| !secret.range.is_empty());
        if secrets.is_empty() { text.into() } else { replace_secrets(text, secrets).into() }
    }

    pub(super) fn mask_string(self, text: &str) -> String {
        String::from_utf8_lossy(&self.redact_text(text.as_bytes())).into_owned()
    }

    /// Masks the secrets in `value`, the value of a parsed field or a label. If `key` is sensitive,
    /// the whole value is masked, except for a placeholder or a reference to a Secret.
    pub(super) fn mask_field<'v>(self, key: &[u8], value: &'v [u8]) -> Cow<'v, [u8]> {
        // An object under the key `secret` can be a reference to a Secret.
        let is_object = value.starts_with(b"{\"") && value.ends_with(b"}");
        let is_secret = self == Self::MaskSecrets
            && keys::classify_key(key).is_some_and(|kind| {
                !(kind.is_public_value(value) || kind == keys::KeyKind::SecretObject && is_object)
            });
        if is_secret { MASK.into() } else { self.redact_text(value) }
    }
}

/// Returns `text` with each range in `secrets` replaced by `MASK`. Overlapping ranges are replaced
/// by a single mask.
fn replace_secrets(text: &[u8], mut secrets: Vec<Secret>) -> Vec<u8> {
    // `secrets` consists of a few sorted runs, which a stable sort merges in linear time.
    secrets.sort_by_key(|secret| secret.range.start);
    let mut masked = Vec::with_capacity(text.len());
    let mut copied_until = 0;
    for Secret { range, quote } in secrets {
        if range.start >= copied_until {
            let quote = &text[quote];
            masked.extend([&text[copied_until..range.start], quote, MASK, quote].concat());
        }
        copied_until = copied_until.max(range.end);
    }
    masked.extend_from_slice(&text[copied_until..]);
    masked
}
