//! Claude Code's command line as a builder.

use std::io;
use std::process::Command;

use serde_json::json;

use super::{Adapter, SPEC};
use crate::builder::{BuilderRequest, build_tool_hooks, merge_settings};
use crate::review::ReviewDirectory;
use crate::settings::PLUGIN_NAME;

/// `claude -p` runs a project's hooks without asking, so the project's settings are passed as a copy that
/// has none. The tool hook is in a plugin, because one mistyped key would invalidate that copy.
pub fn prepare_builder(
    request: &BuilderRequest,
    directory: &ReviewDirectory,
    command: &mut Command,
) -> io::Result<()> {
    let mut settings = json!({});
    for file in SPEC.other_settings_files.iter().chain(&SPEC.hooks_file) {
        merge_settings(&mut settings, (request.load_settings)(&request.root.join(file))?);
    }
    settings["hooks"] = json!({});
    settings["disableAllHooks"] = false.into();
    if let Some(variables) = settings.get_mut("env").and_then(|variables| variables.as_object_mut()) {
        let prefixes = SPEC.hook_variable_prefixes.split_ascii_whitespace();
        variables.retain(|name, _| !prefixes.clone().any(|prefix| name.starts_with(prefix)));
    }
    let settings_path = directory.write_file("settings.json", settings.to_string())?;
    // A plugin in `--plugin-dir` replaces an installed plugin of the same name.
    directory.write_file("plugin/.claude-plugin/plugin.json", json!({"name": PLUGIN_NAME}).to_string())?;
    let hooks = json!({"hooks": build_tool_hooks(&Adapter, request.tool_hook_command)});
    directory.write_file("plugin/hooks/hooks.json", hooks.to_string())?;

    // Unlike `bypassPermissions`, `acceptEdits` works as root and still protects `.git` and `.claude`.
    command.args(["-p", "--permission-mode=acceptEdits", "--allowed-tools=Bash"]);
    command.args(["--output-format=stream-json", "--verbose", "--setting-sources=user"]);
    command.arg(format!("--settings={settings_path}"));
    command.arg(format!("--plugin-dir={}", directory.as_path().join("plugin")));
    // Without the `project` setting source, `CLAUDE.md` is loaded only from an additional directory.
    command
        .arg(format!("--add-dir={}", request.root))
        .env("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1");
    command.args(request.remaining_cost_usd.map(|cost_usd| format!("--max-budget-usd={cost_usd}")));
    Ok(())
}
