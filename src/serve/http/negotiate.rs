//! Content negotiation: selects a scrape response's format and compression from the request
//! headers.

use crate::series::ExpositionFormat;

/// One entry of an `Accept` or `Accept-Encoding` header.
struct AcceptEntry<'a> {
    name: String,
    version: Option<&'a str>,
    quality: f32,
}

fn parse_accept_header(header: &str) -> impl Iterator<Item = AcceptEntry<'_>> {
    let entries = header.split(',').map(|entry| {
        let parameter = |key: &str| {
            let mut pairs = entry.split(';').filter_map(|parameter| parameter.split_once('='));
            pairs
                .find(|(name, _)| name.trim().eq_ignore_ascii_case(key))
                .map(|(_, value)| value.trim().trim_matches('"'))
        };
        let name = entry.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        AcceptEntry {
            name,
            version: parameter("version"),
            quality: parameter("q").and_then(|quality| quality.parse().ok()).unwrap_or(1.0),
        }
    });
    entries.filter(|entry| entry.quality > 0.0)
}

pub(super) fn negotiate_exposition(accept: &str) -> ExpositionFormat {
    let supported_formats = parse_accept_header(accept).filter_map(|entry| {
        match (entry.name.as_str(), entry.version) {
            ("application/openmetrics-text", None | Some("1.0.0" | "0.0.1")) => {
                Some((ExpositionFormat::OpenMetrics, entry.quality))
            }
            ("text/plain", None | Some("0.0.4")) | ("text/*" | "*/*", _) => {
                Some((ExpositionFormat::Text, entry.quality))
            }
            _ => None,
        }
    });
    supported_formats
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map_or(ExpositionFormat::Text, |(exposition, _)| exposition)
}

pub(super) fn is_gzip_accepted(accept_encoding: &str) -> bool {
    parse_accept_header(accept_encoding).any(|entry| entry.name == "gzip")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selects_supported_format_with_highest_quality() {
        for (accept, format) in [
            ("", ExpositionFormat::Text),
            ("application/json", ExpositionFormat::Text),
            (
                "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.4,*/*;q=0.1",
                ExpositionFormat::OpenMetrics,
            ),
            ("application/openmetrics-text; q=0.2, text/plain; q=0.9", ExpositionFormat::Text),
            ("application/openmetrics-text;version=2.0.0,text/plain;q=0.1", ExpositionFormat::Text),
            ("application/openmetrics-text;q=0", ExpositionFormat::Text),
        ] {
            assert_eq!(negotiate_exposition(accept), format, "{accept}");
        }
    }

    #[test]
    fn zero_quality_disables_gzip() {
        assert!(is_gzip_accepted("deflate, GZIP;q=0.5"));
        assert!(!is_gzip_accepted("gzip;q=0, identity"));
    }
}
