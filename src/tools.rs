//! The commands that read logs or rules once and exit. Each command that reads logs receives
//! records and metric updates through an [`Observer`](crate::engine::Observer) of the engine.

mod backfill;
mod check;
mod counts;
mod explain;
mod output_path;
mod redact;
mod reference;
mod report;
mod suggest;

pub use backfill::{BackfillOptions, write_backfill};
pub use check::run_examples;
pub use explain::explain_records;
pub use output_path::check_html_output;
pub use redact::Redaction;
pub use reference::{format_metric_tables, format_pack_list};
pub use report::Report;
pub use suggest::suggest_rules;
