//! Selects the match clauses that may hold for a record, in one pass over its bytes.
//!
//! A clause is a *candidate* if the record contains one of the clause's required literals, or if
//! the clause has no required literal. `Sampler` finds literals at a cost that is independent of
//! the literal count. Literals too short for `Sampler` are found with `aho-corasick`.

use aho_corasick::AhoCorasick;
use indexmap::IndexMap;

use super::field_prefilter::FieldPrefilter;
use super::literals::{self, Literal};
use super::pattern::Pattern;
use super::rule::{Candidate, Conditions, Rule};
use super::sampler::{self, LiteralGroup, Sampler, SamplerTuner};
use super::subject::Subject;
use crate::record::{Format, Level, RawRecord, has_unusual_escape, unescape_into};
use crate::text::is_equal_bytes;

/// A literal of this length rarely occurs in a line that its rule does not match.
const SELECTIVE_LITERAL_BYTES: usize = 11;

#[derive(Debug, Default)]
pub struct Prefilter {
    /// Clauses with no required literal, which are evaluated on nearly every record.
    pub(super) unfiltered: Vec<Candidate>,
    /// For each format index, the clauses that are candidates without a literal search. Excludes
    /// rules with `counts_by_level`.
    unconditional_clauses: Vec<Vec<Candidate>>,
    /// Each literal, with the clauses that require it.
    literals: Vec<(Literal, Vec<Candidate>)>,
    pub field_prefilter: FieldPrefilter,
    /// The accepted levels, indexed by rule and clause.
    levels: Vec<Vec<[bool; Level::ALL.len()]>>,
    sampler: Sampler,
    /// The searcher for short literals, and the literal ID of each of its patterns.
    short_searcher: Option<(AhoCorasick, Vec<usize>)>,
}

/// The result of [`Prefilter::search`], and the buffers that are reused between searches.
#[derive(Default)]
pub struct SearchState {
    /// Sorted by rule index and clause index.
    pub candidates: Vec<Candidate>,
    unescaped: [Vec<u8>; 2],
    tuner: SamplerTuner,
}

impl Prefilter {
    pub(super) fn new(
        rules: &[Rule],
        patterns: &[Pattern],
        format_count: usize,
    ) -> Result<Self, aho_corasick::BuildError> {
        let mut prefilter =
            Self { unconditional_clauses: vec![Vec::new(); format_count], ..Self::default() };
        let mut clauses_by_literal = IndexMap::<Literal, Vec<Candidate>>::new();
        for (rule_index, rule) in rules.iter().enumerate() {
            for (clause_index, clause) in rule.clauses.iter().enumerate() {
                let is_audit_only = clause.formats.without(Format::Audit).0 == 0;
                let literals =
                    if is_audit_only { Vec::new() } else { select_best_literals(clause, patterns) };
                if literals.is_empty()
                    && (0..Format::Audit as usize).any(|format| clause.formats.contains(format))
                {
                    prefilter.unfiltered.push((rule_index, clause_index));
                }
                for (format, unconditional_clauses) in
                    prefilter.unconditional_clauses.iter_mut().enumerate()
                {
                    let is_unsearched = literals.is_empty() || format == Format::Audit as usize;
                    if is_unsearched && clause.formats.contains(format) && !rule.counts_by_level {
                        unconditional_clauses.push((rule_index, clause_index));
                    }
                }
                for literal in literals {
                    clauses_by_literal.entry(literal).or_default().push((rule_index, clause_index));
                }
            }
        }
        prefilter.levels = rules
            .iter()
            .map(|rule| rule.clauses.iter().map(|clause| clause.levels).collect())
            .collect();
        prefilter.literals = clauses_by_literal.into_iter().collect();
        prefilter.field_prefilter = FieldPrefilter::new(
            rules,
            patterns,
            &prefilter.unconditional_clauses[Format::Audit as usize],
        );
        prefilter.sampler = prefilter.build_sampler(&[]);
        let ids = 0..prefilter.literals.len();
        let short_literal_ids: Vec<_> = ids
            .filter(|&id| !sampler::can_sample_literal(&prefilter.literals[id].0.bytes, id))
            .collect();
        if !short_literal_ids.is_empty() {
            let literals = || short_literal_ids.iter().map(|&id| &prefilter.literals[id].0);
            let searcher = AhoCorasick::builder()
                // A DFA is the fastest automaton kind but uses the most memory, so it is requested
                // only for up to 2000 literals.
                .kind(
                    (short_literal_ids.len() <= 2000).then_some(aho_corasick::AhoCorasickKind::DFA),
                )
                .match_kind(aho_corasick::MatchKind::LeftmostFirst)
                .ascii_case_insensitive(literals().any(|literal| literal.is_case_insensitive))
                .build(literals().map(|literal| &literal.bytes))?;
            prefilter.short_searcher = Some((searcher, short_literal_ids));
        }
        Ok(prefilter)
    }

