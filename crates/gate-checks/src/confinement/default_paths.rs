//! The paths that every sandbox treats specially: temporary directories, devices, caches and credentials.
//!
//! In the tables, a path is whitespace-free and may start with `$NAME`, an environment variable.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use camino::{Utf8Path, Utf8PathBuf};

use super::has_symlink_below;

/// The default value of each variable that has one.
const VARIABLE_DEFAULTS: [(&str, &str); 9] = [
    ("XDG_CACHE_HOME", "$HOME/.cache"),
    ("XDG_CONFIG_HOME", "$HOME/.config"),
    ("XDG_DATA_HOME", "$HOME/.local/share"),
    ("CARGO_HOME", "$HOME/.cargo"),
    ("GOPATH", "$HOME/go"),
    ("GRADLE_USER_HOME", "$HOME/.gradle"),
    ("PNPM_HOME", if cfg!(target_os = "macos") { "$HOME/Library/pnpm" } else { "$XDG_DATA_HOME/pnpm" }),
    ("BUN_INSTALL", "$HOME/.bun"),
    ("NUGET_PACKAGES", "$HOME/.nuget/packages"),
];

/// Writable if they exist.
const SYSTEM_PATHS: &str = "/tmp /var/tmp $TMPDIR /private/var/folders $HOME/Library/Caches /dev/shm /dev/null \
    /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/pts /dev/dtracehelper /dev/dri /dev/kfd \
    /dev/dxg $CARGO_HOME/.global-cache";

/// Cache directories that are created if they are missing.
const CONFIGURED_CACHES: &str = "$GOCACHE $GOMODCACHE $GOTMPDIR $npm_config_cache \
    $NPM_CONFIG_CACHE $npm_config_store_dir $pnpm_config_store_dir $YARN_CACHE_FOLDER $COREPACK_HOME $DENO_DIR \
    $PIP_CACHE_DIR $UV_CACHE_DIR $POETRY_CACHE_DIR $PDM_CACHE_DIR $COMPOSER_CACHE_DIR $CCACHE_DIR $SCCACHE_DIR";

/// Programs with their cache directories, which are created only if the program is on `PATH`.
const TOOLCHAIN_CACHES: [(&str, &str); 17] = [
    ("cargo", "$CARGO_HOME/registry $CARGO_HOME/git"),
    ("go", "$GOPATH/pkg $XDG_CACHE_HOME/go-build"),
    ("npm", "$HOME/.npm $XDG_CACHE_HOME/node $XDG_CACHE_HOME/node-gyp"),
    ("pnpm", "$PNPM_HOME/store $XDG_CACHE_HOME/pnpm"),
    ("yarn", "$HOME/.yarn/berry $XDG_CACHE_HOME/yarn"),
    ("bun", "$BUN_INSTALL/install/cache $XDG_CACHE_HOME/.bun"),
    ("mvn", "$HOME/.m2/repository $HOME/.m2/wrapper"),
    (
        "gradle",
        "$GRADLE_USER_HOME/caches $GRADLE_USER_HOME/wrapper $GRADLE_USER_HOME/daemon $GRADLE_USER_HOME/native \
         $GRADLE_USER_HOME/notifications $GRADLE_USER_HOME/workers $GRADLE_USER_HOME/.tmp",
    ),
    ("python3", "$XDG_CACHE_HOME/pip"),
    (
        "poetry",
        "$XDG_CACHE_HOME/pypoetry/cache $XDG_CACHE_HOME/pypoetry/artifacts $XDG_CACHE_HOME/virtualenv",
    ),
    ("pdm", "$XDG_CACHE_HOME/pdm"),
    ("pipenv", "$XDG_CACHE_HOME/pipenv"),
    ("composer", "$XDG_CACHE_HOME/composer"),
    ("deno", "$XDG_CACHE_HOME/deno"),
    ("ccache", "$XDG_CACHE_HOME/ccache"),
    ("sccache", "$XDG_CACHE_HOME/sccache"),
    ("dotnet", "$NUGET_PACKAGES"),
];

/// Without these lock files, cargo would update its cache concurrently with the user's own builds.
const CARGO_LOCK_FILES: &str = "$CARGO_HOME/.package-cache $CARGO_HOME/.package-cache-mutate";

/// Read-only even inside a temporary directory.
const READ_ONLY_PATHS: &str = "$HOME $XDG_CACHE_HOME $XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME \
    $CARGO_HOME $RUSTUP_HOME $GOPATH";

