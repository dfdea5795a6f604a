//! Checks that writing an output file does not overwrite an input file.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::text::format_relative_path;

/// Fails if `output` is one of `inputs` or standard input, or is a file that is not an HTML page.
/// Files are compared by device and inode, so links and the spelling of a path do not matter.
pub fn check_html_output<'p>(output: &Path, inputs: impl Iterator<Item = &'p Path>) -> Result<()> {
    let Some(target) = output.metadata().ok().filter(Metadata::is_file) else { return Ok(()) };
    let is_target = |file: Metadata| (file.dev(), file.ino()) == (target.dev(), target.ino());
    let name = format_relative_path(output);
    for input in inputs {
        // The nearest existing ancestor of an archive member's path is the archive.
        if input.ancestors().find_map(|path| path.metadata().ok()).is_some_and(is_target) {
            bail!(
                "{name} exists and is the same file as the input {}; give --html another path",
                format_relative_path(input)
            );
        }
    }
    let stdin = std::io::stdin().as_fd().try_clone_to_owned().map(File::from);
    ensure!(
        !stdin.and_then(|file| file.metadata()).is_ok_and(is_target),
        "{name} exists and is the same file as standard input; give --html another path"
    );
    // Without this check, `--html *.log` would overwrite the first log. A file with several hard
    // links may have another name that is not `.html`, so its content must also be HTML.
    let is_html = output.canonicalize().is_ok_and(|path| has_html_extension(&path))
        && (target.nlink() == 1 || has_html_content(output));
    ensure!(
        is_html || target.len() == 0,
        "{name} exists and is not an HTML page; give --html another path"
    );
    Ok(())
}

fn has_html_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        extension.eq_ignore_ascii_case("html") || extension.eq_ignore_ascii_case("htm")
    })
}

fn has_html_content(path: &Path) -> bool {
    const DOCTYPE: &[u8] = b"<!doctype html";
    let mut prefix = [0; DOCTYPE.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut prefix)).is_ok()
        && prefix.eq_ignore_ascii_case(DOCTYPE)
}
