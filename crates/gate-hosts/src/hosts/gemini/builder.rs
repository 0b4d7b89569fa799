//! Gemini CLI's command line as a builder.
//!
//! It has no option that adds a hook, and skips system settings that root does not own. So the builder gets
//! a temporary `GEMINI_CLI_HOME`, which has a modified copy of the user's settings and links to the rest.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{fs, io};

use gate_core::text::quote_shell_word;
use gate_os::environment::{find_user_directory, read_path_variable};
use serde_json::json;

use super::{Adapter, TRUST_VARIABLE};
use crate::builder::{BuilderRequest, build_tool_hooks, merge_settings};
use crate::review::ReviewDirectory;
use crate::settings::list_handlers;

const HOME_VARIABLE: &str = "GEMINI_CLI_HOME";
const SETTINGS_FILE: &str = ".gemini/settings.json";

pub fn prepare_builder(
    request: &BuilderRequest,
    directory: &ReviewDirectory,
    command: &mut Command,
) -> io::Result<()> {
    let user_home = find_user_directory(read_path_variable, HOME_VARIABLE, "")
        .ok_or_else(|| io::Error::other("neither HOME nor GEMINI_CLI_HOME is set to a UTF-8 path"))?;
    let project_settings = (request.load_settings)(&request.root.join(SETTINGS_FILE))?;
    if project_settings["hooksConfig"]["enabled"] == false {
        return Err(io::Error::other(format!(
            "`hooksConfig.enabled` is false in {SETTINGS_FILE}, so the builder would be unguarded; remove that key"
        )));
    }
    // Hooks run only in a trusted directory, so each of the project's hooks is disabled by its name.
    let project_hook_names: Vec<_> = list_handlers(&project_settings)
        .iter()
        .map(|handler| {
            let name = handler.definition["name"].as_str().filter(|name| !name.is_empty());
            name.unwrap_or(handler.get_command()).to_owned()
        })
        .collect();
    // The hook guards the user's real configuration directory, which it finds through this variable.
    let hook_command =
        format!("{HOME_VARIABLE}={} {}", quote_shell_word(user_home.as_str()), request.tool_hook_command);
    let mut settings = (request.load_settings)(&user_home.join(SETTINGS_FILE))?;
    let overrides = json!({
        "hooks": build_tool_hooks(&Adapter, &hook_command),
        "hooksConfig": {"enabled": true, "disabled": project_hook_names},
    });
    merge_settings(&mut settings, overrides);
    directory.write_file(SETTINGS_FILE, settings.to_string())?;

    let config_entries = fs::read_dir(user_home.join(".gemini")).into_iter().flatten().flatten();
    let config_paths = config_entries.map(|entry| std::path::Path::new(".gemini").join(entry.file_name()));
    for path in config_paths.chain([".env".into(), ".agents".into()]) {
        let target = user_home.as_std_path().join(&path);
        if path.as_os_str() != SETTINGS_FILE && target.exists() {
            symlink(target, directory.as_path().as_std_path().join(path))?;
        }
    }
    command.args(["--approval-mode=yolo", "--output-format=json"]);
    command.env(TRUST_VARIABLE, "true").env(HOME_VARIABLE, directory.as_path());
    Ok(())
}
