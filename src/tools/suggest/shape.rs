//! Infers which words, durations and fields are constant or variable across the records of one log
//! statement.

use crate::record::{Header, Level, Record, Unit, is_variable, parse_duration, parse_quantity};

/// The maximum length of an example line. Longer records are skipped, because they are unreadable
/// as examples.
pub(super) const MAX_EXAMPLE_BYTES: usize = 4096;
/// The maximum number of records that are sampled for each statement.
const MAX_SAMPLE_RECORD_COUNT: u32 = 2000;
const MAX_LABEL_VALUE_COUNT: usize = 40;
/// Field keys with low cardinality, which may become labels. Other keys are excluded, because a log
/// sample cannot prove that their values do not identify individual objects.
const LABEL_KEYS: [&str; 16] = [
    "controller",
    "kind",
    "resource",
    "verb",
    "method",
    "operation",
    "action",
    "reason",
    "outcome",
    "result",
    "status",
    "code",
    "phase",
    "state",
    "type",
    "component",
];
/// Each key suffix that marks a numeric value as a duration, with the unit's name and its `Unit`.
const UNIT_SUFFIXES: [(&str, &str, Unit); 6] = [
    ("millis", "ms", Unit::Ms),
    ("milliseconds", "ms", Unit::Ms),
    ("_ms", "ms", Unit::Ms),
    ("micros", "us", Unit::Us),
    ("nanos", "ns", Unit::Ns),
    ("seconds", "s", Unit::S),
];

pub(super) struct StatementShape {
    /// The text of the statement's first record, which becomes the rule's example.
    pub(super) line: String,
    pub(super) level: Level,
    pub(super) has_error: bool,
    /// The words of the first record's message.
    pub(super) words: Vec<Word>,
    /// Whether the word count differs between records. If true, only a prefix of `words` is
    /// reliable.
    pub(super) has_variable_length: bool,
    pub(super) durations: Vec<Duration>,
    pub(super) label_candidates: Vec<LabelCandidate>,
    sample_count: u32,
}

pub(super) struct Word {
    pub(super) text: String,
    pub(super) is_constant: bool,
}

pub(super) struct Duration {
    pub(super) location: DurationLocation,
    /// The value in the first record.
    pub(super) seconds: f64,
    /// Whether the duration differs between records. A constant duration is assumed to be a
    /// configured value, not a measurement.
    is_variable: bool,
}

pub(super) enum DurationLocation {
    Word(usize),
    /// The field's key, and the unit name and `Unit` that apply to numbers without a suffix.
    Field(String, &'static str, Unit),
}

pub(super) struct LabelCandidate {
    pub(super) key: String,
    /// The distinct values. Index 0 is the value in the first record.
    pub(super) values: Vec<String>,
}

fn to_lossy_string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn split_message_words<'r>(record: &'r Record) -> impl Iterator<Item = &'r [u8]> {
    record.message.split(|&byte| byte == b' ')
}

/// Returns the byte range of the duration in a word such as `(4.1ms),` or `took=4.1ms`.
pub(super) fn find_duration_range(word: &[u8]) -> Option<std::ops::Range<usize>> {
    let start = word
        .iter()
        .rposition(|byte| b"=(:\"[".contains(byte))
        .filter(|&index| word.get(index + 1).is_some_and(u8::is_ascii_digit))
        .map_or_else(|| word.iter().position(u8::is_ascii_alphanumeric), |index| Some(index + 1))?;
    let end = word.iter().rposition(u8::is_ascii_alphanumeric)? + 1;
    parse_duration(word.get(start..end)?).map(|_| start..end)
}

impl DurationLocation {
    fn extract_seconds(&self, record: &Record) -> Option<f64> {
        match self {
            Self::Word(index) => split_message_words(record)
                .nth(*index)
                .and_then(|word| parse_duration(&word[find_duration_range(word)?])),
            Self::Field(key, _, unit) => {
                parse_quantity(&record.get_field(key.as_bytes())?.to_bytes(), *unit)
            }
        }
    }
}

impl StatementShape {
    pub(super) fn new(header: &Header, record: &Record) -> Self {
        let keys = || {
            record
                .fields
                .iter()
                .map(|field| (to_lossy_string(&field.key.to_bytes()), field.value.to_bytes()))
        };
        let field_locations = keys().filter_map(|(key, value)| {
            let unit = UNIT_SUFFIXES.iter().find(|(suffix, ..)| {
                key.to_lowercase().ends_with(suffix) || key.ends_with("Ms") && *suffix == "millis"
            });
            let (_, name, unit) =
                unit.copied().or_else(|| parse_duration(&value).map(|_| ("", "s", Unit::S)))?;
            Some(DurationLocation::Field(key, name, unit))
        });
        let locations = field_locations
            .chain((0..split_message_words(record).count().min(40)).map(DurationLocation::Word));
        Self {
            line: to_lossy_string(header.text),
            level: record.level,
            has_error: record.level.is_warning_or_higher() || record.error().is_some(),
            words: split_message_words(record)
                .map(|word| Word {
                    text: to_lossy_string(word),
                    is_constant: !is_variable(word) && word.is_ascii(),
                })
                .collect(),
            has_variable_length: false,
            durations: locations
                .filter_map(|location| {
                    Some(Duration {
                        seconds: location.extract_seconds(record)?,
                        location,
                        is_variable: false,
                    })
                })
                .collect(),
            label_candidates: keys()
                .filter(|(key, _)| LABEL_KEYS.contains(&key.as_str()))
                .map(|(key, _)| LabelCandidate { key, values: Vec::new() })
                .collect(),
            sample_count: 0,
        }
    }

    pub(super) fn sample_record(&mut self, record: &Record) {
        if self.sample_count == MAX_SAMPLE_RECORD_COUNT {
            return;
        }
        self.sample_count += 1;
        self.has_variable_length |= split_message_words(record).count() != self.words.len();
        let mut record_words = split_message_words(record);
        for word in &mut self.words {
            word.is_constant &= record_words.next() == Some(word.text.as_bytes());
        }
        for duration in &mut self.durations {
            duration.is_variable |= duration
                .location
                .extract_seconds(record)
                .is_some_and(|seconds| seconds != duration.seconds);
        }
        self.label_candidates.retain_mut(|candidate| {
            let value = record
                .get_field(candidate.key.as_bytes())
                .map(|value| to_lossy_string(&value.to_bytes()))
                .unwrap_or_default();
            let is_name = value.len() <= 40
                && value.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_.".contains(&byte));
            let is_code = value.len() <= 3 && value.bytes().all(|byte| byte.is_ascii_digit());
            if !candidate.values.contains(&value) {
                candidate.values.push(value);
            }
            (is_name || is_code) && candidate.values.len() <= MAX_LABEL_VALUE_COUNT
        });
    }

    /// Returns the longest measured duration, which is probably the total. A duration counts as
    /// measured if it varies between records, or if only one record was sampled.
    pub(super) fn duration(&self) -> Option<&Duration> {
        let measured =
            self.durations.iter().filter(|duration| duration.is_variable || self.sample_count == 1);
        measured.reduce(|longest, next| if next.seconds > longest.seconds { next } else { longest })
    }

    /// Returns the ranking score: the record count `count`, multiplied by 100 if the statement has
    /// a measured duration, or else by 30 if `has_error` is true.
    pub(super) fn compute_score(&self, count: u64) -> u64 {
        count
            * if self.duration().is_some() {
                100
            } else if self.has_error {
                30
            } else {
                1
            }
    }
}
