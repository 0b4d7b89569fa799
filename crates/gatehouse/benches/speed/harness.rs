//! Times whole processes in shuffled, interleaved order, so that system load affects all cases equally.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use camino::Utf8PathBuf;
use gate_testkit::sandbox::Sandbox;

pub struct BenchmarkCase<'a> {
    name: String,
    sandbox: &'a Sandbox,
    arguments: Vec<String>,
    stdin_path: Utf8PathBuf,
    /// Asserted on every run, to confirm that the intended code path was timed. `None` accepts any code.
    expected_exit_code: Option<i32>,
    setup: Box<dyn Fn() + 'a>,
}

impl<'a> BenchmarkCase<'a> {
    /// Splits `command` into arguments by shell quoting rules. It runs without a shell.
    pub fn new(name: &str, sandbox: &'a Sandbox, command: &str) -> Self {
        let mut arguments = shlex::split(command).expect("a command with balanced quotes");
        // Resolves the program in advance, to exclude the PATH lookup from the timing.
        arguments[0] =
            sandbox.run_program("which", &[&arguments[0]], b"").assert_success().stdout.trim().to_owned();
        Self {
            name: name.into(),
            sandbox,
            arguments,
            stdin_path: "/dev/null".into(),
            expected_exit_code: Some(0),
            setup: Box::new(|| {}),
        }
    }

    pub fn with_stdin(self, input: impl ToString) -> Self {
        let stdin_path = self.sandbox.parent_directory.join(format!("input-{}", fastrand::u64(..)));
        std::fs::write(&stdin_path, input.to_string()).unwrap();
        Self { stdin_path, ..self }
    }

    pub fn with_exit_code(self, expected_exit_code: Option<i32>) -> Self {
        Self { expected_exit_code, ..self }
    }

    /// Sets `setup`, which is called before each run and is not timed.
    pub fn with_setup(self, setup: impl Fn() + 'a) -> Self {
        Self { setup: Box::new(setup), ..self }
    }

    fn create_command(&self, arguments: &[String]) -> Command {
        (self.setup)();
        let mut command = self.sandbox.create_command(&arguments[0], &[]);
        command.args(&arguments[1..]).stdin(File::open(&self.stdin_path).unwrap()).stdout(Stdio::null());
        command
    }

    pub fn measure_duration(&self) -> Duration {
        let mut command = self.create_command(&self.arguments);
        command.stderr(Stdio::null());
        let start_time = Instant::now();
        let status = command.status().unwrap();
        let elapsed = start_time.elapsed();
        assert!(
            self.expected_exit_code.is_none() || status.code() == self.expected_exit_code,
            "{}: {status}",
            self.name
        );
        elapsed
    }

    /// Measures peak RSS with GNU time, because a direct child's `ru_maxrss` includes this process's memory.
    fn measure_peak_mebibytes(&self) -> Option<f64> {
        let arguments = [&["/usr/bin/time".into(), "-f".into(), "\n%M".into()], &self.arguments[..]].concat();
        let output = self.create_command(&arguments).output().ok()?;
        Some(String::from_utf8_lossy(&output.stderr).lines().last()?.parse::<f64>().ok()? / 1024.0)
    }
}

/// Runs each of `cases` `run_count` times and prints its median duration and the ratio to the first case.
pub fn run_benchmark(title: &str, run_count: usize, cases: &[BenchmarkCase]) {
    let mut durations = vec![Vec::new(); cases.len()];
    let mut order: Vec<_> = (0..cases.len()).collect();
    let warmup_count = run_count / 10 + 1;
    for _ in 0..warmup_count + run_count {
        fastrand::shuffle(&mut order);
        order.iter().for_each(|&index| durations[index].push(cases[index].measure_duration()));
    }
    let compute_median = |durations: &mut Vec<Duration>| {
        durations[warmup_count..].select_nth_unstable(run_count / 2).1.as_secs_f64() * 1000.0
    };
    let medians: Vec<_> = durations.iter_mut().map(compute_median).collect();
    println!(
        "\n### {title} ({run_count} runs)\n\n| | Median, ms | Ratio | Peak, MiB |\n|---|---:|---:|---:|"
    );
    for (case, median) in cases.iter().zip(&medians) {
        let peak = case.measure_peak_mebibytes().map(|peak| format!("{peak:.1}")).unwrap_or_default();
        println!("| {} | {median:.2} | {:.2} | {peak} |", case.name, median / medians[0]);
    }
}
