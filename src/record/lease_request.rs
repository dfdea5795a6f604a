//! Reads a request on a Lease from an audit event.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::memmem::Finder;

use super::json::{self, Members};
use super::{DelimiterBitmap, Header, PathTrie, Text};
use crate::lease::LeaseSpec;
use crate::time::Micros;

const SPEC_KEYS: [&str; 4] = ["holderIdentity", "leaseDurationSeconds", "acquireTime", "renewTime"];

/// The API server writes `verb` within this many bytes of the start, unless the URI is long.
const MAX_VERB_OFFSET: usize = 384;

/// The trie of the audit event paths that are extracted, and the slot index of each path.
struct Slots {
    paths: PathTrie,
    stage: usize,
    verb: usize,
    uri: usize,
    user: usize,
    pod: usize,
    user_agent: usize,
    group: usize,
    resource: usize,
    namespace: usize,
    name: usize,
    code: usize,
    error: usize,
    request: usize,
    request_spec: usize,
    request_dry_run: usize,
    request_fields: [usize; SPEC_KEYS.len()],
}

static SLOTS: LazyLock<Slots> = LazyLock::new(|| {
    let mut paths = PathTrie::default();
    Slots {
        stage: paths.add_path("stage"),
        verb: paths.add_path("verb"),
        uri: paths.add_path("requestURI"),
        user: paths.add_path("user.username"),
        pod: paths.add_path("user.extra.authentication.kubernetes.io/pod-name.0"),
        user_agent: paths.add_path("userAgent"),
        group: paths.add_path("objectRef.apiGroup"),
        resource: paths.add_path("objectRef.resource"),
        namespace: paths.add_path("objectRef.namespace"),
        name: paths.add_path("objectRef.name"),
        code: paths.add_path("responseStatus.code"),
        error: paths.add_path("responseStatus.message"),
        request: paths.add_path("requestObject"),
        request_spec: paths.add_path("requestObject.spec"),
        request_dry_run: paths.add_path("requestObject.dryRun.0"),
        request_fields: SPEC_KEYS.map(|key| paths.add_path(&format!("requestObject.spec.{key}"))),
        paths,
    }
});

#[derive(Clone, Copy, PartialEq)]
pub enum LeaseVerb {
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

/// A completed write request for a Lease, whether it succeeded or failed.
pub struct LeaseRequest<'a> {
    pub verb: LeaseVerb,
    pub time: Micros,
    /// The HTTP status.
    pub code: u16,
    values: Vec<Option<Text<'a>>>,
}

/// The fields of `spec` that a request sets, in the order of [`SPEC_KEYS`]. A removed field has the
/// value `null`, and an unchanged field is `None`.
pub struct SpecChange<'a>([Option<Text<'a>>; SPEC_KEYS.len()]);

