//! A compact encoding of rules, from which a tool call selects the few that can deny it.
//!
//! Each command and glob has a key of a fixed size, which is searched without decoding. The selection is a
//! superset: the gates decide, on the selected rules alone.

use camino::{Utf8Path, Utf8PathBuf};
use gate_shell::{GitAction, get_base_name};
use serde::{Deserialize, Serialize};

use super::command_pattern::{CommandPattern, list_invocations};
use super::{Rule, list_literal_prefixes};
use crate::call::{AccessMode, FileAccess, ToolCall};
use crate::globs::strip_root_prefix;
use crate::layout::WorktreeLayout;

/// The position of an encoded rule in [`RuleIndex::encoded_rules`], in little-endian order.
type RuleOffset = [u8; 4];
/// The hash of a program's name, the hash of a required argument or of the empty string, and a rule's offset.
type CommandKey = [[u8; 4]; 3];

/// A path key is a length, that many bytes of a substring of every matching path, padding, and a rule's offset.
const PATH_KEY_BYTES: usize = 32;
const MAX_SUBSTRING_BYTES: usize = PATH_KEY_BYTES - 1 - size_of::<RuleOffset>();

#[derive(Serialize, Deserialize)]
pub struct RuleIndex<'a> {
    /// One [`CommandKey`] for each `deny` entry, sorted.
    command_keys: &'a [u8],
    /// One key of [`PATH_KEY_BYTES`] for each glob.
    path_keys: &'a [u8],
    encoded_rules: &'a [u8],
}

impl<'a> RuleIndex<'a> {
    pub fn encode_rules(rules: &[Rule]) -> postcard::Result<Vec<u8>> {
        let (mut command_keys, mut path_keys, mut encoded_rules) =
            (Vec::<CommandKey>::new(), Vec::new(), Vec::new());
        for Rule { name, deny, paths, message } in rules {
            let offset = u32::try_from(encoded_rules.len())
                .map_err(|_| postcard::Error::SerializeBufferFull)?
                .to_le_bytes();
            for pattern in deny.iter().map(|entry| CommandPattern::parse_entry(entry)) {
                let required_word = pattern.find_required_word().unwrap_or_default();
                command_keys.push([hash_program(&pattern.program), hash_word(required_word), offset]);
            }
            for glob in paths.iter().filter(|glob| !glob.starts_with('!')) {
                let substring = find_required_substring(glob).as_bytes();
                let substring = &substring[substring.len().saturating_sub(MAX_SUBSTRING_BYTES)..];
                let padding = &[0; MAX_SUBSTRING_BYTES][substring.len()..];
                path_keys.extend([&[substring.len() as u8][..], substring, padding, &offset[..]].concat());
            }
            encoded_rules = postcard::to_extend(&(name, deny, paths, message), encoded_rules)?;
        }
        command_keys.sort_unstable();
        let command_keys = command_keys.as_flattened().as_flattened();
        postcard::to_stdvec(&RuleIndex { command_keys, path_keys: &path_keys, encoded_rules: &encoded_rules })
    }

    pub fn decode_index(bytes: &'a [u8]) -> postcard::Result<Self> {
        postcard::from_bytes(bytes)
    }

    pub fn list_rules(&self) -> postcard::Result<Vec<Rule>> {
        self.decode_rules(
            self.get_command_keys().iter().map(|key| key[2]).chain(self.list_path_offsets()).collect(),
        )
    }

    /// Returns the rules that may deny `call`, in the order of the config.
    pub fn select_rules(
        &self,
        call: &ToolCall,
        layout: &WorktreeLayout,
        is_directory: impl Fn(&Utf8Path) -> bool,
    ) -> postcard::Result<Vec<Rule>> {
        let mut offsets = Vec::new();
        for run in &call.program_runs {
            for (name, _) in list_invocations(run) {
                let keys = self.find_command_keys(name);
                if !run.unresolved_args.is_empty() {
                    offsets.extend(keys.iter().map(|key| key[2]));
                } else if !keys.is_empty() {
                    for word in run.args.iter().flatten().map(String::as_str).chain([""]) {
                        offsets.extend(find_key_range(keys, 1, hash_word(word)).iter().map(|key| key[2]));
                    }
                }
            }
        }
        if !self.path_keys.is_empty() {
            let mut changes_directory = call.git_actions.iter().any(|action| {
                matches!(
                    action,
                    GitAction::Restore { source: Some(_), .. }
                        | GitAction::Clean { .. }
                        | GitAction::Untrack { .. }
                )
            });
            for access in call.file_accesses.iter().filter(|access| access.is_modification()) {
                for path in list_project_paths(access, layout) {
                    changes_directory |= access.mode == AccessMode::WriteTree
                        || (access.mode == AccessMode::Remove && is_directory(&access.path));
                    let keys = self
                        .list_path_keys()
                        .filter(|(substring, _)| contains_bytes(path.as_str(), substring));
                    offsets.extend(keys.map(|(_, offset)| offset));
                }
            }
            if changes_directory {
                offsets.extend(self.list_path_offsets());
            }
        }
        self.decode_rules(offsets)
    }

