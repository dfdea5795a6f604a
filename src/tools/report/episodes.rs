//! Groups overlapping bursts into episodes, selects each episode's cause and formats its summary.
//! The `episode` key of a finding declares which findings it explains, and its sentence templates.

use indexmap::{IndexMap, IndexSet};

use super::occurrences::{Burst, TimeSpan};
use super::{Episode, EpisodeStep, Finding, MAX_CLOCK_SKEW, Report, format_time};
use crate::engine::EngineConfig;
use crate::rules::{self, Severity};
use crate::text::escape_unprintable;
use crate::time::{MINUTE, Micros};

/// The maximum number of phrases in a summary, excluding the cause.
const MAX_PHRASE_COUNT: usize = 3;
/// A burst that starts more than this duration after the start of the previous burst opens a new
/// episode, even if the two bursts overlap.
const MAX_ONSET_INTERVAL: Micros = MINUTE;

/// One burst of one finding.
#[derive(Clone, Copy)]
struct FindingBurst<'p> {
    finding: &'p Finding,
    spec: &'p rules::EpisodeRole,
    burst: &'p Burst,
}

impl FindingBurst<'_> {
    fn can_open_episode(&self) -> bool {
        let Self { spec, burst, .. } = self;
        spec.can_open
            && burst.count >= spec.min_event_count
            && burst.span.length() >= spec.min_duration
    }

    /// Whether `self` can be the cause of `other`, a burst of a different finding. True if
    /// `explained_findings` of `self` lists the finding of `other`, or if only `self` has
    /// `explained_findings` and the two bursts share a record.
    fn can_explain(&self, other: &Self) -> bool {
        let shares_records = || {
            self.finding.source_index == other.finding.source_index
                && self
                    .burst
                    .line_numbers
                    .iter()
                    .any(|line| other.burst.line_numbers.contains(line))
        };
        let Some(explained) = &self.spec.explained_findings else { return false };
        self.finding.spec_index != other.finding.spec_index
            && (explained.contains(&other.finding.name)
                || other.spec.explained_findings.is_none() && shares_records())
    }
}

impl Report {
    /// Returns the episodes, oldest first.
    pub(super) fn find_episodes(&self, config: &EngineConfig) -> Vec<Episode> {
        let mut members = Vec::new();
        for finding in &self.findings {
            if let Some(spec) = &config.rules.findings[finding.spec_index].episode {
                members.extend(finding.bursts.iter().map(|burst| FindingBurst {
                    finding,
                    spec,
                    burst,
                }));
            }
        }
        members.sort_by_key(|member| member.burst.span.start);
        let (opening_bursts, other_bursts): (Vec<_>, Vec<_>) =
            members.into_iter().partition(FindingBurst::can_open_episode);
        let mut groups: Vec<(TimeSpan, Vec<FindingBurst>)> = Vec::new();
        for member in opening_bursts {
            let is_same_episode = |(span, members): &&mut (TimeSpan, Vec<FindingBurst>)| {
                span.is_near(member.burst.span, MAX_CLOCK_SKEW)
                    && members.last().is_some_and(|last| {
                        member.burst.span.start - last.burst.span.start <= MAX_ONSET_INTERVAL
                    })
            };
            match groups.last_mut().filter(is_same_episode) {
                Some((span, members)) => {
                    *span = span.merge_span(member.burst.span);
                    members.push(member);
                }
                None => groups.push((member.burst.span, vec![member])),
            }
        }
        let episodes = groups.into_iter().map(|(span, mut members)| {
            let is_member = |other: &&FindingBurst| {
                other.burst.span.is_near(span, MAX_CLOCK_SKEW)
                    && (other.burst.span.start >= span.start - MAX_CLOCK_SKEW
                        || members.iter().any(|member| other.can_explain(member)))
            };
            members.extend(other_bursts.iter().filter(is_member).copied().collect::<Vec<_>>());
            members.sort_by_key(|member| member.burst.span.start);
            self.build_episode(span, &members, config)
        });
        episodes.collect()
    }

