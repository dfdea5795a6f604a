//! Masks the secrets in a report's label values, which rules copy from the log.

use indexmap::IndexMap;

use super::Report;
use crate::tools::Redaction;

impl Report {
    /// Masks the secrets in label values, lease names and holder names. Call this method before
    /// `find_episodes`, which copies label values into the episode summaries.
    pub(super) fn mask_labels(&mut self, redaction: Redaction, max_label_bytes: usize) {
        let mask_value = |name: &str, value: &mut String| {
            // The engine truncates a long label, which can remove the `@` after a URL's password.
            // An `@` is appended temporarily, so that the password is still detected.
            let is_truncated = value.len() + char::MAX_LEN_UTF8 > max_label_bytes;
            let suffix: &[u8] = if is_truncated { b"@" } else { b"" };
            let text = [value.as_bytes(), suffix].concat();
            let masked = redaction.mask_field(name.as_bytes(), &text);
            *value = String::from_utf8_lossy(masked.trim_suffix(suffix)).into();
        };
        let mask_all = |labels: &mut IndexMap<String, String>| {
            for (name, value) in labels {
                mask_value(name, value);
            }
        };
        for finding in &mut self.findings {
            mask_all(&mut finding.labels);
        }
        for object in &mut self.objects {
            mask_all(&mut object.labels);
        }
        for series in self.metrics.iter_mut().flat_map(|metric| &mut metric.top_series) {
            mask_all(&mut series.labels);
        }
        for lease in &mut self.leases {
            mask_value("lease", &mut lease.name);
            for holder in &mut lease.holders {
                mask_value("holder", &mut holder.holder);
            }
        }
    }
}
