//! Git commands that move HEAD or a branch.

use super::GitInvocation;
use crate::options::ParsedArgs;
use crate::programs::ProgramOutput;
use crate::unknown::as_known_text;
use crate::{CommandAction, GitAction, pattern};

/// With only these options, `git rebase` leaves an up-to-date branch unchanged.
const NON_FORCING_REBASE_OPTIONS: &str = "--onto -q --quiet -v --verbose --autostash --no-autostash --stat -n \
    --no-stat -m --merge -s --strategy -X --strategy-option --keep-base --fork-point --no-fork-point \
    --update-refs --no-update-refs --no-autosquash --no-verify --rerere-autoupdate --empty";

fn is_head(revision: &str) -> bool {
    matches!(revision, "HEAD" | "@")
}

impl GitInvocation<'_, '_> {
    pub(super) fn move_branch(&mut self, branch: Option<&str>, to: Option<&str>) {
        if branch.into_iter().chain(to).any(|name| as_known_text(name).is_none()) {
            return self.emit_unknown_change();
        }
        let branch = branch
            .filter(|name| !is_head(name))
            .map(|name| name.trim_start_matches("refs/heads/").to_owned());
        self.emit_action(GitAction::MoveBranch { branch, target: to.map(str::to_owned) });
    }

    pub(super) fn set_ref(&mut self, name: &str, source: Option<&str>) {
        match as_known_text(name) {
            Some(name) => {
                self.emit_action(GitAction::SetRef {
                    name: name.to_owned(),
                    source: source.and_then(as_known_text).map(str::to_owned),
                });
            }
            None => self.emit_action(GitAction::Other),
        }
    }

    pub(super) fn create_branch(&mut self, branch: &str, start: Option<&str>) {
        self.set_ref(&format!("refs/heads/{branch}"), Some(start.unwrap_or("HEAD")));
    }

    pub(super) fn set_remote_head(&mut self) {
        match self.parse_arguments("").operands[..] {
            [_, remote, branch] => self.set_ref(&format!("refs/remotes/{remote}/HEAD"), Some(branch)),
            _ => self.emit_action(GitAction::Other),
        }
    }

    /// A push of `SOURCE:TARGET` also updates the remote-tracking ref of `TARGET`.
    pub(super) fn set_pushed_refs(&mut self, args: &ParsedArgs) {
        for (source, target) in args.get_operands_from(1).iter().filter_map(|refspec| refspec.split_once(':'))
        {
            let name = match (args.operands[0], target.trim_start_matches("refs/heads/")) {
                (_, name) if name.starts_with("refs/") => name.to_owned(),
                (".", branch) => format!("refs/heads/{branch}"),
                (remote, branch) => format!("refs/remotes/{remote}/{branch}"),
            };
            self.set_ref(&name, Some(source.trim_start_matches('+')));
        }
    }

    fn emit_switch(&mut self, target: &str) {
        match as_known_text(target) {
            None => self.emit_unknown_change(),
            Some(target) if is_head(target) => self.emit_action(GitAction::Other),
            Some("-") => self.emit_action(GitAction::Switch { target: Some("@{-1}".into()) }),
            Some(target) => self.emit_action(GitAction::Switch { target: Some(target.to_owned()) }),
        }
    }

    /// Returns whether `argument` is a path, as in `git checkout src/lib.rs`, rather than a revision, as in
    /// `git checkout fix/parser`. As in git, an existing branch takes precedence.
    fn is_path(&self, argument: &str) -> bool {
        let branch = self.shell.context.git_dir.join("refs/heads").join(argument);
        // The suffix `.x`, as in `1.x`, indicates a branch name rather than a file extension.
        let has_extension = argument
            .rsplit_once('.')
            .is_some_and(|(_, suffix)| suffix != "x" && suffix.chars().all(char::is_alphabetic));
        let is_revision = argument.contains(['~', '^']) || argument.contains("@{");
        let has_path_syntax = !is_revision
            && (has_extension || argument.starts_with([':', '.', '/']) || pattern::is_glob(argument));
        (has_path_syntax
            || self.shell.get_file_kind(argument).is_some()
            || self.shell.get_virtual_file(argument).is_some())
            && (argument.starts_with(['.', '/'])
                || self.shell.context.file_system.get_file_kind(&branch) != Some(crate::FileKind::File))
    }

