//! Tracks a revision's files through `git diff` or `git archive` output that is later applied to the
//! worktree.

use super::GitInvocation;
use super::worktree::PathspecScope;
use crate::programs::ProgramOutput;
use crate::shell::Shell;
use crate::unknown::{UNKNOWN_TEXT, as_known_text};
use crate::{CommandAction, GitAction};

/// The prefix of encoded output. Fields are separated by `UNKNOWN_TEXT`, so the output is unknown if used as
/// an argument.
const OUTPUT_PREFIX: &str = "\0versions\0";
const DIFF_OPTIONS: &str = "-R -p -U --binary --no-color --no-ext-diff --full-index";

impl GitInvocation<'_, '_> {
    /// Returns encoded output for a diff between one revision and HEAD or the worktree, and `None` for any
    /// other diff.
    pub(super) fn analyze_diff(&mut self) -> ProgramOutput {
        let args = Some(self.parse_arguments("-U?")).filter(|args| args.has_only_options(DIFF_OPTIONS))?;
        let is_revision = |argument: &&&str| self.shell.get_file_kind(argument).is_none();
        let revision_count =
            args.separator_index.unwrap_or_else(|| args.operands.iter().take_while(is_revision).count());
        let (revisions, pathspecs) = args.operands.split_at(revision_count);
        let (revision, is_reversed) =
            match revisions.iter().flat_map(|range| range.split("..")).collect::<Vec<_>>()[..] {
                [old] | [old, "HEAD" | ""] => (old, true),
                ["HEAD" | "", new] => (new, false),
                _ => return None,
            };
        self.encode_revision_output(revision, is_reversed != args.has_option("-R"), pathspecs)
    }

    pub(super) fn analyze_archive(&mut self) -> ProgramOutput {
        let args = Some(self.parse_arguments("--format")).filter(|args| args.has_only_options("--format"))?;
        self.encode_revision_output(args.get_first_operand()?, false, args.get_operands_from(1))
    }

    fn encode_revision_output(
        &mut self,
        revision: &str,
        is_reversed: bool,
        pathspecs: &[&str],
    ) -> ProgramOutput {
        as_known_text(revision).filter(|_| self.is_watched_repository())?;
        let effect_count = self.shell.effects.len();
        let paths = self.resolve_pathspecs(
            if pathspecs.is_empty() { &[":/"] } else { pathspecs },
            PathspecScope::Tracked,
        );
        self.shell.effects.truncate(effect_count);
        let paths: String = paths.iter().map(|path| format!("{UNKNOWN_TEXT}{path}")).collect();
        Some(format!("{OUTPUT_PREFIX}{is_reversed}{UNKNOWN_TEXT}{revision}{paths}\n"))
    }
}

/// Emits `GitAction::Restore` if `text` is encoded revision output and `directory` is the repository root.
pub fn record_revision_restore(shell: &mut Shell, text: &str, directory: Option<&str>, is_reversed: bool) {
    let root = shell.context.root;
    let is_root =
        shell.resolve_normalized_path(directory.unwrap_or(".")).is_some_and(|directory| directory == root);
    let Some(fields) =
        text.strip_prefix(&format!("{OUTPUT_PREFIX}{is_reversed}{UNKNOWN_TEXT}")).filter(|_| is_root)
    else {
        return;
    };
    let mut fields = fields.trim_end().split(UNKNOWN_TEXT);
    let source = fields.next().filter(|revision| *revision != "HEAD").map(str::to_owned);
    let action = GitAction::Restore { source, paths: fields.map(Into::into).collect() };
    shell.emit_action(CommandAction::Git { dir: root.to_owned(), action });
}
