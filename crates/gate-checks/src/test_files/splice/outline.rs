//! The byte ranges of a text file that are tests, and the offsets at which missing ones are inserted.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

/// The anchor at the end of every file.
pub const END_OF_FILE: &str = "";

struct Region {
    /// The name, and the number of earlier regions with that name. It identifies the region across versions.
    key: (String, usize),
    anchor: String,
    range: Range<usize>,
}

pub struct Outline {
    text: String,
    /// They do not overlap.
    regions: Vec<Region>,
    name_counts: HashMap<String, usize>,
    anchors: HashMap<String, usize>,
    /// The text that replaces a removed region.
    pub placeholder: &'static str,
    pub test_names: BTreeSet<String>,
}

impl Outline {
    pub fn new(text: &str) -> Self {
        // An insertion at the end must not continue a final line, which may be a comment.
        let text =
            if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") };
        Self {
            anchors: HashMap::from([(END_OF_FILE.to_owned(), text.len())]),
            text,
            regions: Vec::new(),
            name_counts: HashMap::new(),
            placeholder: "",
            test_names: BTreeSet::new(),
        }
    }

    /// A version that lacks the region receives it at `anchor`, or not at all if it lacks that too.
    pub fn add_region(&mut self, name: &str, anchor: &str, range: Range<usize>) {
        let count = self.name_counts.entry(name.to_owned()).or_default();
        self.regions.push(Region { key: (name.to_owned(), *count), anchor: anchor.to_owned(), range });
        *count += 1;
    }

    /// The first anchor with a name takes precedence.
    pub fn add_anchor(&mut self, name: &str, offset: usize) {
        self.anchors.entry(name.to_owned()).or_insert(offset);
    }

    pub fn has_regions(&self) -> bool {
        !self.regions.is_empty()
    }

    pub fn list_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.regions.iter().map(|region| region.range.clone())
    }

    fn index_regions(&self) -> HashMap<&(String, usize), &str> {
        self.regions.iter().map(|region| (&region.key, &self.text[region.range.clone()])).collect()
    }

    pub fn has_same_regions(&self, other: &Self) -> bool {
        self.index_regions() == other.index_regions()
    }

    /// Returns the text outside the regions, without blank lines.
    pub fn extract_source(&self) -> String {
        let source = self.apply_edits(self.list_ranges().map(|range| (range, String::new())).collect());
        source.lines().filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n")
    }

    /// Returns the text with the regions of `donor` instead of its own.
    pub fn graft_regions(&self, donor: &Self) -> String {
        let mut unused = donor.index_regions();
        let mut edits = Vec::new();
        for region in &self.regions {
            edits.push((
                region.range.clone(),
                unused.remove(&region.key).unwrap_or(self.placeholder).to_owned(),
            ));
        }
        for region in &donor.regions {
            if let (Some(text), Some(&offset)) = (unused.get(&region.key), self.anchors.get(&region.anchor)) {
                let line = self.text[..offset].rsplit('\n').next().unwrap_or_default();
                let indentation = if line.trim().is_empty() { line } else { "" };
                edits.push((offset..offset, format!("{text}\n{indentation}")));
            }
        }
        self.apply_edits(edits)
    }

    fn apply_edits(&self, mut edits: Vec<(Range<usize>, String)>) -> String {
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut output, mut position) = (String::new(), 0);
        for (range, replacement) in edits {
            output.extend([&self.text[position..range.start.max(position)], &replacement]);
            position = position.max(range.end);
        }
        output + &self.text[position..]
    }
}
