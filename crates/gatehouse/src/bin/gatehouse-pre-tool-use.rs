fn main() -> std::process::ExitCode {
    gate_loop::hooks::run_tool_hook().into()
}
