//! Decides from a key's name whether its value is secret.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// Only the last `MAX_KEY_BYTES` bytes of a key are matched against the patterns.
const MAX_KEY_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyKind {
    Password,
    /// A key whose name also occurs as a noun in prose, as in `cannot refresh token: timeout`.
    Credential,
    /// The word `secret`, whose value can be the name of a Kubernetes Secret.
    SecretObject,
}

pub(super) fn compile_regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("a constant pattern")
}

// These patterns match a name in snake case.
static PASSWORD: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"pass_?(?:w(?:or)?d|phrase|code)|(?:pwd|(?:^|_)(?:pg|db)?(?:pass|pw))_?\d*$")
});
static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r"(?:secret|tokens?|credentials?|signature|cookie|authorization|string_data|keyfile_json",
        r"|docker_?(?:config_?json|cfg)|(?:api|access|account|private|secret|session|client)keys?",
        r"|[a-z0-9]_key|(?:^|_)(?:auth|creds|sig|jwt|psk|otp))",
        r"(?:_?(?:data|id|value|string|header|base|b|hash|pem|json|\d+))*$",
    ))
});
/// Words that are sensitive at any position in an environment variable's name.
static CREDENTIAL_WORD: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?:^|_)(?:secret|token|pass|api_key)_"));
/// Names of a secret's metadata, and of lookup keys such as `cache_key`.
static PUBLIC: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r"_(?:name|namespace|ref|file|path|dir|url|type|ttl|length|policy|enabled|go|controller)$",
        r"|(?:^|_)(?:public|topology|label|annotation|taint|object|obj|resource|cache|queue|item",
        r"|lock|lease|map|index|partition|sort|primary|foreign|reconcile|request|sync|pod|node",
        r"|job|service_port|controller|owner|work|event|volume|config|namespace|name)_key$",
    ))
});
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^(?:|true|false|null|nil|<nil>|None)$"));
static OBJECT_NAME: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^[a-z][a-z0-9-]{0,62}/[a-z][a-z0-9.-]{0,252}$"));

impl KeyKind {
    pub(super) fn is_public_value(self, value: &[u8]) -> bool {
        PLACEHOLDER.is_match(value) || self == Self::SecretObject && OBJECT_NAME.is_match(value)
    }
}

pub(super) fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// Returns the kind of secret that `key` names, or `None` if `key` is not sensitive.
pub(super) fn classify_key(key: &[u8]) -> Option<KeyKind> {
    let name = to_snake_case(&key[key.len().saturating_sub(MAX_KEY_BYTES)..]);
    let is_variable = !key.iter().any(u8::is_ascii_lowercase);
    let kind = if key.eq_ignore_ascii_case(b"secret") {
        KeyKind::SecretObject
    } else if PASSWORD.is_match(&name) {
        KeyKind::Password
    } else if CREDENTIAL.is_match(&name) || is_variable && CREDENTIAL_WORD.is_match(&name) {
        KeyKind::Credential
    } else {
        return None;
    };
    (!PUBLIC.is_match(&name)).then_some(kind)
}

fn to_snake_case(key: &[u8]) -> Vec<u8> {
    let mut name = Vec::with_capacity(key.len() + 4);
    for (index, byte) in key.iter().enumerate() {
        if byte.is_ascii_uppercase() && index > 0 && key[index - 1].is_ascii_lowercase() {
            name.push(b'_');
        }
        name.push(if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase() } else { b'_' });
    }
    name
}
