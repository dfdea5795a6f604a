//! Parses arithmetic and comparisons, such as `$bytes / 1Ki` and `$status >= 500 and $duration >
//! 2s`.
//!
//! The parser uses precedence climbing. Comparisons and values are distinct types, checked at parse
//! time.

use super::template::{Template, Variables};
use crate::record::{Unit, parse_quantity, parse_unitless};
use crate::time::{Micros, SECOND, to_seconds};

/// Bounds the recursion depth of parsing and evaluation.
const MAX_OPERAND_COUNT: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Number(f64),
    /// A template whose result is parsed as a number, a duration, a size or a timestamp.
    Text(Template),
    /// The record's time.
    Time,
    /// The time since the rule that `after` names matched.
    Elapsed,
    Binary(Operator, Box<[Expression; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    LessOrEqual,
    GreaterOrEqual,
    Less,
    Greater,
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// Each operator's symbol and precedence. The first matching symbol is used, so `<=` and `>=` must
/// be listed before `<` and `>`.
const OPERATORS: [(&str, Operator, u8); 12] = [
    ("or", Operator::Or, 1),
    ("and", Operator::And, 2),
    ("==", Operator::Equal, 3),
    ("!=", Operator::NotEqual, 3),
    ("<=", Operator::LessOrEqual, 3),
    (">=", Operator::GreaterOrEqual, 3),
    ("<", Operator::Less, 3),
    (">", Operator::Greater, 3),
    ("+", Operator::Add, 4),
    ("-", Operator::Subtract, 4),
    ("*", Operator::Multiply, 5),
    ("/", Operator::Divide, 5),
];

/// An operand. Timestamps are integers, since a float would lose the microseconds of a difference.
#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Number(f64),
    Time(Micros),
}

impl Operand {
    /// Returns the operand as a number. A timestamp is converted to seconds since the Unix epoch.
    #[inline]
    pub fn to_number(self) -> f64 {
        match self {
            Self::Number(number) => number,
            Self::Time(time) => to_seconds(time),
        }
    }
}

impl Operator {
    /// Applies the operator to `left` and `right`. A comparison or logical operator returns 1 for
    /// true and 0 for false.
    #[inline]
    pub fn apply(self, left: Operand, right: Operand) -> Operand {
        let a = left.to_number();
        let b = right.to_number();
        let micros = |seconds: f64| (seconds * SECOND as f64).round() as Micros;
        Operand::Number(match (self, left, right) {
            (Self::Subtract, Operand::Time(a), Operand::Time(b)) => to_seconds(a.saturating_sub(b)),
            (Self::Subtract, Operand::Time(a), _) => {
                return Operand::Time(a.saturating_sub(micros(b)));
            }
            (Self::Add, Operand::Time(a), Operand::Number(b)) => {
                return Operand::Time(a.saturating_add(micros(b)));
            }
            (Self::Add, ..) => a + b,
            (Self::Subtract, ..) => a - b,
            (Self::Multiply, ..) => a * b,
            (Self::Divide, ..) => a / b,
            (Self::Or, ..) => (a != 0.0 || b != 0.0).into(),
            (Self::And, ..) => (a != 0.0 && b != 0.0).into(),
            (Self::Equal, ..) => (a == b).into(),
            (Self::NotEqual, ..) => (a != b).into(),
            (Self::LessOrEqual, ..) => (a <= b).into(),
            (Self::GreaterOrEqual, ..) => (a >= b).into(),
            (Self::Less, ..) => (a < b).into(),
            (Self::Greater, ..) => (a > b).into(),
        })
    }

    fn is_logical(self) -> bool {
        matches!(self, Self::Or | Self::And)
    }
}

/// The byte offset of a syntax error, and its message.
pub(super) type SyntaxError = (usize, String);

impl Expression {
    /// Parses `text` as a comparison if `is_comparison`, or else as a value.
    pub(super) fn parse(
        text: &str,
        is_comparison: bool,
        variables: &mut Variables,
    ) -> Result<Self, SyntaxError> {
        let mut parser = Parser { text, offset: 0, operand_count: 0, variables };
        let expression = parser.parse_expression(0)?;
        match (parser.skip_whitespace(), expression.is_comparison()) {
            ("", actual_is_comparison) if actual_is_comparison == is_comparison => Ok(expression),
            ("", false) => Err((0, "expected a comparison, such as `$status >= 500`".into())),
            ("", true) => {
                Err((0, "`value` cannot be a comparison; move the comparison to `when`".into()))
            }
            (")", _) => Err((parser.offset, "this `)` has no matching `(`".into())),
            _ => Err((
                parser.offset,
                "an operator is missing here; the operators are + - * / == != < <= > >= and or"
                    .into(),
            )),
        }
    }

    fn is_comparison(&self) -> bool {
        use Operator::{Add, Divide, Multiply, Subtract};
        matches!(self, Self::Binary(operator, _) if !matches!(operator, Add | Subtract | Multiply | Divide))
    }

    pub fn contains_expression(&self, subexpression: &Self) -> bool {
        self == subexpression
            || matches!(self, Self::Binary(_, operands) if operands.iter().any(|operand| operand.contains_expression(subexpression)))
    }
}

struct Parser<'p> {
    text: &'p str,
    offset: usize,
    operand_count: usize,
    variables: &'p mut Variables,
}