    /// Lists the programs of rules that occur in the arguments of an unknown program, which may run them.
    pub fn list_wrapped_programs<'b>(&self, call: &'b ToolCall) -> Vec<&'b str> {
        let wrappers = call.program_runs.iter().filter(|run| gate_shell::is_unlisted_program(&run.program));
        let arguments = wrappers.flat_map(|run| run.args.iter().flatten().chain(&run.unresolved_args));
        let is_separator = |character: char| character.is_ascii_whitespace() || ";&|()=".contains(character);
        let words = arguments.flat_map(|argument| argument.split(is_separator)).map(get_base_name);
        let mut programs: Vec<_> = words.filter(|word| !self.find_command_keys(word).is_empty()).collect();
        programs.sort_unstable();
        programs.dedup();
        programs
    }

    /// Lists the files and directories, relative to the root, under which the globs are anchored.
    pub fn list_anchor_paths(&self) -> postcard::Result<Vec<Utf8PathBuf>> {
        let rules = self.decode_rules(self.list_path_offsets().collect())?;
        Ok(list_literal_prefixes(&rules))
    }

    fn get_command_keys(&self) -> &'a [CommandKey] {
        self.command_keys.as_chunks::<4>().0.as_chunks::<3>().0
    }

    fn find_command_keys(&self, program: &str) -> &'a [CommandKey] {
        find_key_range(self.get_command_keys(), 0, hash_program(program))
    }

    fn list_path_keys(&self) -> impl Iterator<Item = (&'a [u8], RuleOffset)> {
        self.path_keys.as_chunks::<PATH_KEY_BYTES>().0.iter().map(|key| {
            let [length, substring @ .., byte_0, byte_1, byte_2, byte_3] = key;
            (
                &substring[..usize::from(*length).min(MAX_SUBSTRING_BYTES)],
                [*byte_0, *byte_1, *byte_2, *byte_3],
            )
        })
    }

    fn list_path_offsets(&self) -> impl Iterator<Item = RuleOffset> {
        self.list_path_keys().map(|(_, offset)| offset)
    }

    fn decode_rules(&self, mut offsets: Vec<RuleOffset>) -> postcard::Result<Vec<Rule>> {
        offsets.sort_unstable_by_key(|offset| u32::from_le_bytes(*offset));
        offsets.dedup();
        let decode_rule = |offset: RuleOffset| {
            let (name, deny, paths, message) = postcard::from_bytes(
                self.encoded_rules.get(u32::from_le_bytes(offset) as usize..).unwrap_or_default(),
            )?;
            Ok(Rule { name, deny, paths, message })
        };
        offsets.into_iter().map(decode_rule).collect()
    }
}

/// Lists the paths of `access` that are in the project, relative to its root: the resolved one, and the one
/// that the call names if that goes through a symlink.
pub fn list_project_paths<'a>(
    access: &'a FileAccess,
    layout: &WorktreeLayout,
) -> impl Iterator<Item = &'a Utf8Path> {
    let unresolved_path = Some(&access.unresolved_path).filter(|path| path.as_str() != access.path.as_str());
    std::iter::once(&access.path).chain(unresolved_path).filter_map(|path| layout.to_project_path(path))
}

/// Returns those of `keys`, which are sorted by the field `field_index`, in which that field is `hash`.
fn find_key_range(keys: &[CommandKey], field_index: usize, hash: [u8; 4]) -> &[CommandKey] {
    let keys = &keys[keys.partition_point(|key| key[field_index] < hash)..];
    &keys[..keys.iter().take_while(|key| key[field_index] == hash).count()]
}

/// Hashes `word` without regard to letter case. Stored keys need a hash that is the same in every build, and a
/// collision only selects one more rule.
fn hash_word(word: &str) -> [u8; 4] {
    let add_byte =
        |hash: u32, byte: u8| hash.wrapping_mul(131).wrapping_add(byte.to_ascii_lowercase().into());
    word.bytes().fold(1, add_byte).to_le_bytes()
}

/// Gives the same hash for names that differ only in a version suffix.
fn hash_program(name: &str) -> [u8; 4] {
    hash_word(name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.'))
}

fn contains_bytes(text: &str, needle: &[u8]) -> bool {
    // Comparing the last byte first rejects most positions without a call to `memcmp`.
    let is_needle = |window: &[u8]| window.last() == needle.last() && window == needle;
    needle.is_empty() || text.as_bytes().windows(needle.len()).any(is_needle)
}

/// Returns the longest literal part of `glob` before its first class, alternation or escape.
fn find_required_substring(glob: &str) -> &str {
    let simple_prefix = strip_root_prefix(glob).split(['[', '{', '\\', '!']).next().unwrap_or_default();
    let parts = simple_prefix.split(['*', '?']).map(|part| part.trim_matches('/'));
    parts.filter(|part| *part != ".").max_by_key(|part| part.len()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::globs::matches_path;

    #[test]
    fn finds_required_substring_in_every_matching_path() {
        let parts = ["a", "b.c", "/", "/", "*", "**", "?", "[ab]", "{a,b.c}", ".", "./", "\\a"];
        let names = ["a", "b", "b.c", "aa", "ab.c", ".a"];
        let (mut random, mut match_count) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let glob: String = (0..random.usize(1..5)).map(|_| parts[random.usize(..parts.len())]).collect();
            let path: Utf8PathBuf =
                (0..random.usize(1..4)).map(|_| names[random.usize(..names.len())]).collect();
            if matches_path(std::slice::from_ref(&glob), &path) {
                match_count += 1;
                assert!(
                    contains_bytes(path.as_str(), find_required_substring(&glob).as_bytes()),
                    "{glob} on {path}"
                );
            }
        }
        assert!(match_count > 1000, "{match_count}");
    }
}
