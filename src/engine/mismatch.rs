//! The reason why a match clause does not match a record. Its text is shown by `ctrlog explain`.

use std::fmt;

use crate::rules::{AfterCondition, Conditions, Pattern, Subject};

/// The first condition of the clause that failed.
pub enum Mismatch<'r> {
    Level,
    Format,
    When,
    MissingField(&'r str),
    Pattern(&'r Subject, &'r Pattern),
    After(&'r AfterCondition),
    Any,
    Unless(&'r Conditions),
}

impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Level => write!(formatter, "`level` does not match"),
            Self::Format => write!(
                formatter,
                "`format` does not match, or the record is an audit event and `format` is not set"
            ),
            Self::When => write!(formatter, "`when` is false, or one of its values is missing"),
            Self::MissingField(key) => write!(formatter, "there is no field `{key}`"),
            Self::Pattern(subject, pattern) => {
                write!(formatter, "{subject} does not match '{}'", pattern.source)
            }
            Self::After(after) => {
                write!(
                    formatter,
                    "`after`: the rule `{}` has not matched earlier, or not within the `within` period",
                    after.rule_name
                )
            }
            Self::Any => write!(formatter, "no entry of `any` matches"),
            Self::Unless(conditions) => {
                write!(formatter, "`unless` matches ({})", conditions.location)
            }
        }
    }
}
