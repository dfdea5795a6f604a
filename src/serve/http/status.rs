//! Renders the HTML status page, which contains no text from any log.

use maud::{DOCTYPE, html};

use crate::serve::status::ExporterStatus;

const STYLESHEET: &str = ":root{color-scheme:light dark}body{font:15px system-ui,sans-serif;margin:2em}\
table{border-collapse:collapse}td,th{padding:.2em 1em .2em 0;text-align:left}.n{text-align:right}";

pub(super) fn render_status_page(status: &ExporterStatus) -> String {
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            title { "ctrlog" }
            style { (STYLESHEET) }
            h1 { "ctrlog " (env!("CARGO_PKG_VERSION")) }
            p { a href="metrics" { "Metrics" } }
            h2 { "Sources" }
            @for input in &status.unmatched_inputs { p { "Waiting for " code { (input) } } }
            table {
                tr { th { "Source" } th { "State" } th.n { "Lines read" } th.n { "Bytes behind" } th.n { "Errors" } }
                @for source in &status.sources {
                    tr { td { (source.name) } td { (source.state) } td.n { (source.line_count) } td.n { (source.unread_bytes) } td.n { (source.error_count) } }
                }
            }
            h2 { "Rules" }
            table {
                tr { th { "Rule" } th.n { "Matches since startup" } }
                @for (rule, match_count) in &status.rule_match_counts { tr { td { (rule) } td.n { (match_count) } } }
            }
        }
    };
    markup.into_string()
}
