//! Decides what a check may access, and which environment variables it receives.

mod default_paths;
mod temporary_directory;

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::isolation::{IsolationConfig, IsolationSettings};
use gate_os::disk::resolve_path;
use gate_os::sandbox::{self, PathAccess, SandboxPolicy};

use self::default_paths::DefaultPaths;
pub(crate) use self::temporary_directory::TemporaryDirectory;

/// The agent clients' keys, the SSH agent's socket, and the token of the work lock.
const SECRET_VARIABLES: [&str; 18] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_FOUNDRY_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_OAUTH_REFRESH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_SESSION_ACCESS_TOKEN",
    "CODEX_API_KEY",
    "COPILOT_GITHUB_TOKEN",
    "COPILOT_PROVIDER_API_KEY",
    "COPILOT_PROVIDER_BEARER_TOKEN",
    "GATEHOUSE_TURN",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "OPENAI_API_KEY",
    "SSH_AUTH_SOCK",
];
/// Lower-case fragments of the messages for a denied system call.
const DENIAL_MESSAGES: [&str; 6] =
    ["permission denied", "permissionerror", "not permitted", "eacces", "eperm", "cross-device link"];
const NETWORK_MESSAGES: [&str; 8] =
    ["socket", "resolve host", "name resolution", "getaddrinfo", "dial tcp", "dial udp", "connect", "listen"];

pub struct ConfinementRequest<'a> {
    pub config: &'a IsolationConfig,
    /// The directory against which relative entries of `config.writable` are resolved.
    pub worktree_root: &'a Utf8Path,
    /// The directories in which the check works. Landlock cannot protect a path inside one of them.
    pub writable: Vec<Utf8PathBuf>,
    pub read_only: Vec<Utf8PathBuf>,
    pub hidden: Vec<Utf8PathBuf>,
    /// Variables that are added to the inherited environment.
    pub variables: Vec<(OsString, OsString)>,
}

/// The sandbox and environment variables of a check. The default is unconfined and inherits every variable.
#[derive(Clone, Debug, Default)]
pub struct CheckEnvironment {
    policy: Option<SandboxPolicy>,
    is_network_blocked: bool,
    registry_credentials: Vec<Utf8PathBuf>,
    variables: Vec<(OsString, OsString)>,
    removed_variables: Vec<&'static str>,
}

/// Returns the isolation that `config` results in on this system.
pub fn get_effective_isolation(config: &IsolationConfig) -> IsolationSettings {
    IsolationSettings { mode: config.mode, sandbox: config.sandbox && sandbox::is_sandbox_available() }
}

/// Adds the default rules to those of `request`, and creates the writable directories that are missing.
/// The result has no sandbox if `config.sandbox` is false or the system cannot confine processes.
pub fn build_check_environment(request: ConfinementRequest) -> Result<CheckEnvironment> {
    let config = request.config;
    let removed_variables = (SECRET_VARIABLES.into_iter())
        .filter(|name| {
            std::env::var_os(name).is_some() && !config.pass_env.iter().any(|passed| passed == name)
        })
        .collect();
    let mut environment = CheckEnvironment { removed_variables, ..CheckEnvironment::default() };
    if get_effective_isolation(config).sandbox {
        let defaults = DefaultPaths::new(&request.variables);
        environment.policy = Some(build_policy(&request, &defaults)?);
        environment.is_network_blocked = !config.network;
        environment.registry_credentials = defaults.list_registry_credentials();
    }
    Ok(CheckEnvironment { variables: request.variables, ..environment })
}

