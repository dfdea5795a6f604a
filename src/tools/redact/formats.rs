//! Finds secrets that have no key, by their format.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::keys::compile_regex;

/// Capture group 1 is the secret. A match in which group 1 does not participate is not masked. The
/// patterns are searched separately, because iterating over the matches of a single alternation
/// takes quadratic time on some texts.
const PATTERNS: [&str; 10] = [
    // A URL's password. In `https://host:443/a@b` the `@` is part of the path.
    r#"(?:https?|wss?|oci|docker)://[\w.-]+:\d+/|://[^\s/:"\[]*:([^\s"]+)@"#,
    r#"://([^\s/:@"\\]{20,})@"#,
    // A Go driver's `user:password@tcp(host)`.
    r#"\w:([^\s"]+)@(?:tcp|unix)\("#,
    r"(?:[Bb]earer |Basic )(?:[a-z]{1,16}(?:[\s:,]|$)|([\w.~+/-]{8,}=*))",
    r"\b(eyJ[\w-]{6,}\.[\w.-]{4,})",
    r"\b((?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w.-]{20,}|sha256~[\w-]{20,})",
    r"\b(gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|xox[abprs]-[\w-]{10,}|hv[sb]\.[\w-]{20,})",
    r"PRIVATE KEY-----((?:[\w+/=\s:,]|-\w)+)",
    // A webhook URL's path is its credential.
    r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|\.office\.com/webhook\w*)/([\w/@-]+)",
    r"api\.telegram\.org/bot([\w:-]+)",
];

static REGEXES: LazyLock<[Regex; PATTERNS.len()]> = LazyLock::new(|| PATTERNS.map(compile_regex));

pub(super) fn find_secrets(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let matching = REGEXES.iter().filter(|regex| regex.is_match(text));
    matching
        .flat_map(|regex| regex.captures_iter(text))
        .filter_map(|captures| Some(captures.get(1)?.range()))
}
