//! Runs the real agent clients against the mock model server, with dummy
//! credentials. See `tests/clients.rs` for an example.

mod codex_trust;
mod isolation;

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use gate_os::process::{ExitReason, ProcessLimits};
pub use isolation::{get_tools_directory, run_with_clients};
use serde_json::{Value, json};

pub use crate::client_kind::ClientKind;
use crate::mock::{MockServer, ModelRole};

const COMMAND_TIMEOUT: Duration = Duration::from_mins(10);

/// The output of a finished process. A host exits 0 even if a hook failed, so tests should assert on
/// the mock server's requests.
#[derive(Debug)]
pub struct ClientOutput {
    pub exit_reason: ExitReason,
    pub stdout: String,
    pub stderr: String,
}

/// The isolated environment of one test. Child processes inherit it from the test process.
pub struct ClientEnvironment {
    pub mock: MockServer,
    pub home_directory: Utf8PathBuf,
    /// The only directory on `PATH`.
    pub bin_directory: Utf8PathBuf,
    /// A temporary directory that is removed when the test ends.
    pub temp_directory: Utf8PathBuf,
}

impl ClientEnvironment {
    /// Creates a symlink to `program` in the `PATH` directory, replacing any existing link.
    pub fn install_program(&self, program: impl AsRef<Utf8Path>) {
        let link =
            self.bin_directory.join(program.as_ref().file_name().expect("`program` must have a file name"));
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(program.as_ref(), link).unwrap();
    }

    /// Removes the program `name` from the `PATH` directory.
    pub fn uninstall_program(&self, name: &str) {
        fs::remove_file(self.bin_directory.join(name)).unwrap();
    }

    /// Returns the path of the user-level settings file of `client`.
    pub fn get_settings_path(&self, client: ClientKind) -> Utf8PathBuf {
        self.home_directory.join(match client {
            ClientKind::Codex => ".codex/config.toml".into(),
            ClientKind::Pi => ".pi/agent/settings.json".into(),
            ClientKind::OpenCode => ".config/opencode/opencode.json".into(),
            _ => format!(".{}/settings.json", client.as_str()),
        })
    }

    /// Resets the user-level settings of `client` and adds a dummy API key. This is the initial state.
    pub fn log_in_client(&self, client: ClientKind) {
        self.reset_settings(client, true);
    }

    /// Resets the user-level settings of `client` and removes its API key.
    pub fn log_out_client(&self, client: ClientKind) {
        self.reset_settings(client, false);
    }