impl<'p> Parser<'p> {
    /// Skips whitespace and returns the remaining text.
    fn skip_whitespace(&mut self) -> &'p str {
        let rest = self.text[self.offset..].trim_start();
        self.offset = self.text.len() - rest.len();
        rest
    }

    /// Parses an expression, stopping at the first operator whose precedence is not greater than
    /// `min_precedence`.
    fn parse_expression(&mut self, min_precedence: u8) -> Result<Expression, SyntaxError> {
        let mut left = self.parse_operand()?;
        loop {
            let rest = self.skip_whitespace();
            let offset = self.offset;
            let next = OPERATORS.iter().find(|(symbol, ..)| rest.starts_with(symbol));
            let Some(&(symbol, operator, precedence)) =
                next.filter(|(.., precedence)| *precedence > min_precedence)
            else {
                return Ok(left);
            };
            self.offset += symbol.len();
            let operands = [left, self.parse_expression(precedence)?];
            if operands.iter().any(|operand| operand.is_comparison() != operator.is_logical()) {
                let expected = if operator.is_logical() { "a comparison" } else { "a value" };
                return Err((offset, format!("`{symbol}` needs {expected} on each side")));
            }
            left = Expression::Binary(operator, operands.into());
        }
    }

    fn parse_operand(&mut self) -> Result<Expression, SyntaxError> {
        let rest = self.skip_whitespace();
        let offset = self.offset;
        self.operand_count += 1;
        if self.operand_count > MAX_OPERAND_COUNT {
            return Err((
                offset,
                format!("an expression may have at most {MAX_OPERAND_COUNT} values"),
            ));
        } else if rest.starts_with('(') {
            self.offset += 1;
            let inner = self.parse_expression(0)?;
            if !self.skip_whitespace().starts_with(')') {
                return Err((offset, "this `(` is not closed".to_owned()));
            }
            self.offset += 1;
            return Ok(inner);
        } else if rest.starts_with('-') {
            self.offset += 1;
            let operand = self.parse_operand()?;
            if operand.is_comparison() {
                return Err((offset, "`-` needs a value".to_owned()));
            }
            let operands = [Expression::Number(0.0), operand];
            return Ok(Expression::Binary(Operator::Subtract, operands.into()));
        }
        let token = &rest[..measure_token(rest)];
        self.offset += token.len();
        match token {
            "" => Err((offset, "a value is missing here".into())),
            "time" => Ok(Expression::Time),
            "elapsed" => Ok(Expression::Elapsed),
            _ if token.contains('$') => self.variables.parse_template(token).map(Expression::Text).map_err(|reason| (offset, reason)),
            _ => parse_quantity(token.as_bytes(), Unit::S).or_else(|| parse_unitless(token.as_bytes())).map(Expression::Number).ok_or_else(|| {
                (offset, format!("`{token}` is not a number or duration; for a capture or field write `${token}`"))
            }),
        }
    }
}

/// Returns the byte length of the first token of `text`. The token ends at whitespace, a
/// parenthesis or an operator character, unless that character is inside braces or is the sign of
/// an exponent.
fn measure_token(text: &str) -> usize {
    let mut is_braced = false;
    let is_delimiter = |&(offset, character): &(usize, char)| {
        is_braced = character == '{' || is_braced && character != '}';
        let is_exponent = "+-".contains(character)
            && text[..offset]
                .strip_suffix(['e', 'E'])
                .is_some_and(|number| number.parse::<f64>().is_ok());
        !is_braced
            && !is_exponent
            && (character.is_whitespace() || "+-*/()<>=!".contains(character))
    };
    text.char_indices().find(is_delimiter).map_or(text.len(), |(offset, _)| offset)
}
