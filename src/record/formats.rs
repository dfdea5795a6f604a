//! The set of declared formats, which is matched against lines without a built-in level.

use std::sync::OnceLock;

use jiff::fmt::strtime::BrokenDownTime;
use regex_automata::Input;
use regex_automata::meta::Regex;
use regex_syntax::hir::literal::{Extractor, Literal};
use regex_syntax::hir::{Hir, Look};

use super::declared::DeclaredFormat;
use super::groups::build_combined_regex;
use super::{Format, Header, Level};
use crate::text::escape_unprintable;

/// The declared formats, in matching order.
#[derive(Debug, Default)]
pub struct DeclaredFormats {
    formats: Vec<DeclaredFormat>,
    /// Indexed by byte value: whether a line that matches a format can start with that byte. Empty
    /// if there are no formats.
    first_byte_table: Vec<bool>,
    combined_regex: OnceLock<Option<Regex>>,
}

impl DeclaredFormats {
    pub fn add_format(
        &mut self,
        name: String,
        pattern: Hir,
        time_format: Option<String>,
        is_multiline: bool,
    ) {
        let index = self.names().count();
        let finder = OnceLock::new();
        let is_anchored = pattern.properties().look_set_prefix().contains(Look::Start);
        let prefix_literals =
            Extractor::new().limit_literal_len(1).limit_class(128).extract(&pattern);
        self.first_byte_table.resize(256, false);
        for (byte, is_first_byte) in (0..=u8::MAX).zip(&mut self.first_byte_table) {
            let starts_with_byte =
                |literal: &Literal| literal.as_bytes().first().is_none_or(|first| *first == byte);
            *is_first_byte |= !is_anchored
                || prefix_literals
                    .literals()
                    .is_none_or(|prefix_literals| prefix_literals.iter().any(starts_with_byte));
        }
        self.formats.push(DeclaredFormat {
            name,
            index,
            pattern,
            time_format,
            is_multiline,
            finder,
        });
    }

    /// Yields the built-in and then the declared names, in the order of [`Header::format_index`].
    pub fn names(&self) -> impl Iterator<Item = &str> {
        Format::NAMES.into_iter().chain(self.formats.iter().map(|format| format.name.as_str()))
    }

    pub(super) fn detect_header<'a>(&'a self, text: &'a [u8]) -> Option<Header<'a>> {
        self.first_byte_table
            .get(usize::from(*text.first()?))
            .filter(|is_first_byte| **is_first_byte)?;
        let patterns = self.formats.iter().map(|format| &format.pattern);
        let combined_regex =
            self.combined_regex.get_or_init(|| build_combined_regex(patterns)).as_ref()?;
        let format = &self.formats[combined_regex.search_half(&Input::new(text))?.pattern()];
        let mut header = Header {
            format: Format::Declared,
            declared: Some(format),
            ..Header::from_plain_text(text)
        };
        format.visit_groups(text, |name, value| match name {
            "time" => header.timestamp = value,
            "level" => header.level = Level::from_abbreviation(value).unwrap_or_default(),
            _ => {}
        });
        Some(header)
    }

    /// Returns an error if the timestamp of `line` does not match its format's `time` setting.
    pub fn check_time(&self, line: &[u8]) -> Result<(), String> {
        let header = self.detect_header(line).filter(|header| !header.timestamp.is_empty());
        let Some(Header {
            declared: Some(DeclaredFormat { name, time_format: Some(time_format), .. }),
            timestamp,
            ..
        }) = header
        else {
            return Ok(());
        };
        BrokenDownTime::parse(time_format, timestamp).map(drop).map_err(|error| {
            format!(
                "the format `{name}` cannot read the time `{}`\n    {error}",
                escape_unprintable(timestamp)
            )
        })
    }
}
