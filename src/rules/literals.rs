//! Extracts the literals that a raw line must contain for a pattern to match.
//!
//! A literal ends before any byte that a log encoder may escape, so the prefilter can search for
//! the literal in the unparsed line.

use regex_syntax::hir::{Class, Hir, HirKind};

use crate::record::is_commonly_escaped;

/// The minimum length of a required literal. A shorter literal occurs in nearly every line.
const MIN_LITERAL_BYTES: usize = 3;
/// The cap on a literal's length when scoring selectivity. A longer literal is not significantly
/// more selective.
const MAX_SCORED_BYTES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Literal {
    pub(super) bytes: Vec<u8>,
    /// Whether any letter is case-insensitive.
    pub(super) is_case_insensitive: bool,
}

/// Returns a set of literals such that every match of `hir` contains at least one literal of the
/// set. Returns an empty vector if no such set is found.
pub(super) fn extract_required_literals(hir: &Hir) -> Vec<Literal> {
    let mut extractor = LiteralExtractor::default();
    extractor.visit(hir);
    extractor.finish()
}

/// Returns the most selective literal among the dot-separated segments of the field name `key`.
/// Segments are considered separately because a dot may denote nesting and then does not appear in
/// the line. Numeric segments are skipped.
pub(super) fn extract_key_literals(key: &str) -> Vec<Literal> {
    let parts = key
        .split('.')
        .filter(|part| part.parse::<usize>().is_err())
        .map(|part| extract_required_literals(&Hir::literal(part.as_bytes())));
    parts.fold(Vec::new(), select_more_selective)
}

/// Returns `second` if its shortest literal is longer than the shortest literal of `first` and has
/// at least `MIN_LITERAL_BYTES` bytes. Otherwise returns `first`. Lengths are capped at
/// `MAX_SCORED_BYTES`.
pub(super) fn select_more_selective(first: Vec<Literal>, second: Vec<Literal>) -> Vec<Literal> {
    let score = |literal_set: &[Literal]| {
        literal_set
            .iter()
            .map(|literal| literal.bytes.len().min(MAX_SCORED_BYTES))
            .min()
            .unwrap_or(0)
    };
    if score(&second) > score(&first).max(MIN_LITERAL_BYTES - 1) { second } else { first }
}

#[derive(Default)]
struct LiteralExtractor {
    /// The required consecutive bytes that end at the current node.
    run: Literal,
    best: Vec<Literal>,
}

impl LiteralExtractor {
    fn visit(&mut self, hir: &Hir) {
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) => {}
            HirKind::Literal(literal) => {
                for &byte in &literal.0 {
                    if is_commonly_escaped(byte) {
                        self.end_run()
                    } else {
                        self.run.bytes.push(byte)
                    }
                }
            }
            HirKind::Class(class) => match get_case_insensitive_letter(class) {
                Some(letter) => {
                    self.run.bytes.push(letter);
                    self.run.is_case_insensitive = true;
                }
                None => self.end_run(),
            },
            HirKind::Capture(_) | HirKind::Concat(_) => {
                for sub in hir.kind().subs() {
                    self.visit(sub);
                }
            }
            HirKind::Repetition(repetition) => {
                self.end_run();
                if repetition.min > 0 {
                    self.update_best(extract_required_literals(&repetition.sub));
                }
            }
            HirKind::Alternation(branches) => {
                // Each branch extends the run, so `cannot (get|list)` yields `cannot get` and
                // `cannot list`.
                let literal_sets = branches.iter().map(|branch| {
                    let mut extractor =
                        LiteralExtractor { run: self.run.clone(), best: Vec::new() };
                    extractor.visit(branch);
                    Some(extractor.finish()).filter(|literal_set| !literal_set.is_empty())
                });
                let literal_sets: Option<Vec<_>> = literal_sets.collect();
                self.end_run();
                self.update_best(literal_sets.unwrap_or_default().concat());
            }
        }
    }

    fn end_run(&mut self) {
        let run = std::mem::take(&mut self.run);
        self.update_best(vec![run]);
    }

    fn update_best(&mut self, literal_set: Vec<Literal>) {
        self.best = select_more_selective(std::mem::take(&mut self.best), literal_set);
    }

    fn finish(mut self) -> Vec<Literal> {
        self.end_run();
        self.best
    }
}

fn get_case_insensitive_letter(class: &Class) -> Option<u8> {
    let class = match class {
        Class::Bytes(class) => class,
        Class::Unicode(class) => &class.to_byte_class()?,
    };
    let [upper, lower] = class.ranges() else { return None };
    let is_single_letter = upper.start() == upper.end() && lower.start() == lower.end();
    (is_single_letter
        && upper.start().is_ascii_uppercase()
        && upper.start().to_ascii_lowercase() == lower.start())
    .then_some(lower.start())
}
