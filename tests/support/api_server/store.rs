//! Versioned objects, and the get, list and watch verbs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::connection::{Chunk, Reply};
use super::selectors::matches_selectors;
use super::{Request, Response, build_status};

const EXPIRED_MESSAGE: &str = "too old resource version";

enum Revision {
    /// A write of the object `key` of `resource`. `object` is `None` for a deletion.
    Write {
        resource: String,
        key: String,
        object: Option<Value>,
    },
    Bookmark,
}

#[derive(Default)]
pub(super) struct Store {
    /// The revision at index `i` has resource version `i + 1`.
    history: Vec<Revision>,
    /// The oldest valid resource version. Lower versions have been compacted.
    min_version: usize,
}

impl Store {
    pub(super) fn put_object(&mut self, resource: &str, mut object: Value) -> usize {
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = (self.history.len() + 1).to_string().into();
        let key =
            ["namespace", "name"].map(|field| metadata[field].as_str().unwrap_or("")).join("/");
        self.history.push(Revision::Write { resource: resource.into(), key, object: Some(object) });
        self.history.len()
    }

    pub(super) fn delete_object(&mut self, resource: &str, key: &str) {
        self.history.push(Revision::Write {
            resource: resource.into(),
            key: key.into(),
            object: None,
        });
    }

    pub(super) fn add_bookmark(&mut self) -> usize {
        self.history.push(Revision::Bookmark);
        self.history.len()
    }

    pub(super) fn compact_history(&mut self) {
        self.min_version = self.add_bookmark();
    }

    pub(super) fn get_object(&self, resource: &str, key: &str) -> Option<&Value> {
        self.get_object_at(resource, key, self.history.len())
    }

    fn get_object_at(&self, resource: &str, key: &str, version: usize) -> Option<&Value> {
        self.iter_writes(resource, version).rfind(|(written_key, _)| *written_key == key)?.1
    }

    fn iter_writes(
        &self,
        resource: &str,
        version: usize,
    ) -> impl DoubleEndedIterator<Item = (&str, Option<&Value>)> {
        self.history[..version].iter().filter_map(move |revision| match revision {
            Revision::Write { resource: written, key, object } if written == resource => {
                Some((key.as_str(), object.as_ref()))
            }
            _ => None,
        })
    }
}

fn is_selected(request: &Request, object: &Value) -> bool {
    let namespace = parse_path(&request.path).1;
    (namespace.is_empty() || object["metadata"]["namespace"] == namespace)
        && matches_selectors(request, object)
}

/// Splits a URL path into resource path, namespace and object name. Missing parts are empty.
pub(super) fn parse_path(path: &str) -> (String, &str, &str) {
    let segments: Vec<_> = path.split('/').collect();
    let prefix_length = if path.starts_with("/api/") { 3 } else { 4 };
    let (prefix, rest) = segments.split_at(prefix_length.min(segments.len()));
    let (namespace, resource, name) = match *rest {
        ["namespaces", namespace, resource] => (namespace, resource, ""),
        ["namespaces", namespace, resource, name] => (namespace, resource, name),
        [resource] => ("", resource, ""),
        [resource, name] => ("", resource, name),
        _ => return Default::default(),
    };
    (format!("{}/{resource}", prefix.join("/")), namespace, name)
}

pub(super) fn serve_resource(store: &Store, request: Request) -> Reply {
    let (resource, namespace, name) = parse_path(&request.path);
    if resource.is_empty() || !name.is_empty() {
        Reply::Response(match store.get_object(&resource, &format!("{namespace}/{name}")) {
            Some(object) => Response::from_text(200, object),
            None => Response::from_status(404, "not found"),
        })
    } else if request.has_flag("watch") {
        serve_watch(store, resource, request)
    } else {
        Reply::Response(serve_list(store, &resource, &request))
    }
}

/// Serves one page of a list request. A `continue` token is `VERSION:OFFSET`, so all pages are read
/// at the same resource version.
fn serve_list(store: &Store, resource: &str, request: &Request) -> Response {
    let (version, offset) = match request.get_parameter("continue").split_once(':') {
        Some((version, offset)) => (version.parse().unwrap(), offset.parse().unwrap()),
        None => (store.history.len(), 0),
    };
    if version < store.min_version {
        return Response::from_status(410, EXPIRED_MESSAGE);
    }
    if request.get_parameter("resourceVersion").parse().unwrap_or(0) > version {
        let body = build_status(504, "too large resource version").to_string();
        return Response::Complete { code: 504, retry_after_seconds: Some(1), body };
    }
    let mut snapshot = BTreeMap::new();
    snapshot.extend(store.iter_writes(resource, version));
    let selected = snapshot.into_values().flatten().filter(|object| is_selected(request, object));
    let mut items: Vec<_> = selected.skip(offset).collect();
    let mut metadata = json!({"resourceVersion": version.to_string()});
    if let Ok(limit @ 1..) = request.get_parameter("limit").parse::<usize>()
        && items.len() > limit
    {
        items.truncate(limit);
        metadata["continue"] = format!("{version}:{}", offset + limit).into();
    }
    Response::from_text(200, json!({"metadata": metadata, "items": items}))
}

/// Serves a watch request. Without `resourceVersion`, the watch replays the whole history.
fn serve_watch(store: &Store, resource: String, request: Request) -> Reply {
    let mut version = request.get_parameter("resourceVersion").parse().unwrap_or(0);
    if (1..store.min_version).contains(&version) {
        let event = format_event("ERROR", &build_status(410, EXPIRED_MESSAGE));
        return Reply::Response(Response::from_text(200, event));
    }
    Reply::Stream(Box::new(move |state| {
        let mut events = String::new();
        while version < state.store.history.len() {
            version += 1;
            events.extend(build_event(&state.store, &resource, &request, version));
        }
        Chunk::Data(events)
    }))
}

/// Builds the watch event for the revision `version`. An object that no longer matches the
/// selectors of `request` is reported as `DELETED`.
fn build_event(store: &Store, resource: &str, request: &Request, version: usize) -> Option<String> {
    let (event_type, mut object) = match &store.history[version - 1] {
        Revision::Bookmark if request.has_flag("allowWatchBookmarks") => ("BOOKMARK", json!({})),
        Revision::Write { resource: written, key, .. } if written == resource => {
            let get_selected = |version| {
                store
                    .get_object_at(resource, key, version)
                    .filter(|object| is_selected(request, object))
            };
            match (get_selected(version - 1), get_selected(version)) {
                (None, Some(new)) => ("ADDED", new.clone()),
                (Some(_), Some(new)) => ("MODIFIED", new.clone()),
                (Some(old), None) => ("DELETED", old.clone()),
                (None, None) => return None,
            }
        }
        _ => return None,
    };
    object["metadata"]["resourceVersion"] = version.to_string().into();
    Some(format_event(event_type, &object))
}

fn format_event(event_type: &str, object: &Value) -> String {
    format!("{}\n", json!({"type": event_type, "object": object}))
}
