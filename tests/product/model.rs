//! Model tests: apply random writes, rotations and crashes, and compare each scrape response with
//! the lines written.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, LazyLock};

use ctrlog::testing::Rules;
use proptest::prelude::*;

use crate::fixture::{FollowerFixture, create_seeded_config, get_distant_deadline, load_rules};
use crate::support::compress_by_extension;

/// Each line adds a unique number, so a lost line and a duplicated line cannot cancel out.
const RULES: &str = r"
metrics:
  hits_total: {type: counter}
  numbers_total: {type: counter}
rules:
  - name: hit
    match: {message: '^hit (?<number>[0-9]+) end$'}
    record: [{metric: hits_total}, {metric: numbers_total, value: $number}]
";

#[derive(Clone, Copy, Debug)]
enum Step {
    Write(u32),
    PartialLine,
    /// Renames the log. The writer keeps its file handle until `Reopen`.
    Rename,
    Reopen,
    Copy,
    /// Truncates the log. Lines that are missing from the latest `Copy` are scraped first.
    Truncate,
    Compress,
    RemoveOldest,
    Delete,
    /// Copies the log to an unrelated name with this extension, which selects the compression.
    Backup(&'static str),
    /// Moves the oldest rotation to an unrelated name with this extension.
    ArchiveOldest(&'static str),
    /// Rewrites the log with only this number of trailing lines.
    KeepLast(usize),
    Poll,
    Rescan,
    Scrape,
    Reload,
    Crash,
    Wait(i64),
}

fn generate_step() -> impl Strategy<Value = Step> {
    use Step::*;
    let other_steps = [
        PartialLine,
        Rename,
        Rename,
        Reopen,
        Reopen,
        Copy,
        Truncate,
        Compress,
        RemoveOldest,
        Delete,
        Backup("bak"),
        Backup("log.zst"),
        ArchiveOldest("log"),
        ArchiveOldest("log.xz"),
        KeepLast(3),
        Poll,
        Poll,
        Rescan,
        Scrape,
        Reload,
        Crash,
        Wait(1),
        Wait(70),
    ];
    prop_oneof![6 => (1..5u32).prop_map(Write), 1 => (100..12_000u32).prop_map(Write), 20 => proptest::sample::select(other_steps.to_vec())]
}

struct LogModel {
    fixture: FollowerFixture,
    /// The writer's handle, and whether its file still has the log's name.
    writer: Option<(File, bool)>,
    /// The unwritten remainder of a partial line.
    pending_line_suffix: Option<String>,
    written_line_count: u64,
    /// The suffix of each rotation, newest first, numbered as logrotate does.
    rotation_suffixes: Vec<&'static str>,
    /// The number of writes since the newest rotation was copied from the log, if it is a copy.
    written_since_copy: Option<u64>,
    banner: &'static str,
    /// The number of writers identified by line prefixes, or 0 for no prefix.
    writer_count: u64,
    /// The number of files created by `write_backup`.
    backup_count: usize,
}

impl LogModel {
    /// Returns line `number` without its last three bytes. The timestamp is unique to the line.
    fn format_line_start(&self, number: u64) -> String {
        let prefix =
            number.checked_rem(self.writer_count).map(|pod| format!("cart-{pod} manager "));
        format!("{}I0412 09:15:00.{number:06} 1 a.go:1] hit {number} e", prefix.unwrap_or_default())
    }

    fn write_backup(&mut self, source_name: &str, extension: &str) {
        self.backup_count += 1;
        let name = format!("old/{}x.{extension}", self.backup_count);
        self.fixture.directory.write(
            &name,
            compress_by_extension(&name, self.fixture.directory.read(source_name).as_bytes()),
        );
    }

    fn write_text(&mut self, text: &str) {
        let (file, _) = self.writer.get_or_insert_with(|| {
            let mut file = self.fixture.directory.open("a.log");
            file.write_all(self.banner.as_bytes()).unwrap();
            (file, true)
        });
        file.write_all(text.as_bytes()).unwrap();
    }

    fn write_lines(&mut self, line_count: u32) {
        let mut text = String::new();
        if let Some(suffix) = self.pending_line_suffix.take() {
            text = suffix;
            self.written_line_count += 1;
        }
        text.extend(
            (1..=u64::from(line_count))
                .map(|line| self.format_line_start(self.written_line_count + line) + "nd\n"),
        );
        self.written_line_count += u64::from(line_count);
        if !text.is_empty() {
            self.write_text(&text);
            self.written_since_copy = self.written_since_copy.map(|lines| lines + 1);
        }
    }

    fn format_rotation_name(&self, index: usize) -> String {
        format!("a.log.{}{}", index + 1, self.rotation_suffixes[index])
    }

    fn shift_rotations(&mut self) {
        for index in (0..self.rotation_suffixes.len()).rev() {
            self.fixture.directory.rename(
                &self.format_rotation_name(index),
                &format!("a.log.{}{}", index + 2, self.rotation_suffixes[index]),
            );
        }
        self.rotation_suffixes.insert(0, "");
    }

    fn assert_totals(&mut self) {
        let metrics = self.fixture.scrape_metrics();
        assert_eq!(metrics.get_total("hits_total"), self.written_line_count as f64);
        assert_eq!(
            metrics.get_total("numbers_total"),
            (self.written_line_count * (self.written_line_count + 1) / 2) as f64
        );
        for pod in 0..self.writer_count {
            let expected_count = (1..=self.written_line_count)
                .filter(|number| number % self.writer_count == pod)
                .count();
            assert_eq!(
                metrics.get_total(&format!(r#"hits_total{{pod="cart-{pod}"}}"#)),
                expected_count as f64
            );
        }
        assert_eq!(self.fixture.get_error_count(), 0);
    }

    fn apply_step(&mut self, step: Step) {
        let (has_log, is_writing_rotation) =
            (matches!(self.writer, Some((_, true))), matches!(self.writer, Some((_, false))));
        let is_copied = self.written_since_copy.is_some();
        match step {
            Step::Write(line_count) => self.write_lines(line_count),
            Step::PartialLine if self.pending_line_suffix.is_none() => {
                self.write_text(&self.format_line_start(self.written_line_count + 1));
                self.pending_line_suffix = Some("nd\n".into());
                self.written_since_copy = self.written_since_copy.map(|lines| lines + 1);
            }
            Step::Rename if has_log && !is_copied => {
                self.shift_rotations();
                self.fixture.directory.rename("a.log", "a.log.1");
                self.writer.as_mut().unwrap().1 = false;
            }
            Step::Reopen if is_writing_rotation => {
                self.write_lines(0);
                self.writer = None;
                self.write_text("");
            }
            Step::Copy if has_log && !is_copied => {
                self.write_lines(0);
                self.shift_rotations();
                self.fixture.directory.copy("a.log", "a.log.1");
                self.written_since_copy = Some(0);
            }
            Step::Truncate if has_log => {
                self.write_lines(0);
                // Lines that are missing from the copy are counted only if they are read before the
                // truncation.
                if self.written_since_copy.take() != Some(0) {
                    self.assert_totals();
                }
                self.fixture.directory.write("a.log", self.banner);
            }
            Step::Compress => {
                let first_index = usize::from(is_writing_rotation || is_copied);
                if let Some(index) = (first_index..self.rotation_suffixes.len())
                    .rfind(|&index| self.rotation_suffixes[index].is_empty())
                {
                    self.fixture.directory.compress_file(&self.format_rotation_name(index));
                    self.rotation_suffixes[index] = ".gz";
                }
            }
            Step::RemoveOldest if self.rotation_suffixes.len() > 1 => {
                self.assert_totals();
                self.fixture
                    .directory
                    .remove(&self.format_rotation_name(self.rotation_suffixes.len() - 1));
                self.rotation_suffixes.pop();
            }
            Step::Delete if has_log && !is_copied => {
                self.assert_totals();
                self.write_lines(1);
                self.fixture.directory.remove("a.log");
                self.assert_totals();
                self.writer = None;
                self.write_text("");
            }
            Step::Backup(extension) if has_log => {
                self.write_lines(1);
                self.write_backup("a.log", extension);
            }
            Step::ArchiveOldest(extension)
                if self.rotation_suffixes.len() > 1
                    && self.rotation_suffixes.last() == Some(&"") =>
            {
                // The new name does not identify the source and may match no input, so the follower
                // must read the file before the move.
                self.assert_totals();
                let oldest = self.format_rotation_name(self.rotation_suffixes.len() - 1);
                self.write_backup(&oldest, extension);
                self.fixture.directory.remove(&oldest);
                self.rotation_suffixes.pop();
            }
            Step::KeepLast(line_count) if has_log && !is_copied => {
                self.write_lines(line_count as u32 + 1);
                self.assert_totals();
                let log = self.fixture.directory.read("a.log");
                let lines: Vec<_> = log.split_inclusive('\n').collect();
                self.fixture.directory.write("a.log", lines[lines.len() - line_count..].concat());
            }
            Step::Poll => self.fixture.poll_files(),
            Step::Rescan => {
                self.fixture.get_or_start_follower().rescan_inputs(get_distant_deadline())
            }
            Step::Scrape => self.assert_totals(),
            Step::Reload => {
                self.fixture.get_or_start_follower().reload_rules(load_rules("none", RULES))
            }
            Step::Crash => self.fixture.simulate_crash(),
            Step::Wait(seconds) => {
                // Complete any partial line, because a real writer does not pause mid-line.
                self.write_lines(0);
                self.fixture.skip_seconds(seconds);
            }
            _ => {}
        }
    }
}

proptest! {
    #![proptest_config(create_seeded_config(400))]

    #[test]
    fn every_line_is_counted_once(
        input in proptest::sample::select(&["a.log", "a.log*", "*.log", "."][..]),
        banner in proptest::sample::select(&["", "every file opens with this line\n"][..]),
        writer_count in proptest::sample::select(&[0, 3][..]),
        steps in proptest::collection::vec(generate_step(), 1..50),
    ) {
        static COMPILED_RULES: LazyLock<Arc<Rules>> = LazyLock::new(|| Arc::new(load_rules("none", RULES)));
        let fixture = FollowerFixture::with_rules(input, Arc::clone(&COMPILED_RULES));
        let mut model = LogModel { fixture, writer: None, pending_line_suffix: None, written_line_count: 0, rotation_suffixes: Vec::new(), written_since_copy: None, banner, writer_count, backup_count: 0 };
        model.write_text("");
        model.assert_totals();
        for step in steps {
            model.apply_step(step);
        }
        model.assert_totals();
    }
}

/// Determines a rotation's file name from its sequence number.
#[derive(Clone, Copy, Debug)]
enum NamingScheme {
    Lumberjack,
    Dated,
    Numbered,
    /// No two names share a pattern.
    Arbitrary,
}

impl NamingScheme {
    fn format_name(self, number: usize) -> String {
        match self {
            Self::Lumberjack => format!("a-2025-04-12T09-15-00.{number:03}.log"),
            Self::Dated => format!("a-2025-04-12_{number}.log"),
            Self::Numbered => format!("segment{number}"),
            Self::Arbitrary => format!("{}.txt", "z".repeat(number + 1)),
        }
    }
}

/// The writes, rotations and failures between two scrapes.
#[derive(Clone, Debug)]
struct RotationRound {
    /// The number of lines written before each rotation.
    line_counts: Vec<u64>,
    /// The number of lines in the current file at the scrape.
    current_line_count: u64,
    has_restart: bool,
    /// Whether the round's second file is deleted before it is read, along with all older files.
    has_loss: bool,
    elapsed_seconds: i64,
}

fn generate_round() -> impl Strategy<Value = RotationRound> {
    let line_counts = proptest::collection::vec(2..40u64, 0..4);
    let elapsed_seconds = proptest::sample::select(&[0, 0, 70][..]);
    (line_counts, 0..3u64, any::<bool>(), proptest::bool::weighted(0.3), elapsed_seconds).prop_map(
        |(line_counts, current_line_count, has_restart, has_loss, elapsed_seconds)| RotationRound {
            has_loss: has_loss && line_counts.len() == 3,
            line_counts,
            current_line_count,
            has_restart,
            elapsed_seconds,
        },
    )
}

/// A log that a rotator renames, compresses and deletes, in the same directory as an unrelated log.
struct RotatorModel {
    fixture: FollowerFixture,
    naming_scheme: NamingScheme,
    is_compressed: bool,
    /// The names of the existing rotations, oldest first.
    rotation_names: Vec<String>,
    rotation_count: usize,
    last_line_number: u64,
    expected_sum: u64,
}

impl RotatorModel {
    /// Appends `line_count` lines to both logs. The expected sum includes the new lines of `a.log`
    /// only if `is_counted` is true.
    fn append_lines(&mut self, line_count: u64, is_counted: bool) {
        let format_line =
            |number, value| format!("I0412 09:15:00.{number:06} 1 a.go:1] hit {value} end\n");
        let numbers = self.last_line_number + 1..=self.last_line_number + line_count;
        let text: String = numbers.clone().map(|number| format_line(number, number)).collect();
        self.fixture.directory.append("a.log", text);
        let text: String = numbers.clone().map(|number| format_line(number, 1_000_000)).collect();
        self.fixture.directory.append("other.log", text);
        self.last_line_number += line_count;
        if is_counted {
            self.expected_sum += numbers.sum::<u64>();
        }
    }

    fn rotate_logs(&mut self) {
        let mut name = self.naming_scheme.format_name(self.rotation_count);
        self.rotation_count += 1;
        self.fixture.directory.rename("other.log", &format!("other-{name}"));
        self.fixture.directory.rename("a.log", &name);
        self.append_lines(0, true);
        if self.is_compressed {
            self.fixture.directory.compress_file(&name);
            name += ".gz";
        }
        self.rotation_names.push(name);
    }

    fn run_round(&mut self, round: &RotationRound) {
        if round.has_restart {
            self.fixture.simulate_crash();
        }
        let gap_count = if round.has_restart { 0 } else { self.fixture.get_gap_count() };
        for (index, &line_count) in round.line_counts.iter().enumerate() {
            // A file that is deleted before the scrape is readable only through an open file
            // handle.
            let is_lost = round.has_loss && (index == 1 || index == 0 && round.has_restart);
            self.append_lines(line_count, !is_lost);
            self.rotate_logs();
            if round.has_loss && index == 1 {
                for name in self.rotation_names.drain(..) {
                    self.fixture.directory.remove(&name);
                }
            }
        }
        self.append_lines(round.current_line_count, true);
        assert_eq!(
            self.fixture.scrape_metrics().get_total("numbers_total"),
            self.expected_sum as f64
        );
        assert_eq!(self.fixture.get_gap_count() - gap_count, u64::from(round.has_loss));
        assert_eq!(self.fixture.get_error_count(), 0);
        self.fixture.skip_seconds(round.elapsed_seconds);
    }
}

proptest! {
    #![proptest_config(create_seeded_config(200))]

    #[test]
    fn a_gap_is_reported_exactly_when_a_rotation_is_lost(
        naming_scheme in proptest::sample::select(
            &[NamingScheme::Lumberjack, NamingScheme::Dated, NamingScheme::Numbered, NamingScheme::Arbitrary][..],
        ),
        is_compressed: bool,
        mut rounds in proptest::collection::vec(generate_round(), 1..6),
    ) {
        static COMPILED_RULES: LazyLock<Arc<Rules>> = LazyLock::new(|| Arc::new(load_rules("none", RULES)));
        let fixture = FollowerFixture::with_rules("a.log", Arc::clone(&COMPILED_RULES));
        let mut model = RotatorModel { fixture, naming_scheme, is_compressed, rotation_names: Vec::new(), rotation_count: 0, last_line_number: 0, expected_sum: 0 };
        model.append_lines(2, true);
        model.fixture.scrape_metrics();
        // The follower infers the naming scheme from one observed rotation.
        model.rotate_logs();
        model.fixture.scrape_metrics();
        for round in &mut rounds {
            // After a loss, the follower cannot identify a file with an arbitrary name as a
            // rotation.
            round.has_loss &= !matches!(naming_scheme, NamingScheme::Arbitrary);
            model.run_round(round);
        }
    }
}
