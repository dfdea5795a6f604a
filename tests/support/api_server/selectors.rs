//! Label and field selectors.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::Request;

pub(super) fn matches_selectors(request: &Request, object: &Value) -> bool {
    let get_label = |key: &str| object["metadata"]["labels"][key].as_str();
    let get_field = |path: &str| {
        Some(path.split('.').fold(object, |value, key| &value[key]).as_str().unwrap_or(""))
    };
    matches_selector(request.get_parameter("labelSelector"), get_label)
        && matches_selector(request.get_parameter("fieldSelector"), get_field)
}

fn matches_selector<'a>(selector: &str, get_value: impl Fn(&str) -> Option<&'a str>) -> bool {
    static REQUIREMENT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(!?)([^ ,!=]+) *(?:(!=|==?|notin|in) *(\([^)]*\)|[^,]*))?").unwrap()
    });
    REQUIREMENT.captures_iter(selector).all(|requirement| {
        let actual = get_value(&requirement[2]);
        let Some(operator) = requirement.get(3) else {
            return actual.is_some() == requirement[1].is_empty();
        };
        let mut values = requirement[4].trim_matches(['(', ')']).split(',');
        values.any(|value| Some(value.trim()) == actual)
            != matches!(operator.as_str(), "!=" | "notin")
    })
}