/// Of two rules for one path, the one that is set later applies.
fn build_policy(request: &ConfinementRequest, defaults: &DefaultPaths) -> Result<SandboxPolicy> {
    let hidden_paths: Vec<_> = request.hidden.iter().map(|path| resolve_path(path)).collect();
    // A variable such as `CARGO_HOME` must not expose a part of the worktree.
    let is_exposable = |path: &Utf8Path| {
        let path = resolve_path(path);
        !hidden_paths.iter().any(|hidden_path| path.starts_with(hidden_path))
    };
    let mut policy = SandboxPolicy::new(request.config.network);
    for (paths, access) in [
        (defaults.prepare_writable_paths(is_exposable), PathAccess::Writable),
        (defaults.list_read_only_paths(), PathAccess::ReadOnly),
        (defaults.list_credentials(), PathAccess::Hidden),
    ] {
        paths.iter().filter(|path| is_exposable(path)).for_each(|path| policy.set_access(path, access));
    }
    for entry in &request.config.writable {
        let path = match Utf8Path::new(entry).strip_prefix("~") {
            Ok(suffix) => (defaults.get_path("HOME").map(|home| home.join(suffix))).with_context(|| {
                format!("cannot expand `{entry}` in `isolation.writable`: HOME is not set")
            })?,
            Err(_) => request.worktree_root.join(entry),
        };
        ensure!(
            !hidden_paths.contains(&resolve_path(&path)),
            "`isolation.writable` contains `{entry}`, which checks must not access; list a path inside it, \
             or set `isolation.mode = \"worktree\"`"
        );
        ensure!(
            !has_symlink_below(request.worktree_root, &path),
            "`isolation.writable` contains `{entry}`, which is behind a symlink in the worktree; list its target"
        );
        if !path.exists() {
            // Inside a host's sandbox this may fail, and the check then reports the missing path.
            let _ = fs::create_dir_all(&path);
        }
        policy.set_access(&path, PathAccess::Writable);
    }
    for (paths, access) in [
        (&request.writable, PathAccess::Workspace),
        (&request.read_only, PathAccess::ReadOnly),
        (&request.hidden, PathAccess::Hidden),
    ] {
        paths.iter().for_each(|path| policy.set_access(path, access));
    }
    Ok(policy)
}

/// Returns whether `path` passes through a symlink inside `root`. Whoever can write `root` could redirect
/// a grant for such a path.
fn has_symlink_below(root: &Utf8Path, path: &Utf8Path) -> bool {
    let is_below_root = |ancestor: &&Utf8Path| *ancestor != root && ancestor.starts_with(root);
    path.ancestors().take_while(is_below_root).any(Utf8Path::is_symlink)
}

impl CheckEnvironment {
    /// Makes the tokens for private package registries readable, as `setup` requires.
    pub fn with_registry_credentials(mut self) -> Self {
        if let Some(policy) = &mut self.policy {
            self.registry_credentials.iter().for_each(|path| policy.set_access(path, PathAccess::ReadOnly));
        }
        self
    }

    /// Creates a command for `program` with `temporary_directory` as its `TMPDIR`.
    pub(crate) fn create_command(&self, program: &str, temporary_directory: &Utf8Path) -> Result<Command> {
        let mut policy = self.policy.clone();
        policy.iter_mut().for_each(|policy| policy.set_access(temporary_directory, PathAccess::Workspace));
        let mut command = sandbox::create_confined_command(program, policy.as_ref())
            .context("could not create its sandbox (`isolation.sandbox`)")?;
        for name in &self.removed_variables {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned()).env("TMPDIR", temporary_directory);
        Ok(command)
    }

    /// Appends a note to the `excerpt` of a failed check for each restriction that probably caused it.
    pub(crate) fn annotate_excerpt(&self, mut excerpt: String) -> String {
        let output = excerpt.to_lowercase();
        let contains_any = |messages: &[&str]| messages.iter().any(|message| output.contains(message));
        let mut notes = Vec::new();
        if self.is_network_blocked && contains_any(&NETWORK_MESSAGES) {
            notes.push("`isolation.network = false` blocks all IP sockets, including loopback".to_owned());
        }
        if self.policy.is_some() && contains_any(&DENIAL_MESSAGES) {
            notes.push(
                "the sandbox may have denied this access. The user can add the path to `isolation.writable` \
                 in gatehouse.toml, or set `isolation.sandbox = false`"
                    .to_owned(),
            );
        }
        for name in self.removed_variables.iter().filter(|name| output.contains(&name.to_lowercase())) {
            notes.push(format!("checks do not receive {name} unless `isolation.pass_env` lists it"));
        }
        excerpt.extend(notes.iter().map(|note| format!("\ngatehouse: {note}.")));
        excerpt
    }
}
