//! Finds regex capture groups without scanning the text of a *tail group*, a final `(?<name>.*)`.

use regex_automata::Input;
use regex_automata::meta::{BuildError, Cache, Regex};
use regex_automata::util::primitives::NonMaxUsize;
use regex_syntax::hir::{Capture, Dot, Hir, HirKind, Repetition};

/// The start and end offsets of each capture group, at indexes `2 * group` and `2 * group + 1`.
pub type Slots = [Option<NonMaxUsize>];

#[derive(Clone, Debug)]
pub struct GroupFinder {
    /// The pattern with empty tail groups. Its match start is correct, but its match end is not.
    pub regex: Regex,
    /// The indexes of the tail groups, which extend to the end of the text.
    tail_groups: Vec<usize>,
}

impl GroupFinder {
    pub fn new(pattern: &Hir) -> Option<Self> {
        let mut tail_groups = Vec::new();
        Some(Self {
            regex: build_regex(&[strip_tail_groups(pattern, &mut tail_groups)], None).ok()?,
            tail_groups,
        })
    }

    /// Allocates slots for all groups up to `last_group` and all tail groups.
    pub fn allocate_slots(&self, last_group: usize) -> Box<Slots> {
        vec![
            None;
            2 * (self.tail_groups.iter().fold(last_group, |last, tail_group| last.max(*tail_group))
                + 1)
        ]
        .into()
    }

    #[inline]
    pub fn find_groups(&self, cache: Option<&mut Cache>, input: &Input, slots: &mut Slots) -> bool {
        // A regex engine may leave the slots of a non-participating group unchanged.
        slots.fill(None);
        let matched_pattern = match cache {
            Some(cache) => self.regex.search_slots_with(cache, input, slots),
            None => self.regex.search_slots(input, slots),
        };
        for end in self.tail_groups.iter().map(|group| 2 * group + 1) {
            if slots[end].is_some() {
                slots[end] = NonMaxUsize::new(input.end());
                slots[1] = slots[end];
            }
        }
        matched_pattern.is_some()
    }
}

/// Builds a regex that reports which of `patterns` matches first.
pub(super) fn build_combined_regex<'p>(patterns: impl Iterator<Item = &'p Hir>) -> Option<Regex> {
    let patterns: Vec<_> =
        patterns.map(|pattern| strip_tail_groups(pattern, &mut Vec::new())).collect();
    build_regex(&patterns, None).ok()
}

/// Builds a regex for arbitrary bytes. `limit` is the maximum NFA size in bytes.
pub fn build_regex(patterns: &[Hir], limit: Option<usize>) -> Result<Regex, Box<BuildError>> {
    let config = Regex::config().utf8_empty(false).nfa_size_limit(limit);
    Ok(Regex::builder().configure(config).build_many_from_hir(patterns)?)
}

/// Returns `hir` with its tail groups emptied, and appends their indexes to `tail_groups`. A tail
/// group always matches, so other groups are unaffected.
fn strip_tail_groups(hir: &Hir, tail_groups: &mut Vec<usize>) -> Hir {
    let match_all =
        || Repetition { min: 0, max: None, greedy: true, sub: Hir::dot(Dot::AnyByte).into() };
    match hir.kind() {
        HirKind::Capture(group) if *group.sub == Hir::repetition(match_all()) => {
            tail_groups.push(group.index as usize);
            Hir::capture(Capture { sub: Hir::empty().into(), ..group.clone() })
        }
        HirKind::Concat(parts) if let Some((last, leading_parts)) = parts.split_last() => {
            Hir::concat([leading_parts, &[strip_tail_groups(last, tail_groups)]].concat())
        }
        HirKind::Alternation(branches) => Hir::alternation(
            branches.iter().map(|branch| strip_tail_groups(branch, tail_groups)).collect(),
        ),
        HirKind::Repetition(optional) if optional.max == Some(1) => {
            Hir::repetition(optional.with(strip_tail_groups(&optional.sub, tail_groups)))
        }
        _ => hir.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_match_those_of_the_full_pattern() {
        let texts = (0..4u32.pow(6)).map(|number| {
            let letters =
                (0..6).filter_map(|position| b"ab:".get((number >> (2 * position) & 3) as usize));
            letters.copied().collect::<Vec<_>>()
        });
        for source in [
            "a(.*)",
            "^(.*)",
            "(a+)(?::(.*))?",
            "(?:a(.*)|(b):(.*)|:$)",
            "a(.*)??",
            "(a(.*))",
            "(.*)b",
            "a(.+)",
            "a(.*?)",
            "(?:a(.*))*",
        ] {
            let source = format!("(?s-u){source}");
            let hir =
                regex_syntax::ParserBuilder::new().utf8(false).build().parse(&source).unwrap();
            let finder = GroupFinder::new(&hir).unwrap();
            let full_regex = build_regex(&[hir], None).unwrap();
            for text in texts.clone() {
                let [mut actual_slots, mut expected_slots] =
                    [(); 2].map(|()| finder.allocate_slots(full_regex.captures_len() - 1));
                let is_match =
                    full_regex.search_slots(&Input::new(&text), &mut expected_slots).is_some();
                assert_eq!(
                    finder.find_groups(None, &Input::new(&text), &mut actual_slots),
                    is_match
                );
                assert!(
                    !is_match || actual_slots == expected_slots,
                    "{source} on {}",
                    text.escape_ascii()
                );
            }
        }
    }
}