    /// Splits `operands` into an optional leading revision and the pathspecs.
    fn split_revision_and_paths<'c>(
        &self,
        operands: &'c [&'c str],
        separator_index: Option<usize>,
    ) -> (Option<&'c str>, &'c [&'c str]) {
        match operands {
            [first, paths @ ..]
                if separator_index.map_or_else(|| !self.is_path(first), |count| count > 0) =>
            {
                (Some(first), paths)
            }
            paths => (None, paths),
        }
    }

    /// Models `-B BRANCH START`, which resets `branch` to `start` and switches to it. `branch` may be the
    /// current branch.
    fn reset_and_switch_branch(&mut self, branch: &str, start: Option<&str>) {
        self.move_branch(Some(branch), Some(start.unwrap_or("HEAD")));
        self.emit_switch(branch);
    }

    pub(super) fn analyze_checkout(&mut self) {
        let args = self.parse_arguments("-b -B -t? --orphan --conflict");
        let (revision, paths) = self.split_revision_and_paths(&args.operands, args.separator_index);
        if let Some(branch) = args.get_value("-B") {
            self.reset_and_switch_branch(branch, args.get_first_operand());
        } else if args.has_option("-b --orphan -d --detach -t --track") {
            self.emit_action(GitAction::Switch { target: None });
            self.emit_diff("HEAD", args.get_first_operand().or(Some("HEAD")), &[":/"]);
        } else if !paths.is_empty() {
            self.emit_restore(revision, paths);
        } else if args.has_option("-p --patch --pathspec-from-file") {
            self.emit_unknown_change();
        } else {
            self.emit_switch(revision.unwrap_or("HEAD"));
            if args.has_option("-f --force") {
                self.emit_restore(None, &[":/"]);
            }
        }
    }

    pub(super) fn analyze_switch(&mut self) {
        let args = self.parse_arguments("-c -C -t? --create --force-create --orphan --conflict");
        if let Some(branch) = args.get_value("-C --force-create") {
            self.reset_and_switch_branch(branch, args.get_first_operand());
        } else if args.has_option("-c --create --orphan -d --detach -t --track") {
            self.emit_action(GitAction::Switch { target: None });
            let start = args.get_first_operand().unwrap_or("HEAD");
            self.emit_diff("HEAD", Some(start).filter(|_| !args.has_option("--orphan")), &[":/"]);
        } else if let Some(target) = args.get_first_operand() {
            // `git switch` accepts no paths, so a `target` that is also a file name is compared with HEAD
            // here.
            let head = self.shell.context.git_dir.join("HEAD");
            let head = self.shell.get_file_kind(target).and_then(|_| self.shell.read_text(head.as_str()));
            match head.is_some_and(|head| head.trim_end() != format!("ref: refs/heads/{target}")) {
                true => {
                    self.emit_action(GitAction::Switch { target: None });
                    self.emit_diff("HEAD", Some(target), &[":/"]);
                }
                false => self.emit_switch(target),
            }
            if args.has_option("-f --force --discard-changes") {
                self.emit_restore(None, &[":/"]);
            }
        }
    }

    pub(super) fn analyze_reset(&mut self) {
        let args = self.parse_arguments("");
        let (revision, paths) = self.split_revision_and_paths(&args.operands, args.separator_index);
        match revision
            .filter(|revision| !is_head(revision) && paths.is_empty() && !args.has_option("-p --patch"))
        {
            Some(revision) => self.move_branch(None, Some(revision)),
            None => self.emit_action(GitAction::Other),
        }
        if args.has_option("--hard --merge --keep") {
            self.emit_restore(revision, &[":/"]);
        } else if !paths.is_empty() {
            self.emit_diff("HEAD", revision.or(Some("HEAD")), paths);
        }
    }

    pub(super) fn analyze_branch(&mut self) -> ProgramOutput {
        let args = self.parse_arguments("-u --set-upstream-to --sort --format --points-at");
        let forced = args.has_option("-f --force -M -C");
        match args.operands[..] {
            _ if args.has_option("--show-current") => return self.read_current_branch(""),
            _ if args.has_option("-d -D --delete") && !args.has_option("-r --remotes") => {
                args.operands.iter().for_each(|name| self.move_branch(Some(name), None));
            }
            [_] if args.has_option("-m -M --move") => self.move_branch(None, None),
            [old_name, new_name] if args.has_option("-m -M --move") => {
                self.move_branch(Some(old_name), None);
                if forced {
                    self.move_branch(Some(new_name), Some(old_name));
                } else {
                    self.create_branch(new_name, Some(old_name));
                }
            }
            [old_name, new_name] if forced && args.has_option("-c -C --copy") => {
                self.move_branch(Some(new_name), Some(old_name))
            }
            [name] if forced => self.move_branch(Some(name), Some("HEAD")),
            [name, start] if forced => self.move_branch(Some(name), Some(start)),
            _ if args.has_option("-d -D -u --set-upstream-to --unset-upstream --edit-description") => {
                self.emit_action(GitAction::Other)
            }
            [old_name, new_name] if args.has_option("-c --copy") => {
                self.create_branch(new_name, Some(old_name))
            }
            [name, ..]
                if !args.has_option("-l --list -a -r --contains --no-contains --merged --no-merged") =>
            {
                self.create_branch(name, args.get_operands_from(1).first().copied());
            }
            _ => {}
        }
        None
    }

    pub(super) fn analyze_update_ref(&mut self) {
        let args = self.parse_arguments("-m");
        let input = if args.has_option("--stdin") { self.shell.take_stdin() } else { String::new() };
        let mut updates: Vec<Vec<&str>> = input.lines().map(|line| line.split(' ').collect()).collect();
        updates
            .push([&[if args.has_option("-d") { "delete" } else { "update" }], &args.operands[..]].concat());
        for update in updates {
            match update[..] {
                ["update", "HEAD", _, ..] if args.has_option("--no-deref") => {
                    self.emit_action(GitAction::Switch { target: None })
                }
                [operation @ ("update" | "delete"), name, ref rest @ ..]
                    if is_head(name) || name.starts_with("refs/heads/") =>
                {
                    self.move_branch(Some(name), rest.first().copied().filter(|_| operation == "update"));
                }
                [operation @ ("update" | "create" | "delete"), name, ref rest @ ..]
                    if name.starts_with("refs/remotes/") || name.starts_with("refs/heads/") =>
                {
                    self.set_ref(name, rest.first().copied().filter(|_| operation != "delete"));
                }
                [_, name, ..] if name.starts_with("refs/") && self.is_watched_repository() => {
                    self.shell.record_access(
                        CommandAction::Write,
                        self.shell.get_git_common_dir().join(name).as_str(),
                    );
                    self.emit_action(GitAction::Other);
                }
                _ => self.emit_action(GitAction::Other),
            }
        }
    }

    pub(super) fn analyze_symbolic_ref(&mut self) -> ProgramOutput {
        let args = self.parse_arguments("-m");
        match args.operands[..] {
            ["HEAD", target] => self.emit_switch(target.trim_start_matches("refs/heads/")),
            [name, target] => self.set_ref(name, Some(target)),
            _ if args.has_option("-d --delete") => self.emit_action(GitAction::Other),
            ["HEAD"] => {
                return self.read_current_branch(if args.has_option("--short") { "" } else { "refs/heads/" });
            }
            _ => {}
        }
        None
    }

    fn emit_rebase(&mut self, upstream: Option<&str>, onto: Option<&str>, forced: bool) {
        if upstream.into_iter().chain(onto).all(|revision| as_known_text(revision).is_some()) {
            self.emit_action(GitAction::Rebase {
                upstream: upstream.map(str::to_owned),
                onto: onto.map(str::to_owned),
                forced,
            });
        }
        self.shell.emit_unknown();
    }

    pub(super) fn analyze_rebase(&mut self) {
        let args = self.parse_arguments(
            "-x -s -X -C -S? -r? --exec --onto --strategy --strategy-option --whitespace --empty",
        );
        if args.has_option("--abort --continue --skip --quit --edit-todo --show-current-patch") {
            return self.emit_unknown_change();
        }
        let is_from_root = args.has_option("--root");
        args.get_operands_from((!is_from_root).into()).iter().for_each(|branch| self.emit_switch(branch));
        let upstream = (!is_from_root).then(|| args.get_first_operand().unwrap_or("@{upstream}"));
        self.emit_rebase(
            upstream,
            args.get_value("--onto"),
            !args.has_only_options(NON_FORCING_REBASE_OPTIONS),
        );
        args.get_values("-x --exec").into_iter().for_each(|code| _ = self.shell.run_in_child_shell(code));
    }

    pub(super) fn analyze_pull(&mut self) {
        let args = self.parse_arguments(
            "-s -X -o -S? --depth --deepen --strategy --strategy-option --shallow-since --cleanup",
        );
        if args.has_option("-r --rebase") && args.get_value("--rebase") != Some("false") {
            let upstream = match args.operands[..] {
                [".", branch] => branch.to_owned(),
                [remote, branch] => format!("{remote}/{branch}"),
                _ => "@{upstream}".into(),
            };
            let forced = matches!(args.get_value("--rebase"), Some("interactive" | "i"))
                || args.has_option("--signoff");
            self.emit_rebase(Some(&upstream), None, forced);
        }
        self.analyze_fetch();
        self.shell.emit_unknown();
    }

    /// Analyses `git fetch`. The refspec `main:main` moves a local branch, and `a:refs/remotes/b` sets a
    /// remote-tracking ref.
    pub(super) fn analyze_fetch(&mut self) {
        let args = self.parse_arguments("-j -o --depth --deepen --jobs --filter --shallow-since --refmap");
        let refspecs = [args.get_operands_from(1), &args.get_values("--refmap")].concat();
        let remote = args.get_first_operand().unwrap_or_default();
        for (source, target) in refspecs.iter().filter_map(|refspec| refspec.split_once(':')) {
            let source = source.trim_start_matches('+');
            if let Some(name) = target.trim_start_matches("refs/").strip_prefix("remotes/") {
                // A `remote` that is a local path may contain any commit under any name, so the source is
                // unknown.
                let is_path = remote.starts_with(['.', '/']) || remote.starts_with("file:");
                let remote_name = if remote.contains('/') { "FETCH_HEAD" } else { remote };
                let source = format!("{remote_name}/{}", source.trim_start_matches("refs/heads/"));
                self.set_ref(&format!("refs/remotes/{name}"), (!is_path).then_some(&source));
            } else if target.starts_with("refs/heads/") || !(target.is_empty() || target.starts_with("refs/"))
            {
                self.move_branch(Some(target), (remote == ".").then_some(source));
            }
        }
        self.emit_action(GitAction::Other);
    }

    pub(super) fn analyze_bisect(&mut self) {
        match self.parse_arguments("").operands[..] {
            _ if self.parse_arguments("").has_option("--no-checkout") => self.emit_action(GitAction::Other),
            ["start", _, _, ..] | ["good" | "old" | "skip" | "run" | "next", ..] => {
                self.emit_action(GitAction::Switch { target: None })
            }
            _ => self.emit_unknown_change(),
        }
    }
}
