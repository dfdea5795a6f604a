//! Migrates state of format 1: a header, these types encoded with postcard, and a checksum.
//!
//! postcard is not self-describing, so the order of the fields here must never change.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::rules::{MetricKind, Rules};
use crate::saved::{self, Bytes};
use crate::series::LABEL_END;
use crate::time::Micros;

pub(super) const HEADER: &[u8] = b"ctrlog state 1\n";

#[derive(Deserialize)]
struct State {
    last_rescan_time: Option<Micros>,
    generation: u32,
    /// Each scraper's identity, with the generation of its last scrape response.
    scrapers: Vec<(u64, u32)>,
    sources: Vec<Source>,
}

#[derive(Deserialize)]
struct Source {
    name: String,
    container: Option<[String; 3]>,
    is_in_history: bool,
    log_paths: Vec<LogPath>,
    cursors: Vec<Cursor>,
    run: u64,
    has_gap: bool,
    fragments: [Option<PartialRecord>; 2],
    open: Vec<PartialRecord>,
    last_prefix: Vec<u8>,
    clock: Clock,
    timers: Vec<(u64, LruEntries<saved::RecordTime>)>,
    repeats: Vec<(u64, DeduplicationState)>,
    rows: Vec<SeriesTable>,
}

/// The events by key, and the total event count.
type DeduplicationState = (LruEntries<Vec<DeduplicationEntry>>, usize);

#[derive(Deserialize)]
struct LogPath {
    configured_path: OsString,
    resolved_path: OsString,
    file_name_filter: Option<Vec<OsString>>,
    run: u64,
}

#[derive(Deserialize)]
struct Cursor {
    id: Option<(u64, u64, Option<Micros>)>,
    offset: u64,
    skipping: bool,
    marks: Vec<(u64, u64)>,
    copy_size: Option<u64>,
    is_current: bool,
    run: u64,
    finished: Option<(u64, Micros)>,
    has_half_line: bool,
    lost_at: Option<Micros>,
}

#[derive(Deserialize)]
struct PartialRecord {
    text: Vec<u8>,
    timestamp: Vec<u8>,
    origin: Vec<u8>,
    stream: usize,
    line_number: u64,
    too_long: bool,
}

#[derive(Deserialize)]
struct Clock {
    last_timestamp: Vec<u8>,
    anchor: Option<Micros>,
    year_guessed: bool,
    learned_offset: Option<Micros>,
    offset_confirmed: bool,
    today: Option<(i8, i8, Micros)>,
    _correction: Micros,
}

/// Maps (writer prefix hash, key hash) to a write sequence number and a value.
type LruEntries<V> = (BTreeMap<(u64, u64), (u64, V)>, u64);

type DeduplicationEntry = (saved::RecordTime, Option<u64>, Vec<u64>, u64);

#[derive(Deserialize)]
struct SeriesTable {
    shape: u64,
    width: usize,
    keys: Vec<u8>,
    key_ends: Vec<usize>,
    values: Vec<f64>,
    exposure_generations: Vec<u32>,
    _unset: usize,
}

/// Converts `file` to the current types. Returns `None` if the file is corrupt.
pub(super) fn migrate(file: &[u8], rules: &Rules) -> Option<(saved::Exporter, Vec<saved::Stream>)> {
    let (content, _) = file
        .split_last_chunk()
        .filter(|(content, checksum)| xxh3_64(content).to_le_bytes() == **checksum)?;
    let State { last_rescan_time, generation, scrapers, sources } =
        postcard::from_bytes(content.strip_prefix(HEADER)?).ok()?;
    let scrapers = scrapers
        .into_iter()
        .map(|(identity, page)| saved::Scraper { identity, response_generations: vec![page; 2] });
    // A scraper may have received the value of any exposed series, so all generations are released.
    let exporter = saved::Exporter {
        created_at: None,
        last_rescan_time,
        generation,
        released_generation: generation,
        scrapers: scrapers.collect(),
    };
    Some((
        exporter,
        sources
            .into_iter()
            .map(|source| source.migrate(rules, last_rescan_time.unwrap_or(0)))
            .collect(),
    ))
}