/// `~/.npmrc` and `pip.conf` are not listed: they also select the registry, and yarn fails on an
/// unreadable `~/.npmrc`.
const CREDENTIALS: &str = "$HOME/.ssh $HOME/.gnupg $GNUPGHOME $HOME/.aws $HOME/.azure $HOME/.kube $HOME/.oci \
    $HOME/.docker/config.json $HOME/.git-credentials $HOME/.pypirc $HOME/.gem/credentials $HOME/.vault-token \
    $HOME/.terraform.d/credentials.tfrc.json $HOME/.password-store $HOME/.bash_history $HOME/.zsh_history \
    $HOME/.mozilla $HOME/Library/Keychains $HOME/Library/Cookies $XDG_DATA_HOME/keyrings $XDG_CONFIG_HOME/gcloud \
    $XDG_CONFIG_HOME/gh $XDG_CONFIG_HOME/glab-cli $XDG_CONFIG_HOME/git/credentials $XDG_CONFIG_HOME/op \
    $XDG_CONFIG_HOME/google-chrome $HOME/.claude $HOME/.claude.json $CLAUDE_CONFIG_DIR $HOME/.codex $CODEX_HOME \
    $XDG_CACHE_HOME/huggingface/token $XDG_CACHE_HOME/huggingface/stored_tokens \
    $HOME/.gemini $GEMINI_CLI_HOME/.gemini $HOME/.copilot $COPILOT_HOME $HOME/.pi $PI_CODING_AGENT_DIR \
    $HOME/.qwen $XDG_DATA_HOME/opencode";

/// Hidden from checks, and readable by `setup`.
const REGISTRY_CREDENTIALS: &str = "$HOME/.netrc $CARGO_HOME/credentials $CARGO_HOME/credentials.toml \
    $XDG_CONFIG_HOME/pypoetry/auth.toml";

pub struct DefaultPaths<'a> {
    /// Take precedence over this process's environment.
    variables: &'a [(OsString, OsString)],
}

impl<'a> DefaultPaths<'a> {
    pub fn new(variables: &'a [(OsString, OsString)]) -> Self {
        Self { variables }
    }

    /// Returns the absolute path in the variable `name`, or else the variable's default.
    pub fn get_path(&self, name: &str) -> Option<Utf8PathBuf> {
        let value = self.get_variable(name);
        // Go keeps its module cache in the first entry of `GOPATH`.
        let path =
            if name == "GOPATH" { value.and_then(|list| std::env::split_paths(&list).next()) } else { value };
        path.filter(|path| path.is_absolute()).and_then(|path| path.try_into().ok()).or_else(|| {
            self.expand_path(VARIABLE_DEFAULTS.iter().find(|(default_name, _)| *default_name == name)?.1)
        })
    }

    /// Lists the writable paths, and creates the missing caches for which `may_create` returns true, since
    /// a check cannot create them in a read-only parent. A cache that cannot be created is omitted.
    pub fn prepare_writable_paths(&self, may_create: impl Fn(&Utf8Path) -> bool) -> Vec<Utf8PathBuf> {
        let mut paths = self.list_existing_paths(SYSTEM_PATHS);
        let toolchain_caches = TOOLCHAIN_CACHES.map(|(program, table)| (Some(program), table));
        for (program, table) in toolchain_caches.into_iter().chain([(None, CONFIGURED_CACHES)]) {
            let is_needed = || {
                program.is_none_or(|program| which::which_in(program, self.get_variable("PATH"), "/").is_ok())
            };
            paths.extend(self.expand_paths(table).filter(|path| {
                path.exists() || (is_needed() && may_create(path) && fs::create_dir_all(path).is_ok())
            }));
        }
        paths.extend(
            (self.expand_paths(CARGO_LOCK_FILES))
                .filter(|path| path.exists() || (may_create(path) && fs::File::create_new(path).is_ok())),
        );
        let devices = fs::read_dir("/dev").into_iter().flatten().flatten();
        let is_gpu = |device: &fs::DirEntry| device.file_name().as_encoded_bytes().starts_with(b"nvidia");
        paths.extend(devices.filter(is_gpu).flat_map(|device| device.path().try_into()));
        let is_trusted = |path: &&Utf8PathBuf| !paths.iter().any(|root| has_symlink_below(root, path));
        paths.iter().filter(is_trusted).cloned().collect()
    }

    pub fn list_read_only_paths(&self) -> Vec<Utf8PathBuf> {
        self.list_existing_paths(READ_ONLY_PATHS)
    }

    pub fn list_credentials(&self) -> Vec<Utf8PathBuf> {
        [self.list_existing_paths(CREDENTIALS), self.list_registry_credentials()].concat()
    }

    pub fn list_registry_credentials(&self) -> Vec<Utf8PathBuf> {
        self.list_existing_paths(REGISTRY_CREDENTIALS)
    }

    fn get_variable(&self, name: &str) -> Option<PathBuf> {
        let assignment = self.variables.iter().rfind(|(assigned_name, _)| assigned_name == name);
        assignment.map(|(_, value)| value.into()).or_else(|| gate_os::environment::read_path_variable(name))
    }

    /// Returns `None` if `template` starts with a variable that has no value.
    fn expand_path(&self, template: &str) -> Option<Utf8PathBuf> {
        let Some(template) = template.strip_prefix('$') else { return Some(template.into()) };
        match template.split_once('/') {
            Some((name, suffix)) => Some(self.get_path(name)?.join(suffix)),
            None => self.get_path(template),
        }
    }

    fn expand_paths(&self, table: &'static str) -> impl Iterator<Item = Utf8PathBuf> {
        table.split_ascii_whitespace().filter_map(|template| self.expand_path(template))
    }

    fn list_existing_paths(&self, table: &'static str) -> Vec<Utf8PathBuf> {
        self.expand_paths(table).filter(|path| path.exists()).collect()
    }
}
