//! Converts saved state to and from journal **parts**: named JSON values that are rewritten only
//! when they change. Part names are part of the state format.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use super::journal::{OPTIONAL_PART_PREFIX, Parts};
use crate::saved;

/// The name of the journal group that stores the exporter's state. It cannot collide with a
/// stream's group, because no stream has an empty name.
pub(super) const EXPORTER_GROUP: &str = "";

fn serialize_part(name: String, value: &impl Serialize) -> (String, Vec<u8>) {
    // Serialization cannot fail, because the saved types have only lists and string keys.
    (name, serde_json::to_vec(value).unwrap_or_default())
}

fn deserialize_parts<T: DeserializeOwned>(
    parts: &Parts,
    prefix: &str,
) -> serde_json::Result<Vec<T>> {
    let matching_parts =
        parts.range(prefix.to_owned()..).take_while(|(name, _)| name.starts_with(prefix));
    matching_parts.map(|(_, json)| serde_json::from_slice(json)).collect()
}

pub(super) fn serialize_exporter(exporter: &saved::Exporter) -> Parts {
    [serialize_part("exporter".into(), exporter)].into()
}

pub(super) fn deserialize_exporter(parts: &Parts) -> saved::Exporter {
    deserialize_parts(parts, "exporter")
        .ok()
        .and_then(|mut exporters| exporters.pop())
        .unwrap_or_default()
}

pub(super) fn serialize_stream(stream: &saved::Stream) -> Parts {
    let mut parts = Parts::from([serialize_part("stream".into(), stream)]);
    parts.extend(
        stream
            .files
            .iter()
            .enumerate()
            .map(|(index, file)| serialize_part(format!("file {index:06}"), file)),
    );
    for chunk @ (sequence, _) in &stream.event_ids {
        parts.extend([serialize_part(format!("events {sequence:016x}"), chunk)]);
    }
    for table in &stream.baselines {
        parts.extend([serialize_part(format!("baselines {:016x}", table.table_hash), table)]);
    }
    for source in &stream.sources {
        let id = compute_source_id(source);
        parts.extend([
            serialize_part(format!("source {id}"), source),
            serialize_part(format!("{OPTIONAL_PART_PREFIX} {id}"), &source.rule_state),
        ]);
        for series in source.series.chunk_by(|left, right| left.schema_hash == right.schema_hash) {
            let matching_parts = series.iter().enumerate();
            parts.extend(matching_parts.map(|(index, series)| {
                serialize_part(format!("series {id} {:x} {index:04}", series.schema_hash), series)
            }));
        }
    }
    parts
}

/// Deserializes a stream. Returns `None` if `parts` has no `stream` part.
pub(super) fn deserialize_stream(parts: &Parts) -> serde_json::Result<Option<saved::Stream>> {
    let Some(mut stream) = deserialize_parts::<saved::Stream>(parts, "stream")?.pop() else {
        return Ok(None);
    };
    stream.files = deserialize_parts(parts, "file ")?;
    stream.sources = deserialize_parts(parts, "source ")?;
    stream.event_ids = deserialize_parts(parts, "events ")?;
    stream.baselines = deserialize_parts(parts, "baselines ")?;
    for source in &mut stream.sources {
        let id = compute_source_id(source);
        source.series = deserialize_parts(parts, &format!("series {id} "))?;
        match deserialize_parts(parts, &format!("{OPTIONAL_PART_PREFIX} {id}")) {
            Ok(mut timers) => source.rule_state = timers.pop().unwrap_or_default(),
            Err(error) => warn!(
                "{}: the saved timers cannot be read and have been reset: {error}",
                stream.identity.name
            ),
        }
    }
    Ok(Some(stream))
}

fn compute_source_id(source: &saved::Source) -> String {
    format!("{:016x}", xxh3_64(&source.writer.0))
}