    fn reset_settings(&self, client: ClientKind, logged_in: bool) {
        let (file, url) = (self.get_settings_path(client), self.mock.get_url());
        let update_key_file = |name: &str, content: &str| match logged_in {
            true => write_file(&file.with_file_name(name), content),
            false => drop(fs::remove_file(file.with_file_name(name))),
        };
        let settings = match client {
            ClientKind::Claude if logged_in => json!({"env": {"ANTHROPIC_API_KEY": "dummy"}}).to_string(),
            ClientKind::Claude => "{}".into(),
            ClientKind::Codex => {
                update_key_file("auth.json", r#"{"auth_mode": "apikey", "OPENAI_API_KEY": "dummy"}"#);
                format!(
                    "openai_base_url = '{url}/v1'\nchatgpt_base_url = '{url}'\n\
                     check_for_update_on_startup = false\nanalytics.enabled = false\n\
                     features = {{plugins = false, apps = false, unbounded_connection_retries = false}}\n"
                )
            }
            ClientKind::Gemini => {
                update_key_file(".env", "GEMINI_API_KEY=dummy\n");
                let auth = if logged_in { json!({"selectedType": "gemini-api-key"}) } else { json!({}) };
                let updates = json!({"enableAutoUpdate": false, "enableAutoUpdateNotification": false});
                let privacy = json!({"usageStatisticsEnabled": false});
                json!({"security": {"auth": auth}, "general": updates, "privacy": privacy}).to_string()
            }
            // Copilot CLI reads its endpoint from the environment, and needs no key.
            ClientKind::Copilot => "{}".into(),
            ClientKind::Pi => {
                let provider = json!({
                    "baseUrl": format!("{url}/pi/v1"), "api": "openai-completions", "apiKey": "dummy",
                    "models": [{"id": "mock"}],
                });
                update_key_file("models.json", &json!({"providers": {"mock": provider}}).to_string());
                json!({"defaultProvider": "mock", "defaultModel": "mock", "retry": {"enabled": false}})
                    .to_string()
            }
            ClientKind::Qwen => {
                let variables =
                    format!("OPENAI_API_KEY=dummy\nOPENAI_BASE_URL={url}/qwen/v1\nOPENAI_MODEL=mock\n");
                update_key_file(".env", &variables);
                json!({
                    "security": {"auth": {"selectedType": "openai"}},
                    "memory": {"enableManagedAutoMemory": false},
                    "general": {"enableAutoUpdate": false},
                    "privacy": {"usageStatisticsEnabled": false},
                })
                .to_string()
            }
            ClientKind::OpenCode => {
                let provider = json!({
                    "npm": "@ai-sdk/openai-compatible", "models": {"mock": {}},
                    "options": {"baseURL": format!("{url}/opencode/v1"), "apiKey": "dummy"},
                });
                json!({"model": "mock/mock", "provider": {"mock": provider}}).to_string()
            }
        };
        write_file(&file, &settings);
    }

    /// Marks `root` and its current hooks as trusted in the settings of `client`. Install the hooks first.
    pub fn trust_project(&self, client: ClientKind, root: &Utf8Path) {
        match client {
            // `claude -p` does not require approval, and the other two run no hooks.
            ClientKind::Claude | ClientKind::Qwen | ClientKind::OpenCode => {}
            ClientKind::Copilot => write_file(
                &self.get_settings_path(client).with_file_name("config.json"),
                &json!({"trustedFolders": [root]}).to_string(),
            ),
            ClientKind::Pi => write_file(
                &self.get_settings_path(client).with_file_name("trust.json"),
                &json!({root.as_str(): true}).to_string(),
            ),
            ClientKind::Codex => codex_trust::trust_project(&self.get_settings_path(client), root),
            ClientKind::Gemini => {
                let file = self.get_settings_path(client).with_file_name("trustedFolders.json");
                let mut trusted_directories: Value =
                    fs::read(&file).map_or(json!({}), |content| serde_json::from_slice(&content).unwrap());
                trusted_directories[root.as_str()] = "TRUST_FOLDER".into();
                write_file(&file, &trusted_directories.to_string());
            }
        }
    }

    /// Builds a command that runs `client` headless in `directory`, with no permission prompts and its
    /// default sandbox. The client reads its prompt from stdin.
    pub fn create_host_command(&self, client: ClientKind, directory: &Utf8Path) -> Command {
        let mut command = self.create_command(client.as_str(), directory);
        // A repository's `.env` overrides the user-level `.env` that contains the Gemini API key.
        command.envs((client == ClientKind::Gemini).then_some(("GEMINI_API_KEY", "dummy")));
        command.args(match client {
            // Claude Code rejects `bypassPermissions` when it runs as root.
            ClientKind::Claude if !rustix::process::geteuid().is_root() => {
                &["-p", "--permission-mode=bypassPermissions"][..]
            }
            ClientKind::Claude => &["-p", "--permission-mode=acceptEdits", "--allowed-tools=Bash"],
            ClientKind::Codex => &["exec", "--config=approval_policy=never"],
            ClientKind::Gemini | ClientKind::Qwen => &["--approval-mode=yolo"],
            ClientKind::Copilot => &["--allow-all"],
            ClientKind::Pi => &["--print"],
            ClientKind::OpenCode => &["run", "--auto", "--title=test"],
        });
        command
    }

    /// Runs `client` headless on `prompt` until its turn ends, and asserts that it exits 0.
    #[track_caller]
    pub fn run_host(&self, client: ClientKind, directory: &Utf8Path, prompt: &str) -> ClientOutput {
        let output = self.run_command(&mut self.create_host_command(client, directory), prompt);
        let last_message = self.mock.get_received_messages(ModelRole::Builder).pop().unwrap_or_default();
        let ClientOutput { exit_reason, stdout, stderr } = &output;
        assert!(
            exit_reason.is_success(),
            "{client:?}: {exit_reason}\n{stdout}{stderr}\nlast message: {last_message}"
        );
        output
    }

    /// Builds a command that runs `program` with `directory` as its working directory.
    pub fn create_command(&self, program: impl AsRef<OsStr>, directory: &Utf8Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(directory);
        command
    }

    pub fn run_command(&self, command: &mut Command, stdin: &str) -> ClientOutput {
        let output = gate_os::process::capture_output(
            command,
            stdin.as_bytes(),
            ProcessLimits::with_cleanup(COMMAND_TIMEOUT),
        );
        let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        ClientOutput {
            exit_reason: output.exit_reason,
            stdout: decode(&output.stdout),
            stderr: decode(&output.stderr),
        }
    }

    /// Runs `script` with bash in `directory`, asserts that it succeeds and returns its stdout.
    #[track_caller]
    pub fn run_shell(&self, directory: &Utf8Path, script: &str) -> String {
        let output = self.run_command(self.create_command("bash", directory).args(["-ec", script]), "");
        assert!(output.exit_reason.is_success(), "{script}: {output:#?}");
        output.stdout
    }

    /// Creates a git repository with one commit, which contains `README.md`.
    pub fn create_repository(&self) -> Utf8PathBuf {
        let directory =
            tempfile::Builder::new().prefix("repository-").tempdir_in(&self.temp_directory).unwrap();
        let root = Utf8PathBuf::try_from(directory.keep()).unwrap();
        self.run_shell(
            &root,
            "git init -qb main; echo '# Sample' >README.md; git add .; git commit -qm Start",
        );
        root
    }
}

/// Writes `content` to `path`, creating parent directories as needed.
pub fn write_file(path: &Utf8Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn append_to_file(path: &Utf8Path, content: &str) {
    fs::File::options().append(true).open(path).unwrap().write_all(content.as_bytes()).unwrap();
}
