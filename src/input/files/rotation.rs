//! Recognizes rotated and compressed file names, and derives the log name and the age order.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::input::identity::parse_restart_count;

pub(super) const COMPRESSION_EXTENSIONS: [&str; 5] = [".gz", ".zst", ".zstd", ".xz", ".bz2"];
const LOG_EXTENSIONS: [&str; 6] = [".log", ".txt", ".json", ".jsonl", ".out", ".err"];

/// The affixes of rotated names. As a suffix: `.1`, `.old`, `.20250412-091502`, `-20250412` or
/// `.2025-04-12`. Before the extension: lumberjack's `-2025-04-12T09-15-02.000`, or the `.1`,
/// `-20250412` or `-2025-04-12_1` of logrotate's `extension`, log4j and logback.
static ROTATION_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"[._-](?:[0-9]{8}|[0-9]{4}-[0-9]{2}-[0-9]{2})";
    let suffix_pattern = format!(r"\.[0-9]+|\.old|{date}[0-9T:._-]*");
    let lumberjack = r"-[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}-[0-9]{2}-[0-9]{2}\.[0-9]{3}";
    let infix_pattern = format!(r"\.[0-9]{{1,3}}|{date}(?:[T._-][0-9T:._-]*)?");
    Regex::new(&format!(r"({suffix_pattern})$|(?:({lumberjack})|({infix_pattern}))\.[a-z]+$"))
        .expect("a constant pattern")
});

/// A parsed name of a rotated or compressed file.
pub(super) struct Rotation {
    /// The name before rotation.
    pub(super) base: String,
    /// Whether the name denotes a rotation even if `base` does not exist. `node.1` and
    /// `kcm-1.34.log` may be separate logs.
    pub(super) is_certain: bool,
    /// The rotation number, which is higher for an older file.
    number: Option<u32>,
}

impl Rotation {
    pub(super) fn from_name(name: &str) -> Option<Self> {
        let plain = strip_compression_extension(name);
        let name = plain.unwrap_or(name);
        // This check avoids compiling the regex for most names, such as a kubelet's `0.log`.
        let is_numbered = name
            .as_bytes()
            .windows(2)
            .any(|pair| matches!(pair, [b'.' | b'_' | b'-', b'0'..=b'9']));
        let may_be_rotated = is_numbered || name.ends_with(".old");
        let Some(captures) = may_be_rotated.then(|| ROTATION_REGEX.captures(name)).flatten() else {
            return plain.filter(|base| !base.is_empty()).map(|base| Self {
                base: base.to_owned(),
                is_certain: true,
                number: None,
            });
        };
        let affix = captures.iter().skip(1).flatten().next()?;
        let base = format!("{}{}", &name[..affix.start()], &name[affix.end()..]);
        let is_log = LOG_EXTENSIONS.iter().any(|extension| base.ends_with(extension));
        let digits = affix.as_str().strip_prefix('.').filter(|digits| digits.len() < 8);
        (affix.start() > 0).then(|| Self {
            base,
            is_certain: is_log && captures.get(3).is_none(),
            number: digits.and_then(|digits| digits.parse().ok()),
        })
    }
}

/// Returns a key that sorts a log's files oldest first: by ascending restart count and date, and by
/// descending rotation number.
pub(super) fn get_name_sort_key(path: &Path, is_current: bool) -> impl Ord + use<> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let rotation = Rotation::from_name(&name);
    let restart_count =
        parse_restart_count(rotation.as_ref().map_or(&name, |rotation| &rotation.base));
    let number = std::cmp::Reverse(rotation.and_then(|rotation| rotation.number));
    (
        path.parent().map(Path::to_owned),
        restart_count,
        is_current,
        number,
        strip_compression_extension(&name).unwrap_or(&name).to_owned(),
    )
}

/// Returns `name` without its compression extension, and with each decimal or hexadecimal number
/// replaced by `#`.
pub(super) fn to_name_pattern(name: &OsStr) -> String {
    static NUMBER_REGEX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("[0-9a-f]*[0-9][0-9a-f]*|[a-f]{4,}").expect("a constant pattern")
    });
    let name = name.to_string_lossy();
    NUMBER_REGEX.replace_all(strip_compression_extension(&name).unwrap_or(&name), "#").into_owned()
}

/// Whether `name` starts with the stem of `other_log` and a separator, and does not start in that
/// way with an equally long or longer stem of `log`.
pub(super) fn is_named_after(name: &OsStr, other_log: &OsStr, log: &OsStr) -> bool {
    let get_match_length = |log: &OsStr| {
        let stem = Path::new(log).file_stem()?.as_encoded_bytes();
        let separator = name.as_encoded_bytes().strip_prefix(stem)?.first()?;
        (!separator.is_ascii_alphanumeric()).then_some(stem.len())
    };
    // Equal name patterns indicate a file and its compressed copy, not two logs.
    get_match_length(other_log) > get_match_length(log)
        && to_name_pattern(other_log) != to_name_pattern(name)
}

pub(super) fn strip_compression_extension(name: &str) -> Option<&str> {
    COMPRESSION_EXTENSIONS.iter().find_map(|extension| name.strip_suffix(extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rotation_names_resolve_to_the_base_name() {
        for name in [
            "a.log.1",
            "a.log.12.gz",
            "a.log.1.zst",
            "a.log.2.xz",
            "a.log.3.bz2",
            "a.log.gz",
            "a.log.old",
            "a.1.log",
            "a-20250412.log.gz",
            "a.log-20250412",
            "a.log.20250412-091502.gz",
            "a.log.2025-04-12",
            "a-2025-04-12_1.log.gz",
            "a.2025-04-12.0.log",
            "a-2025-04-12T09-15-02.000.log",
        ] {
            assert_eq!(Rotation::from_name(name).unwrap().base, "a.log", "{name}");
        }
        for name in ["a.log", "worker-1", "worker-1.log", "0.log", ".1", ".gz"] {
            assert!(Rotation::from_name(name).is_none(), "{name}");
        }
        for name in ["1.34.log", "a-20250412.log", "node.1"] {
            assert!(!Rotation::from_name(name).unwrap().is_certain, "{name}");
        }
    }
}
