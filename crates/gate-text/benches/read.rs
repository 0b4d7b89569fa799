//! Measures how plan parsing time scales with input size: `cargo bench -p gate-text`.

use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

const RUN_COUNT: usize = 15;

fn generate_plan(size: usize) -> String {
    let mut text = String::from("# Plan\n\n## Goal\n\nParse it all.\n\n## Acceptance Criteria\n\n");
    for number in 1.. {
        if text.len() >= size {
            break;
        }
        text += &format!(
            "- AC-{number}: The **parser** handles `case {number}` and reports it clearly.\n  \
             - Positive Tests (expected to PASS):\n    - input {number} is accepted\n  \
             - Negative Tests (expected to FAIL):\n    - bad input is refused\n"
        );
    }
    text
}

/// Times the parsing of a `size`-byte plan in a new process, as a hook would run it. Reusing one process
/// would favor the small plan, whose memory pages would already be mapped.
fn measure_parse_time(size: usize) -> Duration {
    let child = Command::new(std::env::current_exe().unwrap()).arg(size.to_string()).output().unwrap();
    Duration::from_nanos(String::from_utf8(child.stdout).unwrap().parse().unwrap())
}

fn main() {
    if let Some(size) = std::env::args().nth(1).and_then(|size| size.parse().ok()) {
        let (text, start_time) = (generate_plan(size), Instant::now());
        black_box(gate_text::plan::parse_plan(black_box(&text)));
        return print!("{}", start_time.elapsed().as_nanos());
    }
    let runs = (0..RUN_COUNT).map(|_| (measure_parse_time(400 << 10), measure_parse_time(4 << 20)));
    let (small, large) = runs
        .reduce(|fastest, current| (fastest.0.min(current.0), fastest.1.min(current.1)))
        .unwrap_or_default();
    println!("400 KiB: {small:.1?}; 4 MiB: {large:.1?}; ratio {:.1}", large.div_duration_f64(small));
}
