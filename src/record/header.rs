//! A record's *header*: its format, level and unparsed timestamp. The `detect` module parses it.

use strum::VariantNames;

use super::Level;
use super::declared::DeclaredFormat;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Default, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Klog,
    Json,
    Logfmt,
    /// zap's console encoding, and other formats with a time, a level and a message in columns.
    Console,
    /// logrus's terminal output.
    #[strum(serialize = "logrus terminal")]
    Terminal,
    #[default]
    Plain,
    /// An event of the API server's audit log.
    Audit,
    /// A continuation of the previous record, such as a stack trace line.
    Trace,
    /// A format declared in a rule file. Must be the last variant.
    Declared,
}

impl Format {
    /// The names of the built-in formats, indexed by discriminant.
    pub const NAMES: [&str; Self::Declared as usize] = *Self::VARIANTS.first_chunk().unwrap();
}

#[derive(Clone, Copy, Debug)]
pub struct Header<'a> {
    pub format: Format,
    pub(super) declared: Option<&'a DeclaredFormat>,
    pub level: Level,
    /// The record's unparsed timestamp, or empty if absent.
    pub(super) timestamp: &'a [u8],
    /// The whole record.
    pub text: &'a [u8],
    /// The suffix of `text` that contains the message, caller, logger and fields.
    pub body: &'a [u8],
}

impl<'a> Header<'a> {
    pub(super) fn from_plain_text(text: &'a [u8]) -> Self {
        Self {
            format: Format::Plain,
            declared: None,
            level: Level::Unknown,
            timestamp: &[],
            text,
            body: text,
        }
    }

    /// The format's index in [`DeclaredFormats::names`](super::DeclaredFormats::names).
    #[inline(always)]
    pub fn format_index(&self) -> usize {
        self.declared.map_or(self.format as usize, |format| format.index)
    }

    pub fn format_name(&self) -> &'a str {
        self.declared.map_or_else(|| Format::NAMES[self.format as usize], |format| &format.name)
    }

    /// The parsed timestamp, if it includes a year and a time zone.
    pub fn utc_time(&self) -> Option<crate::time::Micros> {
        super::timestamp::ParsedTimestamp::parse(self.timestamp)?.to_utc()
    }

    pub(super) fn can_be_envelope(&self) -> bool {
        self.format == Format::Json && self.level == Level::Unknown
    }
}

#[inline]
pub(super) fn is_time_key(key: &[u8]) -> bool {
    matches!(key, b"time" | b"ts" | b"timestamp" | b"@timestamp" | b"asctime")
}

#[inline]
pub(super) fn is_level_key(key: &[u8]) -> bool {
    matches!(key, b"level" | b"severity" | b"lvl" | b"log.level" | b"levelname")
}
