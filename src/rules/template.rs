//! Templates: text in which `$name` is replaced by a capture or a part of the record.

use indexmap::IndexMap;

use super::subject::Subject;

/// A rule's variable. Its value is a capture, or `fallback` if nothing was captured.
#[derive(Debug)]
pub struct Variable {
    pub name: String,
    pub fallback: Subject,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TemplatePart {
    Literal(String),
    Variable(usize),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Template(pub Vec<TemplatePart>);

/// The variables of the rule being compiled.
#[derive(Default)]
pub(super) struct Variables(IndexMap<String, Subject>);

impl From<Vec<Variable>> for Variables {
    fn from(list: Vec<Variable>) -> Self {
        Self(list.into_iter().map(|variable| (variable.name, variable.fallback)).collect())
    }
}

impl Variables {
    pub(super) fn intern_variable(&mut self, name: &str) -> usize {
        self.0.get_index_of(name).unwrap_or_else(|| {
            let fallback = match name {
                "message" => Subject::Message,
                "caller" => Subject::Caller,
                "logger" => Subject::Logger,
                "level" => Subject::Level,
                field => Subject::Field(field.into()),
            };
            self.0.insert_full(name.to_owned(), fallback).0
        })
    }

    pub(super) fn into_list(self) -> Vec<Variable> {
        self.0.into_iter().map(|(name, fallback)| Variable { name, fallback }).collect()
    }

    pub(super) fn create_variable_template(&mut self, name: &str) -> Template {
        Template(vec![TemplatePart::Variable(self.intern_variable(name))])
    }

    /// Parses `text`, which may contain `$name`, `${any name}` and `$$`.
    pub(super) fn parse_template(&mut self, text: &str) -> Result<Template, String> {
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((literal, remainder)) = rest.split_once('$') {
            if !literal.is_empty() {
                parts.push(TemplatePart::Literal(literal.to_owned()));
            }
            if let Some(remainder) = remainder.strip_prefix('$') {
                parts.push(TemplatePart::Literal("$".to_owned()));
                rest = remainder;
                continue;
            }
            let (name, remainder) = match remainder.strip_prefix('{') {
                Some(braced) => braced.split_once('}').unwrap_or_default(),
                None => remainder.split_at(
                    remainder
                        .find(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c))
                        .unwrap_or(remainder.len()),
                ),
            };
            if name.is_empty() {
                return Err(format!(
                    "a `$` in `{text}` is not followed by a variable name; write `$name`, `${{name}}`, or `$$` for a literal dollar sign"
                ));
            }
            parts.push(TemplatePart::Variable(self.intern_variable(name)));
            rest = remainder;
        }
        if !rest.is_empty() {
            parts.push(TemplatePart::Literal(rest.to_owned()));
        }
        Ok(Template(parts))
    }
}
