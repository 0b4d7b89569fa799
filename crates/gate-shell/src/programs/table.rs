//! Maps each program name to its behaviour. An unlisted program may have any effect, including running its
//! arguments as a command.

use ProgramBehavior::{
    Builtin, Custom, Filter, Formatter, Launcher, NoEffect, Reader, UnknownEffect, Unlisted, Wrapper,
};

use super::{
    ProgramOutput, archive, builtins, edit, file_operations, filters, find, git, grep, inline, print,
    wrappers,
};
use crate::options::ParsedArgs;
use crate::shell::Shell;

type ProgramAnalyzer = fn(&mut Shell, &ParsedArgs) -> ProgramOutput;

pub enum ProgramBehavior {
    NoEffect,
    /// Reads its operands, starting at this index.
    Reader(usize),
    /// Transforms or prints text, and never runs its input as code.
    Filter(ProgramAnalyzer),
    /// Rewrites its file operands if one of `enabling_options` is present (or that list is empty) and none of
    /// `disabling_options` is.
    Formatter {
        enabling_options: &'static str,
        disabling_options: &'static str,
    },
    /// Runs the command that starts at this operand index.
    Wrapper(usize),
    /// Has a custom analyser, and stops parsing options at the first operand.
    Launcher(ProgramAnalyzer),
    /// Changes the shell's own state, so no other program can execute it.
    Builtin(ProgramAnalyzer),
    Custom(ProgramAnalyzer),
    /// May modify any path, but does not run its arguments as a command on this file system.
    UnknownEffect,
    Unlisted,
}

pub struct ProgramSpec {
    pub behavior: ProgramBehavior,
    /// The options that take a value.
    pub valued_options: &'static str,
    /// The subset of `valued_options` whose value is an output file.
    pub output_options: &'static str,
}

const CHECK_ONLY_OPTIONS: &str = "--check --diff --dry-run --check-only";

pub const GREP_VALUED_OPTIONS: &str = "-e -f -m -A -B -C -d -D -g -t -T --regexp --file --include --exclude --exclude-dir --glob --type --max-count";

/// The utilities that are also installed with a prefix: `g` or `gnu` on BSD and macOS, `zf_` in zsh.
#[rustfmt::skip]
const PREFIXED_UTILITIES: [&str; 42] = [
    "awk", "base64", "basename", "cat", "chgrp", "chmod", "chown", "cp", "cut", "dd", "dirname", "echo", "env",
    "find", "grep", "head", "install", "link", "ln", "ls", "mkdir", "mktemp", "mv", "patch", "printf",
    "readlink", "realpath", "rm", "rmdir", "sed", "seq", "shred", "sort", "split", "tail", "tar", "tee",
    "timeout", "touch", "truncate", "unlink", "xargs",
];

/// Removes a version suffix or a vendor prefix from `name`.
fn normalize_name(name: &str) -> &str {
    if matches!(
        name.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.'),
        "python" | "pypy"
    ) {
        return "python";
    }
    let unprefixed = ["gnu", "g", "zf_"].into_iter().find_map(|prefix| name.strip_prefix(prefix));
    unprefixed.filter(|utility| PREFIXED_UTILITIES.contains(utility)).unwrap_or(name)
}

