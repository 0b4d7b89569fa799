//! Prints the analysis time of the labelled commands, and its growth with input length.

#[path = "../tests/common/mod.rs"]
mod common;

use std::hint::black_box;
use std::time::{Duration, Instant};

fn main() {
    let repository = common::TestRepository::new();
    let measure_minimum_time = |run_count, command: &str| -> Duration {
        let measure_run = |_| {
            let start = Instant::now();
            _ = black_box(repository.analyze_command(command));
            start.elapsed()
        };
        (0..run_count).map(measure_run).min().unwrap_or_default()
    };
    let mut times: Vec<_> = common::load_labelled_commands()
        .into_iter()
        .map(|(command, _)| (measure_minimum_time(20, &command), command))
        .collect();
    times.sort();
    for percentile in [50, 90, 99, 100] {
        let (time, command) = &times[(times.len() - 1) * percentile / 100];
        println!("p{percentile}: {time:.1?}  {command:?}");
    }
    for (start, filler, end) in [
        ("cat > f <<'E'\n", "plain text\n", "E"),
        ("cat > f <<E\n", "$HOME $(pwd)\n", "E"),
        ("python3 <<'E'\n", "x = f(a, 'b') + c\n", "E"),
        ("echo \"", "word ", "\""),
        ("rm", " name", ""),
        ("", "a=b; echo $a >> f | cat && ", ":"),
    ] {
        let measure_size = |byte_count: usize| {
            measure_minimum_time(3, &format!("{start}{}{end}", filler.repeat(byte_count / filler.len())))
        };
        println!(
            "{filler:?}: {:.1?} for 100 kB, {:.1?} for 1 MB",
            measure_size(100_000),
            measure_size(1_000_000)
        );
    }
}
