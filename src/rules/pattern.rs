//! A condition's regular expression, with precomputed properties that often decide a match without
//! running the regex engine.
//!
//! Patterns match bytes, and `.` matches a newline. A user's pattern is compiled once at load time
//! to enforce `--limit.regex-bytes`.

use std::sync::OnceLock;

use regex_automata::meta::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Dot, Hir, HirKind, Look, Repetition};

use super::error::{RuleError, SourceLocation};
use super::literals::{self, Literal};
use crate::limits::{Limit, Limits};
use crate::record::{GroupFinder, build_regex};
use crate::text::is_equal_bytes;

/// The maximum number of strings in `Pattern::alternatives`. With more strings, a regex is faster
/// than direct comparison.
const MAX_ALTERNATIVE_COUNT: usize = 8;

/// The limit on the total size of a user's patterns, as a multiple of `--limit.regex-bytes`.
const TOTAL_SIZE_FACTOR: usize = 16;

#[derive(Debug)]
pub struct Pattern {
    pub source: String,
    /// The name and index of each named capture group, in ascending index order.
    pub groups: Vec<(String, usize)>,
    /// Every match contains at least one of these literals. Empty if no literal is required.
    pub(super) literals: Vec<Literal>,
    pub min_match_length: usize,
    /// Whether the pattern matches the whole of any sufficiently long text, as `(?<name>.+)` does.
    pub is_match_all: bool,
    /// Whether the pattern is anchored at the start of the text.
    pub is_anchored: bool,
    /// The required prefix and suffix of a matching text. Either may be empty.
    affixes: [Box<[u8]>; 2],
    /// The strings that the pattern matches, and whether they match a prefix of the text rather
    /// than the whole text. `None` unless the pattern is equivalent to at most
    /// `MAX_ALTERNATIVE_COUNT` such strings.
    alternatives: Option<(Vec<Box<[u8]>>, bool)>,
    /// Built on first use, because most built-in patterns are never evaluated on a given log.
    regex: OnceLock<Option<Regex>>,
    finder: OnceLock<Option<GroupFinder>>,
}

impl Pattern {
    /// Parses the regular expression `source`. For a user's pattern, also adds the compiled size to
    /// `total_bytes` and checks both sizes against the limits set by `limits.regex_bytes`.
    pub(super) fn new(
        source: &str,
        location: &SourceLocation,
        limits: &Limits,
        total_bytes: &mut usize,
    ) -> Result<Self, RuleError> {
        let hir = parse_regex(source).map_err(|reason| {
            location.create_error(format!("invalid regular expression: {reason}"))
        })?;
        let mut groups = Vec::new();
        collect_named_groups(&hir, &mut groups);
        // Use group 0 for a sole named group that spans the whole match, because the regex engine
        // finds match bounds much faster than capture group bounds.
        if let [(_, index)] = &mut groups[..]
            && is_whole_match_group(&hir, *index)
        {
            *index = 0;
        }
        let pattern = Self {
            source: source.to_owned(),
            groups,
            literals: literals::extract_required_literals(&hir),
            min_match_length: hir.properties().minimum_len().unwrap_or(0),
            is_match_all: is_match_all(&hir),
            is_anchored: hir.properties().look_set_prefix().contains(Look::Start),
            affixes: extract_affixes(&hir),
            alternatives: extract_alternatives(&hir),
            regex: OnceLock::new(),
            finder: OnceLock::new(),
        };
        if location.is_builtin() {
            return Ok(pattern);
        }
        let create_limit_error = |description: &str, max_bytes: usize| {
            location
                .create_error(format!(
                    "{description} to over {max_bytes} bytes; simplify or raise --limit.regex-bytes"
                ))
                .with_limit(Limit::RegexBytes)
        };
        match build_regex(&[hir], Some(limits.regex_bytes)) {
            // Only the size is kept, because hundreds of unused compiled regexes would dominate
            // memory use.
            Ok(regex) => *total_bytes += regex.memory_usage(),
            Err(_) => {
                return Err(create_limit_error(
                    "this regular expression compiles",
                    limits.regex_bytes,
                ));
            }
        }
        let max_total_bytes = limits.regex_bytes.saturating_mul(TOTAL_SIZE_FACTOR);
        if *total_bytes > max_total_bytes {
            return Err(create_limit_error(
                "together with this one, the regular expressions compile",
                max_total_bytes,
            ));
        }
        Ok(pattern)
    }

    pub(super) fn to_hir(&self) -> Hir {
        parse_regex(&self.source).unwrap_or_else(|_| Hir::fail())
    }

    /// Returns the regex, compiling it on first use. Returns `None` if compilation fails, which is
    /// not expected: user patterns are compiled at load time, and built-in patterns are tested by
    /// the packs' examples.
    pub(super) fn regex(&self) -> Option<&Regex> {
        self.regex
            .get_or_init(|| build_regex(&[parse_regex(&self.source).ok()?], None).ok())
            .as_ref()
    }

    pub fn group_finder(&self) -> Option<&GroupFinder> {
        self.finder.get_or_init(|| GroupFinder::new(&self.to_hir())).as_ref()
    }

