fn main() -> std::process::ExitCode {
    gate_loop::hooks::run_commit_hook().into()
}
