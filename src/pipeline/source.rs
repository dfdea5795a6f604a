//! A source: one writer in a stream, with its identity, engine state and observer.

use std::path::Path;
use std::sync::Arc;

use crate::engine::{EngineConfig, Observer, SourceState};
use crate::input::Identity;
use crate::record::Writer;
use crate::saved;
use crate::series::{Labels, SourceValues};
use crate::text::{is_unprintable, sanitize_label};
use crate::time::Micros;

pub struct Source<O> {
    pub identity: Identity,
    pub labels: Labels,
    pub state: SourceState,
    pub observer: O,
    /// The writer name from the line prefix. Empty for the stream's default source.
    pub(super) writer: Box<[u8]>,
    is_pod: bool,
    /// The process ID of the last record. A different ID indicates a restart.
    pub(super) process_id: Vec<u8>,
    pub(super) last_active_time: Micros,
    /// Whether the source has received a record since the last flush.
    pub(super) is_dirty: bool,
}

impl<O: Observer> Source<O> {
    /// Creates a source. If `is_exposed` is false, its series are not exposed until a rule matches,
    /// because most containers are not controllers.
    pub(super) fn new(
        identity: Identity,
        writer: Writer,
        is_exposed: bool,
        config: &EngineConfig,
        now: Micros,
        create_observer: &dyn Fn(&Identity) -> O,
    ) -> Self {
        let mut state = SourceState::new(config);
        if is_exposed {
            state.set_matched(config);
        }
        Self {
            labels: identity.labels().collect(),
            observer: create_observer(&identity),
            identity,
            state,
            writer: writer.name.into(),
            is_pod: writer.is_pod,
            process_id: writer.process_id.to_vec(),
            last_active_time: now,
            is_dirty: false,
        }
    }

    pub(super) fn set_current_file(&mut self, path: &Arc<Path>) {
        if O::IS_ENABLED {
            self.observer.on_file_start(self.state.file.insert(Arc::clone(path)));
        }
    }

    pub fn snapshot_values(&mut self) -> SourceValues {
        SourceValues { labels: self.labels.clone(), rows: self.state.series.snapshot() }
    }

    pub(super) fn save(&self) -> saved::Source {
        saved::Source {
            writer: (*self.writer).into(),
            is_pod: self.is_pod,
            process: (*self.process_id).into(),
            ..self.state.save()
        }
    }
}

/// Returns the identity named `STREAM:WRITER`, with the namespace, pod and container parsed from
/// `writer.name`. Returns a clone of `stream` if `writer.name` is empty.
pub(super) fn build_identity(stream: &Identity, writer: Writer) -> Identity {
    if writer.name.is_empty() {
        return stream.clone();
    }
    let name = sanitize_label(&String::from_utf8_lossy(writer.name), &[]).replace(' ', "/");
    let mut identity = Identity {
        name: format!("{}:{name}", stream.name),
        namespace: None,
        pod: None,
        container: None,
    };
    if writer.is_pod && name.contains('/') {
        let mut parts = name.rsplit('/').map(str::to_owned);
        identity.container = parts.next();
        identity.pod = parts.next();
        identity.namespace = parts.next();
    }
    identity
}

/// Returns `writer.name` if `writer.is_pod` is set and the name is printable and has the form
/// `NAMESPACE/POD/CONTAINER`.
pub(super) fn get_container_name(writer: Writer) -> Option<String> {
    if !writer.is_pod {
        return None;
    }
    let name = str::from_utf8(writer.name).ok()?;
    (name.split('/').count() == 3 && !name.contains(is_unprintable)).then(|| name.to_owned())
}
