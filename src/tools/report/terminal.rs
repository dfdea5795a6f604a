//! Renders a report as terminal text.

use anstyle::{AnsiColor, Style};

use super::display::MAX_EPISODE_COUNT;
use super::{Evidence, MetricSummary, Report};
use crate::rules::Severity;
use crate::text::{self, elide_middle};

const SPARKLINE_COLUMN_COUNT: usize = 24;
const SPARKLINE_CHARACTERS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Accumulates the output lines.
struct TerminalRenderer<'s> {
    report: &'s Report,
    is_coloured: bool,
    lines: Vec<String>,
}

impl TerminalRenderer<'_> {
    fn apply_style(&self, style: Style, text: &str) -> String {
        if self.is_coloured { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }

    /// Appends a section, unless `lines` is empty.
    fn add_section(&mut self, heading: &str, lines: Vec<String>) {
        if !lines.is_empty() {
            self.lines.push(format!("\n{}", self.apply_style(Style::new().bold(), heading)));
            self.lines.extend(lines.iter().map(|line| format!("  {line}").trim_end().to_owned()));
        }
    }

    fn format_severity(&self, severity: Severity) -> String {
        let colour = [AnsiColor::Red, AnsiColor::Yellow, AnsiColor::Blue, AnsiColor::Green]
            [severity as usize];
        self.apply_style(colour.on_default().bold(), &format!("{:<8}", severity.name()))
    }

    fn format_location(&self, evidence: &Evidence) -> String {
        self.apply_style(
            Style::new().dimmed(),
            &format!("{}:{}", self.report.to_relative_path(&evidence.file), evidence.line),
        )
    }

    fn format_evidence(&self, evidence: &Evidence) -> String {
        format!("{}: {}", self.format_location(evidence), evidence.text)
    }

    fn format_episodes(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for episode in self.report.top_episodes() {
            lines.push(format!("{} {}", self.format_severity(episode.severity), episode.summary));
            for step in episode.top_steps() {
                let start_time = self.report.format_clock_time(step.start.micros);
                lines.push(format!(
                    "{:9}{start_time} {} ({})",
                    "",
                    step.heading,
                    self.format_location(&step.evidence)
                ));
            }
            if let Some(cause) = episode.steps.iter().find(|step| step.is_cause) {
                lines.push(format!("{:9}cause:   {}", "", elide_middle(&cause.evidence.text, 200)));
            }
        }
        let omitted = self.report.episodes.len().saturating_sub(MAX_EPISODE_COUNT);
        if omitted > 0 {
            lines.push(format!("(and {omitted} more, which --json lists)"));
        }
        lines
    }

    fn format_findings(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (finding, omitted) in self.report.top_findings() {
            lines.push(format!("{} {}", self.format_severity(finding.severity), finding.heading()));
            let omitted = (omitted > 0)
                .then(|| format!("(and {omitted} more of this finding, which --json lists)"));
            let detail_lines =
                [self.report.format_details(finding), self.format_evidence(&finding.evidence)]
                    .into_iter()
                    .chain(omitted);
            lines.extend(detail_lines.map(|line| format!("{:9}{line}", "")));
        }
        lines
    }

    fn format_metrics(&self) -> Vec<String> {
        let width = self.report.metrics.iter().map(|metric| metric.name.len()).max().unwrap_or(0);
        let line = |metric: &MetricSummary| {
            format!(
                "{:<width$} {:>7}  {}  {}",
                metric.name,
                metric.total(),
                self.report.render_sparkline(metric),
                metric.format_statistics()
            )
        };
        self.report.metrics.iter().map(line).collect()
    }
}

impl Report {
    pub fn to_terminal_text(&self, is_coloured: bool) -> String {
        let mut renderer = TerminalRenderer { report: self, is_coloured, lines: Vec::new() };
        renderer.lines.push(format!(
            "{}: {}",
            renderer.apply_style(Style::new().bold(), &self.title()),
            self.format_extent()
        ));
        renderer.lines.extend(self.notice.iter().map(|notice| format!("\n{notice}")));
        renderer.lines.extend(self.read_errors.iter().map(|error| format!("Read error: {error}")));
        renderer.add_section("Episodes", renderer.format_episodes());
        renderer.add_section(
            "Changes compared with the period before --since",
            self.changes
                .iter()
                .map(|change| format!("{}: {}", change.title, change.format_statistics()))
                .collect(),
        );
        renderer.add_section("Findings", renderer.format_findings());
        if self.findings.is_empty() && self.notice.is_none() {
            renderer
                .lines
                .push(format!("\n{}", renderer.apply_style(Style::new().bold(), "No findings")));
        }
        let leases = self.leases.iter().take(10).map(|lease| {
            format!(
                "{}: {}",
                text::escape_unprintable(lease.name.as_bytes()),
                self.format_holders(lease)
            )
        });
        renderer.add_section("Lease holders", leases.collect());
        let objects = self.objects.iter().map(|object| {
            format!("{:>6} {}: {}", object.count, object.title, self.format_object(object))
        });
        renderer.add_section("Most frequent objects", objects.collect());
        renderer.add_section("Metrics", renderer.format_metrics());
        let count_suffix = if self.unexplained_counts_are_minimums { "+" } else { "" };
        let unexplained = self.unexplained.iter().map(|group| {
            format!(
                "{:>6}{count_suffix} {:<7} {}",
                group.count,
                group.level,
                renderer.format_evidence(&group.evidence)
            )
        });
        renderer.add_section("Warnings and errors that no rule explains", unexplained.collect());
        let not_logged = self
            .not_logged
            .iter()
            .map(|signal| format!("{} needs {}", signal.metric, signal.needs));
        renderer.add_section("Metrics that may need a higher log verbosity", not_logged.collect());
        renderer.lines.join("\n") + "\n"
    }

    /// Renders a counter's sum, or another metric's maximum, for each column of the report's span.
    fn render_sparkline(&self, metric: &MetricSummary) -> String {
        let Some(span) = self.span() else { return String::new() };
        let columns = metric.timeline.aggregate_columns(span, SPARKLINE_COLUMN_COUNT);
        let heights: Vec<_> = columns
            .iter()
            .map(|column| {
                column.map(|bin| if metric.quantiles.is_some() { bin.max } else { bin.sum })
            })
            .collect();
        let max_height = heights.iter().flatten().copied().fold(0.0, f64::max);
        heights
            .iter()
            .map(|height| {
                height.map_or(' ', |height| {
                    SPARKLINE_CHARACTERS[((height / max_height * 7.0).round() as usize).min(7)]
                })
            })
            .collect()
    }
}