    fn build_episode(
        &self,
        span: TimeSpan,
        members: &[FindingBurst],
        config: &EngineConfig,
    ) -> Episode {
        let cause = select_cause(members);
        let mut ranked_bursts: Vec<_> = members
            .iter()
            .filter(|member| {
                member.can_open_episode() || cause.is_none() && member.spec.suspect.is_some()
            })
            .collect();
        ranked_bursts.sort_by_key(|member| {
            (!member.can_open_episode(), member.finding.severity, member.finding.spec_index)
        });
        let mut topics = IndexMap::<_, Vec<&FindingBurst>>::new();
        for member in ranked_bursts
            .into_iter()
            .filter(|member| cause.is_none_or(|cause| cause.spec.phrase != member.spec.phrase))
        {
            topics.entry(&member.spec.phrase).or_default().push(member);
        }
        let phrases: Vec<_> = topics
            .values()
            .take(MAX_PHRASE_COUNT)
            .map(|members| self.format_phrase(members))
            .collect();
        let cause_phrase = cause.map(|cause| {
            self.format_phrase(
                &members
                    .iter()
                    .filter(|member| member.spec.phrase == cause.spec.phrase)
                    .collect::<Vec<_>>(),
            )
        });
        let description = [(!phrases.is_empty()).then(|| join_phrases(&phrases)), cause_phrase]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(" while ");
        let hint = if cause.is_none() { self.select_hint(topics.values()) } else { None };
        let step = |member: &FindingBurst| EpisodeStep {
            finding: member.finding.name.clone(),
            heading: member.finding.heading(),
            severity: member.finding.severity,
            source: member.finding.source.clone(),
            start: format_time(member.burst.span.start, config),
            end: format_time(member.burst.span.end, config),
            count: member.burst.count,
            evidence: member.burst.evidence.clone(),
            is_cause: cause
                .is_some_and(|cause| cause.finding.spec_index == member.finding.spec_index),
        };
        Episode {
            start: format_time(span.start, config),
            end: format_time(span.end, config),
            severity: members
                .iter()
                .map(|member| member.finding.severity)
                .min()
                .unwrap_or(Severity::Warning),
            summary: format!(
                "{}: {description}.{}",
                self.format_span(span),
                hint.map_or(String::new(), |hint| format!(" The likely cause is {hint}."))
            ),
            findings: members
                .iter()
                .map(|member| member.finding.name.clone())
                .collect::<IndexSet<_>>()
                .into_iter()
                .collect(),
            cause: cause.map(|cause| cause.finding.name.clone()),
            steps: members.iter().map(step).collect(),
        }
    }

    /// Formats one phrase for `members`, which all have the same `says` template.
    fn format_phrase(&self, members: &[&FindingBurst]) -> String {
        let subjects = select_subjects(members);
        let Some(&first) = subjects.first() else { return String::new() };
        let mut text = match &first.spec.plural_phrase {
            Some(plural_text) if subjects.len() > 1 => {
                plural_text.replace("$count", &format_count_word(subjects.len()))
            }
            _ => first.spec.phrase.clone(),
        };
        let source = self.to_relative_path(&first.finding.source);
        let names = first
            .finding
            .labels
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .chain([("source", source)]);
        // Substitution is a single pass, so a `$` in a label value is not expanded.
        text = text
            .split('$')
            .enumerate()
            .map(|(index, segment)| {
                if index == 0 {
                    return segment.to_owned();
                }
                let matched_variable = names
                    .clone()
                    .filter_map(|(name, value)| Some((value, segment.strip_prefix(name)?)))
                    .min_by_key(|(_, rest)| rest.len());
                match matched_variable {
                    Some(("", rest)) => format!("of {source}{rest}"),
                    Some((value, rest)) => {
                        format!("{}{rest}", escape_unprintable(value.as_bytes()))
                    }
                    None => segment.to_owned(),
                }
            })
            .collect();
        text
    }