impl Source {
    fn migrate(self, rules: &Rules, last_rescan_time: Micros) -> saved::Stream {
        let [namespace, pod, container] =
            self.container.map_or_else(Default::default, |names| names.map(Some));
        let default_writer_hash = xxh3_64(&[]);
        let mut by_writer = BTreeMap::<u64, saved::RuleState>::new();
        let writer = |hash: u64| if container.is_some() { default_writer_hash } else { hash };
        for (rule, timers) in self.timers {
            for (hash, entries) in split_by_writer(timers, |record_time| record_time) {
                by_writer.entry(writer(hash)).or_default().start_times.push((rule, entries));
            }
        }
        let migrate_entry = |(record_time, detail_hash, statement_hashes, event_count)| {
            saved::DeduplicatedEvent { record_time, detail_hash, statement_hashes, event_count }
        };
        for (rule, (events, _)) in self.repeats {
            for (hash, entries) in split_by_writer(events, |events: Vec<DeduplicationEntry>| {
                events.into_iter().map(migrate_entry).collect()
            }) {
                by_writer
                    .entry(writer(hash))
                    .or_default()
                    .deduplicated_events
                    .push((rule, entries));
            }
        }
        let rule_state = by_writer.remove(&default_writer_hash).unwrap_or_default();

        // Gauges that several writers shared are dropped, because no rule would set or clear them
        // again.
        let metric = |rows: &SeriesTable| {
            rules.metrics.iter().find(|metric| metric.schema_hash == rows.shape)
        };
        let is_shared = |rows: &SeriesTable| {
            !by_writer.is_empty()
                && metric(rows).is_some_and(|metric| metric.kind == MetricKind::Gauge)
        };
        let has_event_counts = |rows: &SeriesTable| {
            let mut recording_rules = rules.rules.iter().filter(|rule| {
                rule.actions
                    .iter()
                    .any(|action| rules.metrics[action.target.metric].schema_hash == rows.shape)
            });
            rows.values.iter().any(|value| value.abs() > 0.0)
                && recording_rules.any(|rule| !rule.counts_by_level)
        };
        let Clock {
            last_timestamp,
            anchor: reference_time,
            year_guessed: is_year_inferred,
            learned_offset,
            offset_confirmed: is_offset_confirmed,
            today: cached_date,
            ..
        } = self.clock;
        let source = saved::Source {
            has_matched: self.rows.iter().any(has_event_counts),
            timestamp_state: saved::TimestampState {
                last_timestamp: Bytes(last_timestamp),
                reference_time,
                is_year_inferred,
                has_inferred: true,
                learned_offset,
                is_offset_confirmed,
                cached_date,
            },
            rule_state,
            series: self
                .rows
                .iter()
                .filter(|rows| !is_shared(rows))
                .map(|rows| rows.migrate(last_rescan_time))
                .collect(),
            ..Default::default()
        };
        let last_run = self.cursors.last().map(|cursor| cursor.run);
        saved::Stream {
            identity: saved::Identity { name: self.name, namespace, pod, container },
            is_reading_backlog: self.is_in_history,
            unmatched_since: None,
            checkpoint: saved::Checkpoint::Files(saved::Files {
                paths: self.log_paths.into_iter().map(LogPath::migrate).collect(),
                run_number: self.run,
                has_gap: self.has_gap,
            }),
            queued_audit_events: None,
            audit_queues: BTreeMap::new(),
            audit_leases: BTreeMap::new(),
            event_ids: Vec::new(),
            baselines: Vec::new(),
            assembler: saved::Assembler {
                stack_traces: saved::StackTraceState::default(),
                fragments: self
                    .fragments
                    .into_iter()
                    .flatten()
                    .map(PartialRecord::migrate)
                    .collect(),
                open_records: self.open.into_iter().map(PartialRecord::migrate).collect(),
                prefixes: vec![Bytes(self.last_prefix)],
            },
            unassigned_rule_state: by_writer.into_iter().collect(),
            files: self.cursors.into_iter().map(|cursor| cursor.migrate(last_run)).collect(),
            sources: vec![source],
        }
    }
}