/// A prefilter that returns false for most audit events that are not Lease writes. It is much
/// cheaper than parsing `event`.
#[inline]
pub fn may_write_lease(event: &[u8]) -> bool {
    static FINDERS: LazyLock<[Finder; 2]> =
        LazyLock::new(|| [Finder::new(r#""verb":"get","user":{"#), Finder::new(r#""leases""#)]);
    let [read_finder, resource_finder] = &*FINDERS;
    let prefix = &event[..event.len().min(MAX_VERB_OFFSET)];
    read_finder.find(prefix).is_none() && resource_finder.find(event).is_some()
}

impl<'a> LeaseRequest<'a> {
    /// Parses an audit event as a completed Lease write. Returns `None` for reads, dry runs, other
    /// resources, and the heartbeats of nodes and API servers.
    pub fn parse(head: &Header<'a>, marks: &mut DelimiterBitmap) -> Option<Self> {
        let slots = &*SLOTS;
        let mut values = Vec::new();
        slots.paths.extract_values(head.text, marks, &mut values);
        let get_raw = |slot: usize| values[slot].map_or(&[][..], |value| value.raw);
        let verb = match get_raw(slots.verb) {
            b"create" => LeaseVerb::Create,
            b"update" => LeaseVerb::Update,
            b"patch" => LeaseVerb::Patch,
            b"delete" => LeaseVerb::Delete,
            b"deletecollection" => LeaseVerb::DeleteCollection,
            _ => return None,
        };
        if get_raw(slots.stage) != b"ResponseComplete"
            || get_raw(slots.resource) != b"leases"
            || !matches!(get_raw(slots.group), b"" | b"coordination.k8s.io")
            || get_raw(slots.namespace) == b"kube-node-lease"
            || get_raw(slots.user) == b"system:apiserver"
            || !get_raw(slots.request_dry_run).is_empty()
        {
            return None;
        }
        let code = str::from_utf8(get_raw(slots.code)).ok()?.parse().ok()?;
        let request = Self { verb, time: head.utc_time()?, code, values };
        (!request.has_parameter(&["dryRun"])).then_some(request)
    }

    pub fn namespace(&self) -> Cow<'a, str> {
        self.get_text(SLOTS.namespace)
    }

    /// `NAMESPACE/NAME`, or `None` if the request names no lease.
    pub fn key(&self) -> Option<String> {
        let name = self.get_text(SLOTS.name);
        (!name.is_empty()).then(|| [&*self.namespace(), "/", &name].concat())
    }

    /// The pod name from the client's service account token, or an empty string if there is none.
    pub fn pod(&self) -> Cow<'a, str> {
        self.get_text(SLOTS.pod)
    }

    pub fn error(&self) -> Cow<'a, str> {
        self.get_text(SLOTS.error)
    }

    pub fn has_selector(&self) -> bool {
        self.has_parameter(&["labelSelector", "fieldSelector"])
    }

    /// Whether the user agent is `kubectl` or `oc`. These command-line tools are not lease holders.
    pub fn is_manual(&self) -> bool {
        let user_agent = self.get_text(SLOTS.user_agent);
        user_agent.starts_with("kubectl/") || user_agent.starts_with("oc/")
    }

    /// Whether the user agent is empty or has one of the formats that client-go sends.
    pub fn may_be_client_go(&self) -> bool {
        let user_agent = self.get_text(SLOTS.user_agent);
        user_agent.is_empty()
            || user_agent.contains(") kubernetes/")
            || user_agent.ends_with("/leader-election")
            || user_agent.starts_with("Go-http-client/")
    }

    /// Returns the `spec` fields that the request sets. Returns `None` if the request body was not
    /// logged, or if it has no `spec` and the request is not a patch.
    pub fn spec_change(&self) -> Option<SpecChange<'a>> {
        let body = self.values[SLOTS.request]?.raw;
        if body.starts_with(b"[") {
            return Some(SpecChange::from_json_patch(body));
        }
        let has_spec = self.values[SLOTS.request_spec].is_some();
        (has_spec || self.verb == LeaseVerb::Patch)
            .then(|| SpecChange(SLOTS.request_fields.map(|slot| self.values[slot])))
    }

    fn has_parameter(&self, names: &[&str]) -> bool {
        let uri = self.get_text(SLOTS.uri);
        let query = uri.split_once('?').map_or("", |(_, query)| query);
        form_urlencoded::parse(query.as_bytes())
            .any(|(name, value)| !value.is_empty() && names.contains(&&*name))
    }

    fn get_text(&self, slot: usize) -> Cow<'a, str> {
        self.values[slot].map_or(Cow::Borrowed(""), decode_text)
    }
}

impl<'a> SpecChange<'a> {
    /// Reads the operations of an RFC 6902 patch.
    fn from_json_patch(operations: &'a [u8]) -> Self {
        let null = Text::from_literal(b"null");
        let mut fields = [None; SPEC_KEYS.len()];
        for operation in json::iter_elements(operations) {
            let get_member = |path: &str| {
                json::find_path(Members::new(operation.raw, usize::MAX), path.as_bytes())
            };
            let (Some(kind), Some(path)) = (get_member("op"), get_member("path")) else { continue };
            if !matches!(kind.raw, b"add" | b"replace" | b"remove") {
                continue;
            }
            let path = decode_text(path);
            for (field, key) in fields.iter_mut().zip(SPEC_KEYS) {
                if path == "/spec" {
                    *field = Some(get_member(&format!("value.{key}")).unwrap_or(null));
                } else if path.strip_prefix("/spec/") == Some(key) {
                    *field = Some(get_member("value").unwrap_or(null));
                }
            }
        }
        Self(fields)
    }

    pub fn has_holder(&self) -> bool {
        self.0[0].is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub fn apply_to(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let [holder, duration, acquire_time, renew_time] = self.0.map(|text| text.map(decode_text));
        let parse_time = |text: Cow<str>| text.parse().ok().map(Timestamp::as_microsecond);
        if let Some(holder) = holder {
            spec.holder = if holder == "null" { String::new() } else { holder.into() };
        }
        if let Some(duration) = duration {
            spec.duration_seconds = duration.parse().ok();
        }
        if let Some(time) = acquire_time {
            spec.acquire_time = parse_time(time);
        }
        if let Some(time) = renew_time {
            spec.renew_time = parse_time(time);
        }
        spec
    }
}

fn decode_text(text: Text<'_>) -> Cow<'_, str> {
    match text.to_bytes() {
        Cow::Borrowed(bytes) if let Ok(text) = str::from_utf8(bytes) => text.into(),
        bytes => String::from_utf8_lossy(&bytes).into_owned().into(),
    }
}
