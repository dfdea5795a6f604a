//! The `suggest` command: drafts rules for frequent log statements that no rule matches. A
//! statement is the logging call that wrote a record. A draft is output only if its generated
//! example passes.

mod draft;
mod layout;
mod shape;

use std::borrow::Cow;
use std::cell::RefCell;

use anyhow::Result;
use foldhash::HashSet;
use tracing::warn;

use super::Redaction;
use crate::engine::{EngineConfig, Observer, SuppressionReason};
use crate::pipeline::BatchReader;
use crate::record::{Format, Header, RawRecord, Record};
use crate::rules::{PackSelection, Rule, RuleSources};
use crate::tools::counts::BoundedCounts;
use crate::tools::run_examples;
use draft::Draft;
use layout::{Layout, LayoutCounts};
use shape::StatementShape;

const FILE_HEADER: &str = "# Drafts from `ctrlog suggest`. Rename the metrics, and read the examples before you share\n# this file: they are lines of your log.\n";

/// Returns a rule file with at most `max_rule_count` rules.
pub fn suggest_rules(
    mut batch: BatchReader,
    max_rule_count: usize,
    redaction: Redaction,
) -> Result<String> {
    let config = batch.config.clone();
    let shapes = RefCell::default();
    let mut line_count = 0;
    let layouts = RefCell::default();
    let read_errors = batch.observe_streams(
        |_| UnmatchedCollector {
            config: &config,
            shapes: &shapes,
            layouts: &layouts,
            redaction,
            is_matched: false,
        },
        |router| {
            line_count += router.counters.line_count;
            Ok(())
        },
    )?;
    read_errors.map_messages(|message| redaction.mask_string(message)).into_result()?;
    let mut shapes = shapes.into_inner().into_sorted();
    shapes.sort_by_key(|(_, count, shape)| std::cmp::Reverse(shape.compute_score(*count)));

    let mut drafts = Vec::new();
    let mut names = HashSet::default();
    let mut conditions = HashSet::default();
    names.extend(config.rules.rules.iter().map(|rule| rule.name.clone()));
    let layouts = layouts.into_inner();
    if let Some((layout, draft)) =
        layouts.draft_majority_layout().filter(|(_, draft)| is_valid_draft(draft, &config))
    {
        // Lines in `layout` have no parsed message until the drafted format is loaded, so no rules
        // are drafted for their statements.
        shapes.retain(|(.., shape)| Layout::from_line(&shape.line).as_ref() != Some(layout));
        drafts.push(draft);
    }
    for (_, count, shape) in shapes {
        if drafts.len() >= max_rule_count {
            break;
        }
        let draft = Draft::new(&shape, count, &names).filter(|draft| {
            !conditions.contains(&draft.conditions) && is_valid_draft(draft, &config)
        });
        if let Some(draft) = draft {
            names.insert(draft.name.clone());
            conditions.insert(draft.conditions.clone());
            drafts.push(draft);
        }
    }
    if drafts.is_empty() && line_count == 0 {
        warn!("the log is empty, so there is nothing to suggest");
    } else if drafts.is_empty() {
        warn!("there is nothing to suggest: no unmatched line has constant text for a pattern");
    }
    Ok(format_rule_file(&drafts))
}

fn format_rule_file(drafts: &[Draft]) -> String {
    if drafts.is_empty() {
        return "rules: []\n".to_owned();
    }
    let (metrics, rules): (String, Vec<_>) =
        drafts.iter().map(|draft| (draft.metric.as_str(), draft.rule.as_str())).unzip();
    let formats: String = drafts.iter().map(|draft| draft.format.as_str()).collect();
    let formats = if formats.is_empty() { formats } else { format!("formats:\n{formats}\n") };
    format!("{FILE_HEADER}{formats}metrics:\n{metrics}\nrules:\n{}", rules.join("\n"))
}

fn is_valid_draft(draft: &Draft, config: &EngineConfig) -> bool {
    let sources = RuleSources {
        builtin: PackSelection::Only(Vec::new()),
        paths: Vec::new(),
        skips_examples: true,
    };
    sources
        .load_texts(
            vec![(draft.name.clone(), format_rule_file(std::slice::from_ref(draft)))],
            &config.limits,
        )
        .is_ok_and(|rules| {
            let config = EngineConfig::new(rules, config.limits, config.timestamp_defaults.clone());
            config.rules.iter_unfiltered_clauses().next().is_none()
                && run_examples(&config, |_| true).1.is_empty()
        })
}

struct UnmatchedCollector<'u> {
    config: &'u EngineConfig,
    shapes: &'u RefCell<BoundedCounts<StatementShape>>,
    layouts: &'u RefCell<LayoutCounts>,
    redaction: Redaction,
    is_matched: bool,
}

impl UnmatchedCollector<'_> {
    /// Creates the `StatementShape` of `raw_record` with secrets masked, because the drafted
    /// example and pattern copy text from a statement's first record.
    fn create_masked_shape(&self, raw_record: &RawRecord, record: &Record) -> StatementShape {
        let Cow::Owned(masked) = self.redaction.redact_text(raw_record.header.text) else {
            return StatementShape::new(&raw_record.header, record);
        };
        let header = Header::from_text(&masked);
        Record::with_parsed(&header, self.config.limits.json_depth, |record| {
            StatementShape::new(&header, record)
        })
    }
}

impl Observer for UnmatchedCollector<'_> {
    fn on_match(&mut self, rule: &Rule, _: Option<SuppressionReason>) {
        self.is_matched |= !rule.counts_by_level;
    }

    fn on_record_end(&mut self, raw_record: &RawRecord) {
        if !std::mem::take(&mut self.is_matched)
            && raw_record.header.text.len() <= shape::MAX_EXAMPLE_BYTES
        {
            if raw_record.header.format == Format::Plain {
                let masked = || {
                    String::from_utf8_lossy(&self.redaction.redact_text(raw_record.header.text))
                        .into()
                };
                self.layouts.borrow_mut().sample_line(masked);
            }
            Record::with_parsed(&raw_record.header, self.config.limits.json_depth, |record| {
                self.shapes
                    .borrow_mut()
                    .increment_count(record.statement_hash(), 1, || {
                        self.create_masked_shape(raw_record, record)
                    })
                    .1
                    .sample_record(record);
            });
        }
    }
}
