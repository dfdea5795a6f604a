//! Finds each sensitive key in a decoded text, and where its value starts.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Secret;
use super::decode::DecodedText;
use super::keys::{KeyKind, classify_key, compile_regex, is_key_byte};
use super::values::{Pair, ValueScanner, is_quote, match_prefix};

// These patterns match the separator between a key and its value.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r#"^["'`]*\]?[ \t]*(?:=>|:=|=[ \t]+["']|=|:\s*(?:[|>][+-]?\n\s*)?)"#)
});
/// Matches the text between `KEY` and `VALUE` in `name: KEY, value: VALUE`. Up to three scalar
/// fields may precede the `value` field.
static VALUE_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r#"^["'`]*(?:,\s*"?\w+"?:\s*(?:"[^"]*"|[\w.<>-]+)){0,3}?"#,
        r#"[\s,;]+["'`]*(?i:values?)["'`]*\s*(?:=>|[:=])\s*"#,
    ))
});
static NEXT_ARGUMENT: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"^(?:["'`]+\s*,?|,|\s)\s*(?:- )?"#));
static SPACE_BEFORE_QUOTE: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"^(?:\s+(?i:is\s+|by\s+|with \w+ by\s+)?E?|\()["'`]"#));
/// Matches the text between `VALUE` and `KEY` in `value: VALUE, name: KEY`.
static NAME_FIELD: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"^["'`]*[\s,;]+["'`]*(?i:name|key)["'`]*\s*[:=]\s*["'`]*"#));

/// The start of a wrapped error, as after `cannot refresh token: `.
static ERROR_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r"^(?:(?:[A-Za-z][a-z]{0,15}|x509|oauth2|[a-z]+\.[a-z0-9.]+\.io):? [A-Za-z\x22/]",
        r"|(?i:unauthorized|forbidden|expired|timeout|invalid|eof)\b)",
    ))
});
static SECRET_MANIFEST: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#"(?i:kind)["']?\s*[:=]\s*["']?Secret\b|[&.]Secret\{"#));

pub(super) fn find_secrets(text: &DecodedText) -> Vec<Secret> {
    let mut scanner = ValueScanner::new(text);
    let mut lookahead = ValueScanner::new(text);
    let has_manifest = SECRET_MANIFEST.is_match(&text.bytes);
    let mut secrets = Vec::new();
    let mut index = 0;
    while index < text.bytes.len() {
        let start = text.skip_while(index, |byte| !is_key_byte(byte));
        index = text.skip_while(start, is_key_byte);
        // A word at the end of the text has no separator or value after it, so it is not a key.
        if index == text.bytes.len() {
            break;
        }
        let key = start..index;
        if text.bytes[key.clone()].eq_ignore_ascii_case(b"value") {
            secrets.extend(find_value_before_name(text, key, &mut lookahead));
        } else if let Some(pair) = parse_pair(text, key, has_manifest) {
            secrets.extend(scanner.scan_value(&pair));
        }
    }
    secrets
}

fn find_value_before_name(
    text: &DecodedText,
    key: Range<usize>,
    scanner: &mut ValueScanner,
) -> Vec<Secret> {
    let Some(value_start) = find_assigned_value(text, key.end) else { return Vec::new() };
    let secrets = scanner.scan_value(&Pair { key, kind: KeyKind::Password, value_start });
    let name_start =
        secrets.last().and_then(|last| match_prefix(&NAME_FIELD, text, last.range.end));
    let is_sensitive = name_start.is_some_and(|start| {
        let end = text.skip_while(start, is_key_byte);
        classify_key(&text.bytes[start..end]).is_some()
            && match_prefix(&VALUE_FIELD, text, end).is_none()
    });
    if is_sensitive { secrets } else { Vec::new() }
}

