//! Subjects: the parts of a record that a pattern can test and a variable can read.

/// A field's key or path.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldKey {
    pub name: String,
    /// The field's index in `Record::path_values`, assigned from `Rules::audit_paths`. `usize::MAX`
    /// if the rule does not read audit events.
    pub slot: usize,
}

impl From<&str> for FieldKey {
    fn from(name: &str) -> Self {
        Self { name: name.to_owned(), slot: usize::MAX }
    }
}

/// The part of a record that a pattern is matched against.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Message,
    /// The message, or its remainder after a header of unknown format.
    Statement,
    Caller,
    Logger,
    Level,
    Text,
    /// The message, and the fields that hold an error.
    Error,
    /// The name of the record's source.
    Source,
    Field(FieldKey),
    /// The first of these fields that matches.
    AnyField(Vec<FieldKey>),
}

impl std::fmt::Display for Subject {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Field(key) => write!(formatter, "the field `{}`", key.name),
            Self::AnyField(keys) => write!(
                formatter,
                "each of the fields `{}`",
                keys.iter().map(|key| &*key.name).collect::<Vec<_>>().join("|")
            ),
            subject => write!(formatter, "`{}`", format!("{subject:?}").to_lowercase()),
        }
    }
}
