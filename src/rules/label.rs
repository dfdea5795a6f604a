//! Label value templates, and the normalization steps applied to their output.

use std::sync::Arc;

use super::error::{RuleError, SourceLocation};
use super::file::LabelSpec;
use super::pattern::Pattern;
use super::template::Template;
use crate::limits::Limits;
use crate::text::is_equal_bytes;

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    /// Templates, of which the first non-empty result is used.
    pub templates: Vec<Template>,
    /// The normalizers in order of application: first the rule's, then the metric's.
    pub normalizers: Vec<Arc<LabelNormalizer>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelNormalizer {
    lowercase: bool,
    prefixes: Vec<String>,
    suffixes: Vec<String>,
    replacements: Vec<Replacement>,
    map: foldhash::HashMap<Vec<u8>, String>,
    invalid_name_fallback: Option<String>,
    default: String,
}

#[derive(Clone, Debug)]
struct Replacement(Arc<Pattern>, String);

impl PartialEq for Replacement {
    fn eq(&self, other: &Self) -> bool {
        (&self.0.source, &self.1) == (&other.0.source, &other.1)
    }
}

impl Replacement {
    fn apply(&self, buffer: &mut Vec<u8>, start: usize) {
        let Some(regex) = self.0.regex().filter(|regex| regex.is_match(&buffer[start..])) else {
            return;
        };
        let text = buffer.split_off(start);
        let mut copied_bytes = 0;
        // Without `MAX_REPLACEMENT_COUNT`, each entry of `replace` could multiply the value's
        // length.
        for groups in regex.captures_iter(&text).take(MAX_REPLACEMENT_COUNT) {
            let Some(whole_match) = groups.get_match() else { continue };
            buffer.extend_from_slice(&text[copied_bytes..whole_match.start()]);
            copied_bytes = whole_match.end();
            groups.interpolate_bytes_into(&text, self.1.as_bytes(), buffer);
        }
        buffer.extend_from_slice(&text[copied_bytes..]);
    }
}

const MAX_REPLACEMENT_COUNT: usize = 256;

impl LabelNormalizer {
    /// Returns `None` if `spec` has no normalization step.
    pub(super) fn new(
        spec: &LabelSpec,
        file_location: &SourceLocation,
        limits: &Limits,
    ) -> Result<Option<Arc<Self>>, RuleError> {
        let replacements = spec.replace.iter().map(|replace| {
            let pattern = Pattern::new(
                &replace.pattern,
                &file_location.locate(&replace.pattern),
                limits,
                &mut 0,
            )?;
            Ok(Replacement(pattern.into(), replace.replacement.clone()))
        });
        let normalizer = Self {
            replacements: replacements.collect::<Result<_, _>>()?,
            lowercase: spec.lowercase,
            prefixes: spec.trim_prefix.to_vec(),
            suffixes: spec.trim_suffix.to_vec(),
            invalid_name_fallback: spec.invalid_name_fallback.clone(),
            map: spec
                .map
                .iter()
                .map(|(from, to)| (from.clone().into_bytes(), to.clone()))
                .collect(),
            default: spec.default.clone(),
        };
        Ok((normalizer != Self::default()).then(|| normalizer.into()))
    }

    /// Normalizes the value in `buffer[start..]` in place.
    pub fn apply(&self, buffer: &mut Vec<u8>, start: usize) {
        if self.lowercase {
            buffer[start..].make_ascii_lowercase();
        }
        if let Some(prefix) = self.prefixes.iter().find(|prefix| {
            buffer[start..]
                .get(..prefix.len())
                .is_some_and(|actual| is_equal_bytes(actual, prefix.as_bytes()))
        }) {
            buffer.drain(start..start + prefix.len());
        }
        if let Some(suffix) = self.suffixes.iter().find(|suffix| {
            is_equal_bytes(
                &buffer[buffer.len().saturating_sub(suffix.len()).max(start)..],
                suffix.as_bytes(),
            )
        }) {
            buffer.truncate(buffer.len() - suffix.len());
        }
        for replacement in &self.replacements {
            replacement.apply(buffer, start);
        }
        if let Some(mapped) = self.map.get(&buffer[start..]) {
            buffer.truncate(start);
            buffer.extend_from_slice(mapped.as_bytes());
        }
        if let Some(other) = &self.invalid_name_fallback
            && !is_valid_name(&buffer[start..])
        {
            buffer.truncate(start);
            buffer.extend_from_slice(other.as_bytes());
        }
        if buffer.len() == start {
            buffer.extend_from_slice(self.default.as_bytes());
        }
    }
}

fn is_valid_name(value: &[u8]) -> bool {
    value.len() <= 128
        && value.iter().fold(true, |is_valid, byte| {
            is_valid & matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'-'..=b':' | b' ' | b'_' | b'*')
        })
}