    #[cold]
    fn build_sampler(&self, sample: &[u8]) -> Sampler {
        let is_general = |&(rule, clause_index): &Candidate| {
            let mut levels = Level::ALL.into_iter().zip(self.levels[rule][clause_index]);
            levels.any(|(level, passes)| passes && !level.is_warning_or_higher())
        };
        let texts = self.literals.iter().enumerate().map(|(id, (literal, clauses))| {
            let group = if clauses.iter().any(is_general) {
                LiteralGroup::General
            } else {
                LiteralGroup::WarningOrError
            };
            (id, &literal.bytes[..], group)
        });
        Sampler::new(texts.filter(|(id, bytes, _)| sampler::can_sample_literal(bytes, *id)), sample)
    }

    /// Fills `search.candidates` with the clauses that may hold for `raw_record`. Excludes rules
    /// with `counts_by_level`.
    #[inline(always)]
    pub fn search(&self, raw_record: &RawRecord, search: &mut SearchState) {
        let text = raw_record.header.body;
        search.candidates.clear();
        let unconditional_clauses = &self.unconditional_clauses[raw_record.header.format_index()];
        // Every audit event matches some rule, so a literal search would not exclude any event.
        if raw_record.header.format == Format::Audit {
            return search.candidates.extend_from_slice(unconditional_clauses);
        }
        search.tuner.observe_line(text, |sample| self.build_sampler(sample));
        self.find_candidates(
            search.tuner.sampler.as_ref().unwrap_or(&self.sampler),
            text,
            if raw_record.header.level.is_warning_or_higher() {
                LiteralGroup::All
            } else {
                LiteralGroup::General
            },
            &mut search.candidates,
        );
        if raw_record.may_have_escapes && has_unusual_escape(text) {
            self.find_unescaped(text, search);
        }
        let candidates = &mut search.candidates;
        if !unconditional_clauses.is_empty() {
            candidates.extend_from_slice(unconditional_clauses);
        }
        if candidates.len() > 1 {
            candidates.retain(|&(rule, clause_index)| {
                self.levels[rule][clause_index][raw_record.header.level as usize]
            });
            candidates.sort_unstable();
            candidates.dedup();
        }
    }

    /// Unescapes `text` and searches the result, because an unusual escape sequence can prevent a
    /// literal from matching. Unescapes a second time if needed, because a klog line inside another
    /// logger's message is escaped twice.
    #[inline(never)]
    fn find_unescaped(&self, text: &[u8], search: &mut SearchState) {
        let SearchState { candidates, unescaped: [unescaped_once, unescaped_twice], .. } = search;
        unescaped_once.clear();
        unescape_into(text, unescaped_once);
        self.find_candidates(&self.sampler, unescaped_once, LiteralGroup::All, candidates);
        if has_unusual_escape(unescaped_once) {
            unescaped_twice.clear();
            unescape_into(unescaped_once, unescaped_twice);
            self.find_candidates(&self.sampler, unescaped_twice, LiteralGroup::All, candidates);
        }
    }

    #[inline(always)]
    fn find_candidates(
        &self,
        sampler: &Sampler,
        text: &[u8],
        group: LiteralGroup,
        candidates: &mut Vec<Candidate>,
    ) {
        sampler.search(text, group, |id, start| {
            self.add_candidates_if_present(id, text, start, candidates)
        });
        if let Some((searcher, ids)) = &self.short_searcher {
            let mut search_offset = 0;
            while let Some(literal_match) = searcher.find(&text[search_offset..]) {
                // Literals can overlap, and the searcher reports only one per offset.
                let start = search_offset + literal_match.start();
                for &id in ids {
                    self.add_candidates_if_present(id, text, start, candidates);
                }
                search_offset = start + 1;
            }
        }
    }

    #[inline]
    fn add_candidates_if_present(
        &self,
        id: usize,
        text: &[u8],
        start: usize,
        candidates: &mut Vec<Candidate>,
    ) {
        let (literal, clauses) = &self.literals[id];
        let is_present = text.get(start..start + literal.bytes.len()).is_some_and(|actual| {
            is_equal_bytes(actual, &literal.bytes)
                || literal.is_case_insensitive && actual.eq_ignore_ascii_case(&literal.bytes)
        });
        if is_present && !candidates.ends_with(clauses) {
            for clause in clauses {
                candidates.push(*clause);
            }
        }
    }
}

fn select_best_literals(clause: &Conditions, patterns: &[Pattern]) -> Vec<Literal> {
    let literal_sets = clause.tests.iter().map(|test| {
        let value_literals = patterns[test.pattern].literals.clone();
        match &test.subject {
            // Level and source names do not appear verbatim in the line.
            Subject::Level | Subject::Source => Vec::new(),
            Subject::Field(key) => literals::select_more_selective(
                value_literals,
                literals::extract_key_literals(&key.name),
            ),
            _ => value_literals,
        }
    });
    // The message test comes first and is usually the most selective. A later test's literals are
    // considered only if `best` is empty or has a literal shorter than `SELECTIVE_LITERAL_BYTES`.
    literal_sets.fold(Vec::new(), |best, literal_set| {
        let is_selective = !best.is_empty()
            && best.iter().all(|literal| literal.bytes.len() >= SELECTIVE_LITERAL_BYTES);
        if is_selective { best } else { literals::select_more_selective(best, literal_set) }
    })
}
