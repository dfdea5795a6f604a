//! Generates the pack list and the metrics reference from the built-in packs.

use std::fmt::Write;

use crate::rules::{PACKS, Pack, Rules};

/// The metrics that a pack's rules record.
fn collect_pack_metrics<'r>(pack: &Pack, rules: &'r Rules) -> indexmap::IndexSet<&'r str> {
    let pack_rules = rules
        .rules
        .iter()
        .filter(|rule| rule.location.file().strip_suffix(".yaml") == Some(pack.name));
    pack_rules
        .flat_map(|rule| &rule.actions)
        .map(|action| rules.metrics[action.target.metric].name.as_str())
        .collect()
}

/// Formats each pack with its metrics, for a terminal.
pub fn format_pack_list(rules: &Rules) -> String {
    let mut list = String::new();
    for pack in PACKS {
        let _ = writeln!(list, "{}: {}", pack.name, pack.description());
        list.extend(collect_pack_metrics(pack, rules).iter().map(|metric| format!("  {metric}\n")));
    }
    list
}

/// Formats the tables of the metrics reference in Markdown. `self_metrics` yields the name, label
/// and help text of each metric about the exporter itself.
pub fn format_metric_tables<'o>(
    rules: &Rules,
    self_metrics: impl Iterator<Item = (&'o str, Option<&'o str>, &'o str)>,
) -> String {
    let format_code_list = |names: &mut dyn Iterator<Item = &str>| {
        names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
    };
    let mut markdown =
        "## From the logs\n\n| Metric | Type | Labels | Meaning | Packs |\n|---|---|---|---|---|\n"
            .to_owned();
    for metric in &rules.metrics {
        let labels = format_code_list(&mut metric.labels.iter().map(String::as_str));
        let packs = format_code_list(
            &mut PACKS
                .iter()
                .filter(|pack| collect_pack_metrics(pack, rules).contains(metric.name.as_str()))
                .map(|pack| pack.name),
        );
        let requirement = metric
            .required_logging
            .as_ref()
            .map_or(String::new(), |requirement| format!(" Needs {requirement}."));
        let _ = writeln!(
            markdown,
            "| `{}` | {} | {labels} | {}{requirement} | {packs} |",
            metric.name,
            metric.kind.name(),
            metric.help
        );
    }
    markdown.push_str(
        "\n## Projects\n\n| Pack | Reads | Signals, each after `controller_` |\n|---|---|---|\n",
    );
    for pack in PACKS {
        let metrics = collect_pack_metrics(pack, rules);
        let signals = format_code_list(
            &mut metrics.iter().map(|name| name.trim_start_matches("controller_")),
        );
        let _ = writeln!(markdown, "| `{}` | {} | {signals} |", pack.name, pack.description());
    }
    markdown.push_str("\n## Buckets\n\n| Histogram | Upper bounds |\n|---|---|\n");
    for metric in rules.metrics.iter().filter(|metric| !metric.buckets.is_empty()) {
        let bounds: Vec<_> = metric.buckets.iter().map(f64::to_string).collect();
        let _ = writeln!(markdown, "| `{}` | {} |", metric.name, bounds.join(", "));
    }
    markdown.push_str("\n## The exporter's own\n\n| Metric | Labels | Meaning |\n|---|---|---|\n");
    for (name, label, help) in self_metrics {
        let _ = writeln!(
            markdown,
            "| `{}` | {} | {} |",
            name,
            format_code_list(&mut label.into_iter()),
            help
        );
    }
    markdown
}
