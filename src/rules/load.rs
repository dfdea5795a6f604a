//! Finds, reads and parses rule files, within the size limits.
//!
//! Packs are loaded before the user's files, so the user's declarations override built-in ones.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use serde_saphyr::{Error, Location, MessageFormatter, UserMessageFormatter};

use super::compile::compile_rules;
use super::error::{Document, RuleError, SourceLocation};
use super::file::RuleFile;
use super::packs::{PACKS, Pack};
use super::resolve::ParsedFile;
use super::rule_set::Rules;
use crate::limits::{Limit, Limits};

/// The maximum number of keys and values in one file: about 4,000 rules with examples.
const MAX_NODE_COUNT: usize = 90_000;
/// Limits alias expansion. Nested aliases could otherwise produce millions of nodes from a few
/// lines.
const MAX_ALIAS_EVENT_COUNT: usize = 40_000;
const MAX_ALIAS_BYTES: usize = 4 << 20;

/// A choice of built-in packs.
#[derive(Clone, Debug, Default)]
pub enum PackSelection {
    #[default]
    All,
    Only(Vec<&'static str>),
}

impl FromStr for PackSelection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "all" => Ok(Self::All),
            "none" => Ok(Self::Only(Vec::new())),
            list => {
                let names = list.split(',').map(|name| Ok(Pack::find_by_name(name.trim())?.name));
                let mut names = names.collect::<Result<Vec<_>, String>>()?;
                // `lease-watch` records the lease metrics of an audit log.
                if names.contains(&"audit") {
                    names.push("lease-watch");
                }
                Ok(Self::Only(names))
            }
        }
    }
}

/// The packs and paths to load rules from.
#[derive(Clone, Debug, Default)]
pub struct RuleSources {
    pub builtin: PackSelection,
    /// The paths of rule files, or of directories that contain rule files.
    pub paths: Vec<PathBuf>,
    /// Whether to omit the packs' examples. The examples are half of the packs' text, and only
    /// `ctrlog check` runs them.
    pub skips_examples: bool,
}

impl RuleSources {
    pub fn load(&self, limits: &Limits) -> Result<Rules, RuleError> {
        self.load_texts(self.read_files(limits)?, limits)
    }

    /// The name and text of each of the user's files.
    pub fn read_files(&self, limits: &Limits) -> Result<Vec<(String, String)>, RuleError> {
        self.list_files()?
            .iter()
            .map(|file| Ok((file.display().to_string(), read_text(file, limits)?)))
            .collect()
    }

    /// Lists the user's current rule files, without duplicates.
    pub fn list_files(&self) -> Result<Vec<PathBuf>, RuleError> {
        let mut files = Vec::new();
        for path in &self.paths {
            if path.is_dir() {
                files.extend(
                    list_yaml_files(path).map_err(|error| create_read_error(path, &error))?,
                );
            } else {
                files.push(path.clone());
            }
        }
        let mut seen = std::collections::HashSet::new();
        files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
        Ok(files)
    }

    /// Compiles the selected packs and `texts`, which holds each user file's name and contents.
    pub fn load_texts(
        &self,
        texts: Vec<(String, String)>,
        limits: &Limits,
    ) -> Result<Rules, RuleError> {
        let mut parsed_files = Vec::new();
        for pack in PACKS {
            let document = Document {
                name: format!("{}.yaml", pack.name),
                text: if self.skips_examples {
                    pack.without_examples().into()
                } else {
                    pack.text.into()
                },
                is_builtin: true,
            };
            let mut pack_files = parse_document(document)?;
            // Packs share metrics, so a disabled pack still contributes its declarations and
            // findings.
            if matches!(&self.builtin, PackSelection::Only(names) if !names.contains(&pack.name)) {
                for pack_file in &mut pack_files {
                    pack_file.file.rules.clear();
                }
            }
            parsed_files.extend(pack_files);
        }
        for (name, text) in texts {
            parsed_files.extend(parse_document(Document {
                name,
                text: text.into(),
                is_builtin: false,
            })?);
        }
        compile_rules(&parsed_files, limits)
    }
}

/// Lists the YAML files in `directory`, sorted by path. Skips hidden entries, because the hidden
/// entries of a mounted ConfigMap duplicate the visible files.
fn list_yaml_files(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml")) {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn read_text(path: &Path, limits: &Limits) -> Result<String, RuleError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| {
            let decoded =
                encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
            decoded.take(limits.rule_file_bytes.saturating_add(1) as u64).read_to_end(&mut bytes)
        })
        .map_err(|error| create_read_error(path, &error))?;
    let create_error = |reason: String| RuleError::new(format!("{}: {reason}", path.display()));
    if bytes.len() > limits.rule_file_bytes {
        let reason = format!(
            "larger than {} bytes; split it or raise --limit.rule-file-bytes",
            limits.rule_file_bytes
        );
        return Err(create_error(reason).with_limit(Limit::RuleFileBytes));
    }
    String::from_utf8(bytes)
        .map_err(|error| create_error(format!("{error}; save the file as UTF-8")))
}

fn create_read_error(path: &Path, error: &std::io::Error) -> RuleError {
    RuleError::new(format!("cannot read rules from {}: {error}", path.display()))
}

/// Parses each YAML document of a file.
fn parse_document(document: Document) -> Result<Vec<ParsedFile>, RuleError> {
    let document = Arc::new(document);
    let file_location = SourceLocation::new(&document, Location::UNKNOWN);
    let mut options = serde_saphyr::Options::default();
    options.alias_limits.max_total_replayed_events = MAX_ALIAS_EVENT_COUNT;
    if let Some(budget) = &mut options.budget {
        budget.max_nodes = MAX_NODE_COUNT;
        budget.max_recorded_anchor_events = MAX_ALIAS_EVENT_COUNT;
        budget.max_total_scalar_bytes = document.text.len() + MAX_ALIAS_BYTES;
        budget.enforce_alias_anchor_ratio = false;
    }
    match serde_saphyr::from_multiple_with_options::<RuleFile>(&document.text, options) {
        Ok(files) => Ok(files
            .into_iter()
            .map(|file| ParsedFile { location: file_location.clone(), file })
            .collect()),
        Err(error) => {
            let location = error.location().unwrap_or(Location::UNKNOWN);
            let message = match error.original_error() {
                Error::Budget { .. } => format!(
                    "this file is too large: the maximum is {MAX_NODE_COUNT} values, \
                     and {MAX_ALIAS_EVENT_COUNT} through aliases"
                )
                .into(),
                error => UserMessageFormatter.format_message(error),
            };
            Err(SourceLocation::new(&document, location).create_error(message))
        }
    }
}