    /// Returns whether `text` matches, by direct comparison with `alternatives`. Returns `None` if
    /// matching requires the regex engine, for example because the pattern has capture groups.
    #[inline(always)]
    pub fn match_literally(&self, text: &[u8]) -> Option<bool> {
        let (alternatives, is_prefix) = self.alternatives.as_ref()?;
        for alternative in alternatives {
            if is_equal_bytes(
                alternative,
                if *is_prefix { &text[..alternative.len().min(text.len())] } else { text },
            ) {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Returns false if `text` lacks the required prefix or suffix.
    #[inline]
    pub fn can_match(&self, text: &[u8]) -> bool {
        let [prefix, suffix] = &self.affixes;
        is_equal_bytes(prefix, &text[..prefix.len().min(text.len())])
            && is_equal_bytes(suffix, &text[text.len().saturating_sub(suffix.len())..])
    }

    pub fn is_match(&self, text: &str) -> bool {
        let text = text.as_bytes();
        self.match_literally(text)
            .unwrap_or_else(|| self.regex().is_some_and(|regex| regex.is_match(text)))
    }
}

fn parse_regex(source: &str) -> Result<Hir, String> {
    let mut builder = ParserBuilder::new();
    builder.utf8(false).dot_matches_new_line(true);
    let mut parse = |unicode| builder.unicode(unicode).build().parse(source).map_err(Box::new);
    // Try without Unicode mode first, so that `.` and `\S` also match invalid UTF-8. Only a
    // non-ASCII class such as `[µm]` needs Unicode mode.
    let parsed = parse(false).or_else(|_| parse(true));
    parsed.map_err(|error| {
        let (reason, span) = match &*error {
            regex_syntax::Error::Parse(error) => (error.kind().to_string(), error.span()),
            regex_syntax::Error::Translate(error) => (error.kind().to_string(), error.span()),
            other => return other.to_string(),
        };
        format!(
            "{reason}, at character {}; a backslash makes a metacharacter such as `(` literal",
            span.start.column
        )
    })
}

fn extract_affixes(hir: &Hir) -> [Box<[u8]>; 2] {
    let HirKind::Concat(parts) = hir.kind() else { return Default::default() };
    let get_anchored_literal = |anchor: Option<&Hir>, assertion, next: Option<&Hir>| match (
        anchor.map(Hir::kind),
        next.map(Hir::kind),
    ) {
        (Some(HirKind::Look(actual)), Some(HirKind::Literal(text))) if *actual == assertion => {
            text.0.clone()
        }
        _ => Box::default(),
    };
    [
        get_anchored_literal(parts.first(), Look::Start, parts.get(1)),
        get_anchored_literal(parts.last(), Look::End, parts.iter().nth_back(1)),
    ]
}

/// Extracts the alternatives of a pattern such as `^(?:get|list)$`, and whether they are prefixes.
fn extract_alternatives(hir: &Hir) -> Option<(Vec<Box<[u8]>>, bool)> {
    let is_assertion = |part: &Hir, assertion| matches!(part.kind(), HirKind::Look(is_assertion) if *is_assertion == assertion);
    let parts = match hir.kind() {
        HirKind::Empty => return Some((vec![Box::default()], true)),
        HirKind::Concat(parts) => parts,
        _ => return None,
    };
    let (middle, is_prefix) = match &parts[..] {
        [start, middle @ .., end]
            if is_assertion(start, Look::Start) && is_assertion(end, Look::End) =>
        {
            (middle, false)
        }
        [start, middle @ ..] if is_assertion(start, Look::Start) => (middle, true),
        _ => return None,
    };
    let is_finite_literal = |part: &Hir| {
        let properties = part.properties();
        properties.look_set().is_empty()
            && properties.explicit_captures_len() == 0
            && properties.maximum_len().is_some()
    };
    if !middle.iter().all(is_finite_literal) {
        return None;
    }
    let sequence =
        Extractor::new().limit_total(MAX_ALTERNATIVE_COUNT).extract(&Hir::concat(middle.to_vec()));
    if !sequence.is_exact() {
        return None;
    }
    let alternatives = sequence.literals()?;
    Some((
        alternatives.iter().map(|alternative| alternative.as_bytes().into()).collect(),
        is_prefix,
    ))
}

fn collect_named_groups(hir: &Hir, groups: &mut Vec<(String, usize)>) {
    if let HirKind::Capture(capture) = hir.kind() {
        groups.extend(capture.name.iter().map(|name| (name.to_string(), capture.index as usize)));
    }
    for sub in hir.kind().subs() {
        collect_named_groups(sub, groups);
    }
}

/// Whether the group at `index` always spans the whole match.
fn is_whole_match_group(hir: &Hir, index: usize) -> bool {
    let is_group =
        |hir: &Hir| matches!(hir.kind(), HirKind::Capture(group) if group.index as usize == index);
    match hir.kind() {
        HirKind::Concat(parts) => {
            parts.iter().all(|part| is_group(part) || matches!(part.kind(), HirKind::Look(_)))
        }
        _ => is_group(hir),
    }
}

fn is_match_all(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Capture(group) => is_match_all(&group.sub),
        HirKind::Repetition(Repetition { max: None, greedy: true, sub, .. }) => {
            **sub == Hir::dot(Dot::AnyByte)
        }
        _ => false,
    }
}
