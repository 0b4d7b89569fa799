fn main() -> std::process::ExitCode {
    gate_loop::hooks::run_session_hook(gatehouse::slash_commands::run_slash_command).into()
}
