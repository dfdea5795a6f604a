//! Source locations in rule files, and errors that are rendered with a source snippet.

use std::fmt;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde_saphyr::Location;

use super::yaml::Located;
use crate::limits::Limit;

/// The text of a rule file.
#[derive(Debug)]
pub struct Document {
    pub name: String,
    pub text: std::borrow::Cow<'static, str>,
    pub is_builtin: bool,
}

#[derive(Clone, Debug)]
pub struct SourceLocation {
    document: Arc<Document>,
    location: Location,
}

impl SourceLocation {
    pub(super) fn new(document: &Arc<Document>, location: Location) -> Self {
        Self { document: Arc::clone(document), location }
    }

    /// Returns the location of `value` in the same file.
    pub(super) fn locate<T>(&self, value: &Located<T>) -> Self {
        Self::new(&self.document, value.location)
    }

    pub fn file(&self) -> &str {
        &self.document.name
    }

    pub fn is_builtin(&self) -> bool {
        self.document.is_builtin
    }

    pub(super) fn create_error(&self, message: impl Into<String>) -> RuleError {
        self.create_error_at_offset("", 0, message)
    }

    /// Creates an error that points to byte `offset` of `value`. If the first line of this
    /// location's span does not contain `value` verbatim, the error points to the span instead.
    pub(super) fn create_error_at_offset(
        &self,
        value: &str,
        offset: usize,
        message: impl Into<String>,
    ) -> RuleError {
        let message = message.into();
        let text = &*self.document.text;
        let span = self.location.span();
        let to_byte_offset = |character_count: u64| {
            text.char_indices()
                .nth(character_count as usize)
                .map_or(text.len(), |(byte_offset, _)| byte_offset)
        };
        let mut start = to_byte_offset(span.offset());
        let mut end = to_byte_offset(span.offset() + span.len());
        if let Some(line_length) = text[start..end].find('\n') {
            end = start + line_length;
        }
        if !value.is_empty()
            && let Some(value_offset) = text[start..end].find(value)
        {
            start += value_offset + offset;
            end = start;
        }
        let snippet = Snippet::source(text)
            .path(self.file())
            .annotation(AnnotationKind::Primary.span(start..end));
        let report = [Level::ERROR.no_name().primary_title(&message).element(snippet)];
        RuleError { text: Renderer::plain().render(&report), limit: None }
    }
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.file(), self.location.line(), self.location.column())
    }
}

/// An error in loading or compiling rules.
#[derive(Debug)]
pub struct RuleError {
    text: String,
    /// The limit that was exceeded, if any.
    pub limit: Option<Limit>,
}

impl RuleError {
    pub fn new(text: String) -> Self {
        Self { text, limit: None }
    }

    pub(super) fn with_limit(self, limit: Limit) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

impl fmt::Display for RuleError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl std::error::Error for RuleError {}

/// Returns "; did you mean `x`?" if a known name is similar to `name`, or else an empty string.
pub(super) fn suggest_name<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let scored = known.map(|known| (strsim::normalized_damerau_levenshtein(&name, known), known));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, closest)) if score > 0.6 => format!("; did you mean `{closest}`?"),
        _ => String::new(),
    }
}

/// Creates an error stating that `name` is not `expected_kind`. The message suggests the most
/// similar entry of `known_names`, or ends with `fallback_hint` if no entry is similar.
pub(super) fn create_unknown_name_error<'a>(
    location: &SourceLocation,
    name: &Located<String>,
    expected_kind: &str,
    known_names: impl Iterator<Item = &'a str>,
    fallback_hint: &str,
) -> RuleError {
    let mut hint = suggest_name(name, known_names);
    if hint.is_empty() {
        hint = format!("; {fallback_hint}");
    }
    location.locate(name).create_error(format!("`{}` is not {expected_kind}{hint}", name.value))
}
