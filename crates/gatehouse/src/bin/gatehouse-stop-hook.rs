fn main() -> std::process::ExitCode {
    gate_loop::hooks::run_stop_hook().into()
}