#[rustfmt::skip]
pub fn look_up_program(name: &str) -> ProgramSpec {
    let (behavior, valued_options, output_options) = match normalize_name(name) {
        "sleep" | "wait" | "date" | "uname" | "whoami" | "id" | "hostname" | "nproc" | "ps" | "pgrep" | "df"
        | "free" | "uptime" | "printenv" | "type" | "whereis" | "expr" | "tty" | "locale" | "yes" | "umask"
        | "ulimit" | "hash" | "jobs" | "disown" | "clear" | "sync" | "let" | "getconf" | "groups" | "alias"
        | "unalias" | "dirs" | "bc" | "tput" | "print" | "help" | "info" | "whatis" | "apropos" | "whence"
        | "where" | "logger" | "notify-send" | "say" | "cowsay" | "figlet" => (NoEffect, "", ""),
        "wc" | "nl" | "od" | "hexdump" | "strings" | "file" | "stat" | "du" | "diff" | "cmp" | "comm"
        | "paste" | "join" | "column" | "fold" | "fmt" | "rev" | "expand" | "less" | "more" | "bat"
        | "md5sum" | "sha1sum" | "sha256sum" | "sha512sum" | "shasum" | "cksum" | "zcat" | "tac"
            => (Reader(0), "", ""),
        "jq" => (Reader(1), "--indent", ""),
        "tree" | "shuf" | "iconv" => (Reader(0), "-o --output -L -I -n -f -t", "-o --output"),
        "cat" => (Filter(filters::analyze_cat), "", ""),
        "ls" => (Filter(print::analyze_ls), "-I --ignore", ""),
        "sort" => (Filter(filters::analyze_sort), "-o --output -k -t -S -T", "-o --output"),
        "uniq" => (Filter(filters::analyze_uniq), "-f -s -w", ""),
        "head" => (Filter(filters::analyze_head), "-n -c --lines", ""),
        "tail" => (Filter(filters::analyze_tail), "-n -c --lines", ""),
        "cut" => (Filter(filters::analyze_cut), "-d -f -c -b", ""),
        "tr" => (Filter(filters::analyze_tr), "", ""),
        "grep" | "fgrep" => (Filter(grep::analyze_grep), GREP_VALUED_OPTIONS, ""),
        "egrep" => (Filter(grep::analyze_egrep), GREP_VALUED_OPTIONS, ""),
        "rg" => (Filter(grep::analyze_ripgrep), GREP_VALUED_OPTIONS, ""),
        "base64" => (Filter(filters::analyze_base64), "-w --wrap", ""),
        "echo" => (Filter(print::analyze_echo), "", ""),
        "printf" => (Launcher(print::analyze_printf), "-v", ""),
        "seq" => (Filter(print::analyze_seq), "", ""),
        "basename" => (Filter(print::analyze_basename), "", ""),
        "dirname" => (Filter(print::analyze_dirname), "", ""),
        "realpath" | "readlink" => (Filter(print::analyze_realpath), "", ""),
        "man" | "tldr" => (Filter(|_, _| None), "", ""),
        "which" => (Filter(print::analyze_which), "", ""),

        "cd" => (Builtin(builtins::analyze_cd), "", ""),
        "pushd" => (Builtin(builtins::analyze_pushd), "", ""),
        "popd" => (Builtin(builtins::analyze_popd), "", ""),
        "pwd" => (Builtin(builtins::analyze_pwd), "", ""),
        "true" | ":" => (Builtin(builtins::analyze_true), "", ""),
        "false" => (Builtin(builtins::analyze_false), "", ""),
        "test" | "[" => (Builtin(builtins::analyze_test), "", ""),
        "export" | "local" | "declare" | "readonly" | "typeset" => (Builtin(builtins::analyze_declare), "", ""),
        "unset" => (Builtin(builtins::analyze_unset), "", ""),
        "set" => (Launcher(builtins::analyze_set), "-o", ""),
        "shopt" => (Builtin(builtins::analyze_shopt), "", ""),
        "shift" => (Builtin(builtins::analyze_shift), "", ""),
        "read" => (Builtin(builtins::analyze_read), "-a -d -n -N -p -t -u", ""),
        "mapfile" | "readarray" => (Builtin(builtins::analyze_mapfile), "-d -n -s -u", ""),
        "trap" => (Builtin(builtins::analyze_trap), "", ""),
        "exit" => (Builtin(builtins::analyze_exit), "", ""),
        "return" => (Builtin(builtins::analyze_return), "", ""),
        "break" => (Builtin(builtins::analyze_break), "", ""),
        "continue" => (Builtin(builtins::analyze_continue), "", ""),

        "builtin" | "nohup" | "setsid" | "busybox" | "unbuffer" | "chronic" | "caffeinate" | "noglob" | "nocorrect"
            => (Wrapper(0), "", ""),
        "exec" => (Wrapper(0), "-a", ""),
        "nice" | "ionice" => (Wrapper(0), "-n -c --adjustment --class", ""),
        "stdbuf" => (Wrapper(0), "-i -o -e", ""),
        "time" => (Wrapper(0), "-o --output -f --format", "-o --output"),
        "strace" | "ltrace" => (Wrapper(0), "-o -e", "-o"),
        "timeout" => (Wrapper(1), "-k -s --kill-after --signal", ""),
        "taskset" | "chrt" => (Wrapper(1), "", ""),
        "env" | "sudo" | "doas" => (Launcher(wrappers::analyze_env), "-u -g -p -C -D -S --unset --user --chdir --split-string", ""),
        "command" => (Launcher(wrappers::analyze_command), "", ""),
        "flock" => (Launcher(wrappers::analyze_flock), "-w -E --timeout", ""),
        "watch" => (Launcher(wrappers::analyze_watch), "-n --interval", ""),
        "su" | "script" => (Custom(wrappers::analyze_command_option), "-c --command", ""),
        "xargs" => (Launcher(wrappers::analyze_xargs), "-a -d -E -I -L -n -P -s -i? --arg-file --delimiter --max-args --max-procs", ""),
        "parallel" => (Launcher(wrappers::analyze_parallel), "-j -n --jobs", ""),
        "npx" | "bunx" | "uvx" => (Launcher(wrappers::analyze_package_runner), "-p --package --from --with", ""),
        "uv" | "poetry" | "pipenv" | "pdm" => (Launcher(wrappers::analyze_python_runner), "", ""),
        "bundle" | "pnpm" | "npm" | "yarn" => (Launcher(wrappers::analyze_project_runner), "", ""),
        "eval" => (Custom(wrappers::analyze_eval), "", ""),
        "source" | "." => (Launcher(wrappers::analyze_source), "", ""),
        "sh" | "bash" | "dash" | "zsh" | "ksh" | "ash" => (Launcher(wrappers::analyze_shell), "-o -O --rcfile", ""),
        "find" => (Custom(find::analyze_find), "", ""),
        "fd" | "fdfind" => (Custom(find::analyze_fd), "", ""),
        "git" | "hub" => (Launcher(git::analyze_git), "-C -c --git-dir --work-tree --namespace --config-env", ""),
        "git-push" | "git-send-pack" => (Custom(git::analyze_push_program), "", ""),
        "gh" | "glab" | "tea" => (Custom(git::analyze_forge_client), git::forge::VALUED_OPTIONS, ""),

        "python" => (Custom(inline::analyze_python), "", ""),
        "node" | "nodejs" | "bun" | "deno" | "tsx" => (Custom(inline::analyze_node), "", ""),
        "perl" => (Launcher(inline::analyze_perl), "-e -E -I -i? -M? -m? -F?", ""),
        "ruby" => (Launcher(inline::analyze_ruby), "-e -I -r -i? -F?", ""),
        "php" => (Launcher(inline::analyze_php), "-r -d", ""),
        "awk" | "mawk" => (Launcher(inline::analyze_awk), "-F -v -f -i --include", ""),

        "rm" | "unlink" | "trash" | "trash-put" => (Custom(file_operations::analyze_rm), "", ""),
        "rimraf" => (Custom(file_operations::analyze_rimraf), "", ""),
        "rmdir" => (Custom(file_operations::analyze_rmdir), "", ""),
        "shred" => (Custom(file_operations::analyze_shred), "-n -s", ""),
        "mkdir" => (Custom(file_operations::analyze_mkdir), "-m --mode", ""),
        "mktemp" => (Custom(file_operations::analyze_mktemp), "-p --suffix", ""),
        "touch" => (Custom(file_operations::analyze_touch), "-d -r -t --date --reference", ""),
        "truncate" | "fallocate" | "mkfifo" => (Custom(file_operations::analyze_truncate), "-s -r -l -m --size --reference", ""),
        "tee" | "sponge" => (Filter(file_operations::analyze_tee), "", ""),
        "split" => (Custom(file_operations::analyze_split), "-l -b -n -a -C", ""),
        "dd" => (Custom(file_operations::analyze_dd), "", ""),
        "chmod" | "chown" | "chgrp" | "chattr" | "chflags" | "setfacl" => (Custom(file_operations::analyze_chmod), "", ""),
        "cp" => (Custom(file_operations::analyze_cp), "-t -S --target-directory --suffix", ""),
        "mv" => (Custom(file_operations::analyze_mv), "-t -S --target-directory --suffix", ""),
        "ln" | "link" => (Custom(file_operations::analyze_ln), "-t -S --target-directory --suffix", ""),
        "install" => (Custom(file_operations::analyze_install), "-t -S -m -o -g --target-directory --mode --owner --group", ""),
        "rsync" | "scp" => (Custom(file_operations::analyze_rsync), "-e -f --exclude --include --filter --exclude-from --files-from", ""),
        "rename" => (Custom(file_operations::analyze_rename), "", ""),

        "sed" => (Custom(edit::analyze_sed), "-e -f -l -i? -I? --expression --file", ""),
        "ed" | "ex" | "vi" | "vim" | "nvim" => (Custom(edit::analyze_editor), "-c -u -i -p --cmd", ""),
        "sd" => (Custom(edit::analyze_sd), "-f -n --flags", ""),
        "patch" => (Custom(edit::analyze_patch), "-p -i -d -o -r -F --strip --input --directory --output", "-o --output"),
        "apply_patch" | "applypatch" => (Custom(edit::analyze_apply_patch), "", ""),
        "nano" | "emacs" | "dos2unix" | "unix2dos" | "rustfmt" | "black" | "isort" | "mdformat"
            => (Formatter { enabling_options: "", disabling_options: CHECK_ONLY_OPTIONS }, "", ""),
        "taplo" | "ruff" | "dprint" => (Custom(edit::analyze_format_subcommand), "--config -c", ""),
        "prettier" | "gofmt" | "goimports" | "shfmt" | "biome" | "codespell" | "typos"
            => (Formatter { enabling_options: "-w --write --write-changes", disabling_options: "" }, "--config --ignore-path", ""),
        "yq" | "tomlq" => (Custom(edit::analyze_yq), "", ""),
        "clang-format" | "autopep8" | "yapf"
            => (Formatter { enabling_options: "-i --inplace --in-place", disabling_options: "" }, "", ""),
        "eslint" | "markdownlint" | "markdownlint-cli2" | "stylelint"
            => (Formatter { enabling_options: "--fix", disabling_options: "" }, "-c --config --ignore", ""),

        "tar" | "bsdtar" => (Custom(archive::analyze_tar), "", ""),
        "zip" => (Custom(archive::analyze_zip), "-x -i", ""),
        "unzip" => (Custom(archive::analyze_unzip), "-d -x", ""),
        "gzip" | "bzip2" | "xz" | "gunzip" | "bunzip2" | "unxz" => (Custom(archive::analyze_compressor), "-S", ""),
        "curl" => (Custom(archive::analyze_curl), "-o -D -c -d -H -X -u -A -w -F -T -m --output --output-dir --dump-header", "-D -c --dump-header"),
        "wget" => (Custom(archive::analyze_wget), "-O -o -P --output-document --directory-prefix", "-O -o --output-document"),
        "pandoc" | "gcc" | "cc" | "clang" | "rustc" | "go" | "zstd" => (UnknownEffect, "-o --output", "-o --output"),
        "cargo" | "make" | "just" | "mvn" | "gradle" | "dotnet" | "pytest" | "jest" | "vitest" | "ag" | "ack"
        | "pip" | "pip3" | "gem" | "brew" | "apt" | "apt-get" | "dnf" | "apk" | "ldd" | "strip" | "objdump"
        | "ssh" | "docker" | "podman" | "kubectl" | "claude" | "codex" | "gemini" | "copilot" | "pi"
        | "gatehouse" | "gatehouse-pre-tool-use" | "gatehouse-stop-hook" | "gatehouse-session-hook"
        | "gatehouse-pre-commit" => (UnknownEffect, "", ""),
        _ => (Unlisted, "", ""),
    };
    ProgramSpec { behavior, valued_options, output_options }
}