/// Groups `entries` by writer hash, oldest first.
fn split_by_writer<V, T>(
    (entries, _): LruEntries<V>,
    migrate: impl Fn(V) -> T,
) -> BTreeMap<u64, Vec<(u64, T)>> {
    let mut entries = Vec::from_iter(entries);
    let mut by_writer = BTreeMap::<_, Vec<_>>::new();
    entries.sort_by_key(|(_, (sequence_number, _))| *sequence_number);
    for ((writer, key), (_, value)) in entries {
        by_writer.entry(writer).or_default().push((key, migrate(value)));
    }
    by_writer
}

impl LogPath {
    fn migrate(self) -> saved::LogPath {
        let bytes = |name: OsString| Bytes(name.into_vec());
        let file_name_filter =
            self.file_name_filter.map(|names| names.into_iter().map(bytes).collect());
        saved::LogPath {
            input_path: bytes(self.configured_path),
            resolved_path: bytes(self.resolved_path),
            requested_rotations: file_name_filter,
            run_number: self.run,
            ..Default::default()
        }
    }
}

impl Cursor {
    fn migrate(self, last_run: Option<u64>) -> saved::File {
        let Self {
            id,
            offset,
            skipping: is_skipping_line,
            marks: offset_hashes,
            copy_size,
            is_current,
            run: run_number,
            finished: metadata_at_eof,
            has_half_line: has_partial_line,
            lost_at: missing_since,
        } = self;
        saved::File {
            // The first entry of `offset_hashes` is at the end of the first line. Its hash covers
            // the whole line if the line is at most 1024 bytes long.
            head_fingerprint: offset_hashes
                .first()
                .filter(|(offset, _)| *offset <= 1024)
                .map(|(_, hash)| (*hash, None)),
            position: saved::Position { offset, is_skipping_line, offset_hashes },
            is_complete: metadata_at_eof.is_some() && Some(run_number) != last_run,
            id,
            copy_size,
            is_current,
            run_number,
            metadata_at_eof,
            has_partial_line,
            missing_since,
            ..Default::default()
        }
    }
}

impl PartialRecord {
    fn migrate(self) -> saved::PartialRecord {
        // A syslog origin such as `node-a k3s[812]` includes the PID; stern and kubectl prefixes do
        // not.
        let (writer, process) = match self
            .origin
            .strip_suffix(b"]")
            .and_then(|origin| origin.split_at_checked(memchr::memrchr(b'[', origin)?))
        {
            Some((writer, process)) => (writer, &process[1..]),
            None => (&self.origin[..], &[][..]),
        };
        saved::PartialRecord {
            writer: writer.into(),
            process: process.into(),
            is_pod: process.is_empty(),
            text: Bytes(self.text),
            timestamp: Bytes(self.timestamp),
            is_stderr: self.stream == 1,
            line_number: self.line_number,
            is_too_long: self.too_long,
        }
    }
}

impl SeriesTable {
    fn migrate(&self, last_rescan_time: Micros) -> saved::Series {
        let mut series = saved::Series { schema_hash: self.shape, ..Default::default() };
        let mut start = 0;
        for (row_index, (&end, values)) in
            self.key_ends.iter().zip(self.values.chunks_exact(self.width.max(1))).enumerate()
        {
            let key = self.keys.get(std::mem::replace(&mut start, end)..end).unwrap_or_default();
            if values[0].is_nan() {
                continue;
            }
            let key = key.iter().map(|&byte| {
                if byte == LABEL_END { saved::Series::LABEL_TERMINATOR as u8 } else { byte }
            });
            series.labels.push(String::from_utf8_lossy(&key.collect::<Vec<_>>()).into_owned());
            series.values.extend(values.iter().map(|value| value.clamp(f64::MIN, f64::MAX)));
            series.exposure_states.push(self.exposure_generations.get(row_index).map_or(
                saved::ExposureState::FirstEvent(last_rescan_time),
                |exposure_generations| saved::ExposureState::Exposed(*exposure_generations),
            ));
        }
        series
    }
}
