//! Parses the input arguments and exclusion patterns, and matches paths against them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::{GlobBuilder, GlobMatcher};

use super::kube::KubeInputSpec;

/// One component of an input's path.
#[derive(Debug)]
pub(super) enum PathSegment {
    Name(PathBuf),
    Glob(GlobMatcher),
    /// `**`
    AnyDepth,
}

#[derive(Debug)]
pub(super) struct Input {
    pub(super) path: PathBuf,
    pub(super) segments: Vec<PathSegment>,
}

#[derive(Debug, Default)]
pub struct Inputs {
    pub(super) has_stdin: bool,
    pub(super) paths: Vec<Input>,
    pub kube: KubeInputSpec,
    excludes: Vec<GlobMatcher>,
    /// The state directory, as an absolute and as a canonical path.
    state_directories: Vec<PathBuf>,
}

impl Inputs {
    pub fn new(inputs: &[PathBuf], excludes: &[String]) -> Result<Self> {
        let mut paths = Vec::new();
        let mut kube = KubeInputSpec::default();
        for input in inputs.iter().filter(|input| input.as_os_str() != "-") {
            match input.to_str().and_then(|input| input.strip_prefix("kube:")) {
                Some(rest) => kube
                    .add_input(rest)
                    .with_context(|| format!("cannot use the input `kube:{rest}`"))?,
                None => paths.push(Input::new(input)?),
            }
        }
        let excludes = excludes.iter().map(|pattern| {
            // A relative pattern matches at any depth, as in a .gitignore.
            let pattern = pattern.trim_end_matches('/');
            let get_escaped_directory = || {
                Ok::<_, std::io::Error>(globset::escape(
                    &std::env::current_dir()?.to_string_lossy(),
                ))
            };
            if pattern.starts_with('/') || pattern.starts_with("**") {
                compile_glob(pattern)
            } else if pattern.starts_with("./") {
                compile_glob(&format!("{}{}", get_escaped_directory()?, &pattern[1..]))
            } else {
                compile_glob(&format!("**/{pattern}"))
            }
        });
        Ok(Self {
            has_stdin: inputs.iter().any(|input| input.as_os_str() == "-"),
            paths,
            kube,
            excludes: excludes.collect::<Result<_>>()?,
            state_directories: Vec::new(),
        })
    }

    /// Excludes ctrlog's state files in `directory`.
    pub fn exclude_state(&mut self, directory: &Path) {
        self.state_directories.extend(
            [std::path::absolute(directory), directory.canonicalize()].into_iter().flatten(),
        );
    }

    pub(super) fn is_excluded(&self, path: &Path) -> bool {
        self.state_directories.iter().any(|state_directory| {
            path.parent() == Some(state_directory)
                && path.file_stem().is_some_and(|stem| stem == "state")
        }) || self.excludes.iter().any(|glob| path.ancestors().any(|path| glob.is_match(path)))
    }

    /// Whether an `--exclude` pattern matches the Kubernetes object of `kind` and `name`. `name` is
    /// `NAMESPACE/NAME` for a lease, or `NAMESPACE/POD/CONTAINER` for a container.
    pub(super) fn is_object_excluded(&self, kind: &str, name: &str) -> bool {
        !self.excludes.is_empty() && self.is_excluded(format!("/kube:{kind}/{name}").as_ref())
    }

    pub(super) fn hash_exclusions(&self) -> u64 {
        let patterns: Vec<_> = self.excludes.iter().map(|glob| glob.glob().glob()).collect();
        xxhash_rust::xxh3::xxh3_64(patterns.join("\n").as_bytes())
    }

    /// Whether an input matches `path`, which need not exist.
    pub(super) fn matches_path(&self, path: &Path) -> bool {
        let components: Vec<_> = path.iter().collect();
        !self.is_excluded(path)
            && self.paths.iter().any(|input| matches_segments(&input.segments, &components))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(|input| &*input.path)
    }
}

impl Input {
    fn new(input_path: &Path) -> Result<Self> {
        let path = to_absolute_path(input_path)
            .with_context(|| format!("cannot use the input `{}`", input_path.display()))?;
        // Path components that exist are literal, even if they contain glob metacharacters.
        let existing_component_count = path
            .ancestors()
            .find(|ancestor| ancestor.exists())
            .map_or(0, |ancestor| ancestor.iter().count());
        let segments = path.iter().enumerate().map(|(index, component)| match component.to_str() {
            Some("**") => Ok(PathSegment::AnyDepth),
            Some(pattern)
                if index >= existing_component_count && pattern.contains(['*', '?', '[', '{']) =>
            {
                compile_glob(pattern).map(PathSegment::Glob)
            }
            _ => Ok(PathSegment::Name(component.into())),
        });
        Ok(Self { segments: segments.collect::<Result<_>>()?, path })
    }
}

/// Returns `path` as an absolute path without `..`. Symlinks after the last `..` are kept.
fn to_absolute_path(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let resolved =
        path.ancestors().find(|ancestor| ancestor.ends_with("..")).and_then(|parent_reference| {
            Some(
                parent_reference
                    .canonicalize()
                    .ok()?
                    .join(path.strip_prefix(parent_reference).ok()?),
            )
        });
    Ok(resolved.unwrap_or(path))
}

fn compile_glob(pattern: &str) -> Result<GlobMatcher> {
    Ok(GlobBuilder::new(pattern).literal_separator(true).build()?.compile_matcher())
}

fn matches_segments(segments: &[PathSegment], components: &[&OsStr]) -> bool {
    match (segments, components) {
        ([], _) => true,
        (_, []) => false,
        ([PathSegment::Name(name), segments @ ..], [component, components @ ..]) => {
            name == component && matches_segments(segments, components)
        }
        ([PathSegment::Glob(glob), segments @ ..], [component, components @ ..]) => {
            glob.is_match(component) && matches_segments(segments, components)
        }
        ([PathSegment::AnyDepth, rest @ ..], _) => {
            matches_segments(rest, components) || matches_segments(segments, &components[1..])
        }
    }
}