fn parse_pair(text: &DecodedText, key: Range<usize>, has_manifest: bool) -> Option<Pair> {
    let prefix = &text.bytes[..key.start];
    let name = &text.bytes[key.clone()];
    let is_any_of = |names: &[&str]| {
        names.iter().any(|candidate| name.eq_ignore_ascii_case(candidate.as_bytes()))
    };
    // A host or a service account's namespace is followed by a colon, but is not a key.
    if prefix.ends_with(b"://") || prefix.ends_with(b"serviceaccount:") {
        return None;
    }
    if is_any_of(&["identified"]) {
        let value_start = match_prefix(&SPACE_BEFORE_QUOTE, text, key.end)? - 1;
        let is_sql = text.get_byte(value_start) == b'\'';
        return is_sql.then_some(Pair { key, kind: KeyKind::Password, value_start });
    }
    let is_parameter = matches!(prefix, [.., b'?' | b'&']) && is_any_of(&["key", "code"]);
    let kind = if is_parameter || has_manifest && is_any_of(&["data"]) {
        KeyKind::Password
    } else {
        classify_key(name)?
    };

    let value_start = if let Some(start) = match_prefix(&VALUE_FIELD, text, key.end) {
        start
    } else if let Some(start) = find_assigned_value(text, key.end) {
        if is_prose(text, &key, kind, start) {
            return None;
        }
        start
    } else if prefix.ends_with(b"<") && text.get_byte(key.end) == b'>' {
        key.end + 1
    } else if name.starts_with(b"-") || is_tuple_key(text, &key) {
        let start = match_prefix(&NEXT_ARGUMENT, text, key.end)?;
        let is_flag = text.bytes[text.skip_while(start, is_quote)..].starts_with(b"--");
        (!is_flag).then_some(start)?
    } else if kind == KeyKind::Password || !name.to_ascii_lowercase().ends_with(b"secret") {
        match_prefix(&SPACE_BEFORE_QUOTE, text, key.end)? - 1
    } else {
        // In `secret "name" not found`, the quoted text is the name of a Secret, and is not masked.
        return None;
    };
    Some(Pair { key, kind, value_start })
}

fn find_assigned_value(text: &DecodedText, key_end: usize) -> Option<usize> {
    let end = match_prefix(&ASSIGNMENT, text, key_end)?;
    if is_quote(text.get_byte(end - 1)) {
        return Some(end - 1);
    }
    // In `token= user=a` the value is empty, but in `token = a` it is not.
    let is_spaced = text.bytes[key_end..end].iter().any(|byte| b" \t>".contains(byte));
    Some(if is_spaced { text.skip_while(end, |byte| byte == b' ' || byte == b'\t') } else { end })
}

/// Whether `key` is the first item of a list, as in `("password", "value")`.
fn is_tuple_key(text: &DecodedText, key: &Range<usize>) -> bool {
    matches!(text.bytes[..key.start], [.., b'(' | b'[' | b'{', quote] if is_quote(quote))
        && matches!(text.bytes[key.end..], [quote, b',', ..] if is_quote(quote))
}

/// Whether `key` ends a clause, a path or a name in an error message, so that the text at
/// `value_start` is the next clause of the message and not a secret.
fn is_prose(text: &DecodedText, key: &Range<usize>, kind: KeyKind, value_start: usize) -> bool {
    let is_noun = kind != KeyKind::Password
        && text.bytes[key.clone()].iter().skip(1).all(u8::is_ascii_lowercase)
        && !text.bytes[key.clone()].eq_ignore_ascii_case(b"authorization");
    let is_object_name = text.bytes[key.clone()].contains(&b'-')
        && !text.bytes[key.clone()].iter().any(u8::is_ascii_uppercase);
    let is_before_clause = text.bytes[..value_start].ends_with(b": ");
    let ends_clause = match text.bytes[..key.start] {
        [.., b'/'] => true,
        // A Go type or a kind, as in `*v1.Secret: ` and `Kind=Secret: `.
        [.., b'*'] | [.., b'K', b'i', b'n', b'd', b'='] => return is_before_clause,
        // An object's name, as in `volume "cart-token": timed out`.
        [.., letter, b' ', b'"'] => letter.is_ascii_alphabetic() && is_object_name,
        [.., letter, b' '] => is_noun && letter.is_ascii_alphabetic(),
        _ => false,
    };
    ends_clause && is_before_clause && match_prefix(&ERROR_TEXT, text, value_start).is_some()
}