    /// Selects the hint that names the likely cause. The order of preference is `plural_suspect` of
    /// a topic with several subjects, `suspect` of a topic without `plural_suspect`, and `suspect`
    /// of a topic with both. In the last case, `plural_suspect` is appended as an alternative
    /// unless the report has several leases.
    fn select_hint<'t>(
        &self,
        topics: impl Iterator<Item = &'t Vec<&'t FindingBurst<'t>>> + Clone,
    ) -> Option<String> {
        let specs = || {
            topics
                .clone()
                .filter_map(|members| Some((members.first()?.spec, select_subjects(members).len())))
        };
        let multi_subject_hint = specs()
            .filter(|(_, count)| *count > 1)
            .find_map(|(spec, _)| spec.plural_suspect.clone());
        let general_hint = || {
            specs()
                .filter(|(spec, _)| spec.plural_suspect.is_none())
                .find_map(|(spec, _)| spec.suspect.clone())
        };
        let single_subject_hint = || {
            let (single_hint, plural_text) = specs()
                .find_map(|(spec, _)| spec.suspect.as_ref().zip(spec.plural_suspect.as_ref()))?;
            Some(if self.leases.len() > 1 {
                single_hint.clone()
            } else {
                format!("{single_hint}, or {plural_text}")
            })
        };
        multi_subject_hint.or_else(general_hint).or_else(single_subject_hint)
    }
}

/// Selects the burst in `members` that explains the most findings. A burst that explains no finding
/// qualifies only if it can open an episode and every such burst has `explained_findings`.
fn select_cause<'p>(members: &'p [FindingBurst<'p>]) -> Option<&'p FindingBurst<'p>> {
    let has_only_causes = members
        .iter()
        .all(|member| !member.can_open_episode() || member.spec.explained_findings.is_some());
    let candidates =
        members.iter().filter(|member| member.spec.explained_findings.is_some()).map(|member| {
            let explained = members
                .iter()
                .filter(|other| other.can_open_episode() && member.can_explain(other));
            (explained.map(|other| other.finding.spec_index).collect::<IndexSet<_>>().len(), member)
        });
    let qualified = candidates.filter(|(explained, member)| {
        *explained > 0 || has_only_causes && member.can_open_episode()
    });
    qualified
        .min_by_key(|(explained, member)| {
            (std::cmp::Reverse(*explained), !member.can_open_episode(), member.finding.spec_index)
        })
        .map(|(_, member)| member)
}

/// Selects one burst from `members` for each label set. For a source whose bursts all lack labels,
/// the source is the subject, and one burst is selected for that source.
fn select_subjects<'p>(members: &[&'p FindingBurst<'p>]) -> Vec<&'p FindingBurst<'p>> {
    let has_labels =
        |member: &FindingBurst| member.finding.labels.values().any(|value| !value.is_empty());
    let (labelled, unlabelled): (Vec<&FindingBurst>, Vec<&FindingBurst>) =
        members.iter().partition(|member| has_labels(member));
    let mut subjects = IndexMap::new();
    for member in &labelled {
        subjects
            .entry((member.finding.labels.values().collect::<Vec<_>>(), None))
            .or_insert(*member);
    }
    // A source without labels may duplicate a labelled subject that another source logged.
    // `sources` is therefore added only if there are at least as many labelled sources as labelled
    // subjects.
    let sources: IndexMap<_, _> = unlabelled
        .into_iter()
        .filter(|member| {
            labelled.iter().all(|other| other.finding.source_index != member.finding.source_index)
        })
        .map(|member| ((Vec::new(), Some(member.finding.source_index)), member))
        .collect();
    let has_source_per_subject =
        labelled.iter().map(|member| member.finding.source_index).collect::<IndexSet<_>>().len()
            >= subjects.len();
    if has_source_per_subject {
        subjects.extend(sources);
    }
    subjects.into_values().collect()
}

/// Joins `phrases` as `a, b and c`.
fn join_phrases(phrases: &[String]) -> String {
    match phrases {
        [initial @ .., last] if !initial.is_empty() => format!("{} and {last}", initial.join(", ")),
        _ => phrases.concat(),
    }
}

fn format_count_word(count: usize) -> String {
    let words = ["no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
    words.get(count).map_or(count.to_string(), |word| (*word).to_owned())
}
