//! Extracts the values at many paths of a JSON record in one pass, for records that every rule
//! reads.
//!
//! The paths form a trie. Each path has a *slot*, which is the index of its value in the output.

use foldhash::HashMap;

use super::Text;
use super::scan::{DelimiterBitmap, find_delimiter};
use crate::text::is_equal_bytes;

/// The number of hash buckets per node. Most buckets have at most one key.
const BUCKET_COUNT: usize = u64::BITS as usize;

/// The maximum number of dots at which a path is split. Further dots are part of its last key.
const MAX_PATH_DOT_COUNT: usize = 24;

/// Paths such as `user.username`, each with a slot for its value. Any dot may be part of a key.
#[derive(Debug, Default)]
pub struct PathTrie {
    /// A node for each path and each dot-delimited path prefix. Index 0 is the root.
    nodes: Vec<Node>,
    node_index_by_path: HashMap<String, usize>,
    slot_count: usize,
}

#[derive(Debug, Default)]
struct Node {
    slot: Option<usize>,
    /// A bitmap of the non-empty buckets, which rejects most unknown keys without a lookup.
    bucket_bitmap: u64,
    /// Hash buckets of keys and child node indexes. Empty for a leaf node.
    children: Vec<Vec<(Box<[u8]>, usize)>>,
}

/// The state of one pass over a record.
struct PathExtractor<'w, 'a> {
    paths: &'w PathTrie,
    text: &'a [u8],
    /// The offsets of the quotes and backslashes in `text`.
    delimiters: &'w DelimiterBitmap,
    values: &'w mut [Option<Text<'a>>],
}

#[inline(always)]
fn get_bucket_index(key: &[u8]) -> usize {
    (key.len() * 11 + key.last().map_or(0, |byte| usize::from(*byte))) % BUCKET_COUNT
}

impl PathTrie {
    /// Registers `path` and returns its slot index.
    pub fn add_path(&mut self, path: &str) -> usize {
        let mut parents = vec![(self.get_or_insert_node(""), 0)];
        let mut node = 0;
        for end in
            path.match_indices('.').map(|(dot, _)| dot).take(MAX_PATH_DOT_COUNT).chain([path.len()])
        {
            node = self.get_or_insert_node(&format!(".{}", &path[..end]));
            for &(parent, start) in &parents {
                let key = &path.as_bytes()[start..end];
                let parent = &mut self.nodes[parent];
                parent.children.resize(BUCKET_COUNT, Vec::new());
                parent.bucket_bitmap |= 1 << get_bucket_index(key);
                let bucket = &mut parent.children[get_bucket_index(key)];
                if bucket.iter().all(|(child_key, _)| **child_key != *key) {
                    bucket.push((key.into(), node));
                }
            }
            parents.push((node, end + 1));
        }
        *self.nodes[node].slot.get_or_insert_with(|| {
            self.slot_count += 1;
            self.slot_count - 1
        })
    }

    fn get_or_insert_node(&mut self, path: &str) -> usize {
        *self.node_index_by_path.entry(path.to_owned()).or_insert_with(|| {
            self.nodes.push(Node::default());
            self.nodes.len() - 1
        })
    }

    #[inline(always)]
    fn find_child(&self, parent: &Node, key: &[u8]) -> Option<&Node> {
        let bucket_index = Some(get_bucket_index(key))
            .filter(|bucket_index| parent.bucket_bitmap >> bucket_index & 1 != 0)?;
        for (child_key, node) in parent.children.get(bucket_index)? {
            if is_equal_bytes(child_key, key) {
                return Some(&self.nodes[*node]);
            }
        }
        None
    }

    /// Sets each slot of `values` to the value at that slot's path in `text`, or to `None` if the
    /// path is absent.
    pub(super) fn extract_values<'a>(
        &self,
        text: &'a [u8],
        delimiters: &mut DelimiterBitmap,
        values: &mut Vec<Option<Text<'a>>>,
    ) {
        values.clear();
        values.resize(self.slot_count, None);
        if let (Some(root), [b'{', ..]) = (self.nodes.first(), text) {
            delimiters.index_text(text, *b"\"\\");
            PathExtractor { paths: self, text, delimiters, values }.parse_object(root, 0);
        }
    }
}

/// Each parse method takes the start offset of a value and returns its end offset, or `None` for
/// malformed JSON. The recursion depth is bounded by the longest path.
impl<'a> PathExtractor<'_, 'a> {
    fn parse_object(&mut self, node: &Node, start: usize) -> Option<usize> {
        let (mut offset, mut token) = self.peek_token(start + 1)?;
        while token == b'"' {
            let (key, key_end) = self.parse_string(offset)?;
            let child = self.paths.find_child(node, key.raw);
            let end = self.parse_value(child, self.peek_token(key_end)?.0 + 1)?;
            (offset, token) = self.peek_token(end)?;
            if token == b',' {
                (offset, token) = self.peek_token(offset + 1)?;
            }
        }
        (token == b'}').then_some(offset + 1)
    }

    #[cold]
    fn parse_array(&mut self, node: &Node, start: usize) -> Option<usize> {
        let mut offset = start;
        let mut token = b',';
        for index in 0usize.. {
            if token != b',' {
                break;
            }
            let element = match u8::try_from(index) {
                Ok(digit @ 0..10) => self.paths.find_child(node, &[b'0' + digit]),
                _ => self.paths.find_child(node, index.to_string().as_bytes()),
            };
            let end = self.parse_value(element, offset + 1)?;
            (offset, token) = self.peek_token(end)?;
        }
        (token == b']').then_some(offset + 1)
    }

    #[inline(always)]
    fn parse_value(&mut self, node: Option<&Node>, start: usize) -> Option<usize> {
        let (start, token) = self.peek_token(start)?;
        let (value, end) = if token == b'"' {
            self.parse_string(start)?
        } else {
            let end = match (token, node.filter(|node| !node.children.is_empty())) {
                (b'{', Some(node)) => self.parse_object(node, start)?,
                (b'[', Some(node)) => self.parse_array(node, start)?,
                (b'{' | b'[', None) => self.skip_container(start)?,
                _ => start + find_delimiter(&self.text[start..], *b",}]"),
            };
            (Text::from_literal(self.text[start..end].trim_ascii_end()), end)
        };
        if let Some(slot) = node.and_then(|node| node.slot) {
            self.values[slot] = Some(value);
        }
        Some(end)
    }

    /// Skips an object or array that contains no registered path.
    #[inline(always)]
    fn skip_container(&self, mut offset: usize) -> Option<usize> {
        let mut depth = 0usize;
        loop {
            match self.text.get(offset)? {
                b'"' => offset = self.parse_string(offset)?.1 - 1,
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 => return Some(offset + 1),
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            offset += 1;
        }
    }

    #[inline(always)]
    fn parse_string(&self, start: usize) -> Option<(Text<'a>, usize)> {
        let mut end = self.delimiters.find_next(start + 1)?;
        let mut escape_count = 0;
        while *self.text.get(end)? == b'\\' {
            end = self.delimiters.find_next(end + 2)?;
            escape_count += 1;
        }
        Some((Text { raw: self.text.get(start + 1..end)?, escape_count }, end + 1))
    }

    /// Returns the offset and value of the next non-whitespace byte.
    #[inline(always)]
    fn peek_token(&self, mut offset: usize) -> Option<(usize, u8)> {
        loop {
            match *self.text.get(offset)? {
                ..=b' ' => std::hint::cold_path(),
                token => return Some((offset, token)),
            }
            offset += 1;
        }
    }
}
