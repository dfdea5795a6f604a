//! Converts log lines into records.
//!
//! Parsing is staged by cost. The [`Assembler`] unwraps every line and parses its [`Header`]
//! (format, level and timestamp text), which yields a [`RawRecord`] that can be counted by level.
//! Only a record that a rule may match is parsed into a [`Record`], and the [`Clock`] computes its
//! time only for a rule that needs it.
//!
//! A *wrapper* is a container runtime's framing of a line, a *prefix* is text that a log viewer
//! prepends, and an *envelope* is a log shipper's JSON object that contains the line.

mod assembler;
mod audit;
mod body;
mod clock;
mod console;
mod declared;
mod detect;
mod envelope;
mod envelope_kinds;
mod envelope_object;
mod escape;
mod export;
mod formats;
mod groups;
mod header;
mod journal;
mod json;
mod lease_request;
mod level;
mod line;
mod multiline;
mod pairs;
mod parsed;
mod paths;
mod prefix;
mod quantity;
mod scan;
mod statement;
mod text;
mod timestamp;
mod trace;
mod wrapper;

pub use assembler::{Assembler, parse_line_time};
pub use audit::parse_event_time;
pub use clock::{Clock, RecordTime, TimestampDefaults};
pub use escape::{has_unusual_escape, is_commonly_escaped, unescape_into};
pub use export::Export;
pub use formats::DeclaredFormats;
pub use groups::{GroupFinder, Slots, build_regex};
pub use header::{Format, Header};
pub use lease_request::{LeaseRequest, LeaseVerb, may_write_lease};
pub use level::Level;
pub use line::{RawRecord, Writer};
pub use parsed::Record;
pub use paths::PathTrie;
pub use quantity::{Unit, parse_duration, parse_quantity, parse_unitless};
pub use scan::DelimiterBitmap;
pub use statement::{hash_constant_words, is_variable};
pub use text::{Field, Text};
pub use timestamp::parse_time;
