//! Failed, broken and sealed runs, in every format.

use std::time::Duration;

use gate_core::config::{Check, ResultFormat};

use crate::{LONG_TIMEOUT, TestProject};

const REPORTING_FORMATS: [ResultFormat; 5] = [
    ResultFormat::Junit,
    ResultFormat::Libtest,
    ResultFormat::GoJson,
    ResultFormat::Tap,
    ResultFormat::Score,
];

#[test]
fn runs_check_in_its_directory_and_replaces_log() {
    let project = TestProject::new();
    project.write_file("file", "out\n");
    project.run_script(ResultFormat::Exit, "echo an earlier and longer run");
    let result = project.run_script(ResultFormat::Exit, "cat file; cat; echo err > /dev/stderr");
    assert_eq!(
        (&*result.name, result.exited_zero, result.broken, &*result.excerpt),
        ("tests", true, None, "")
    );
    assert_eq!(std::fs::read_to_string(&project.log_path).unwrap(), "out\nerr\n");
}

#[test]
fn reports_crash_as_failed_and_missing_report_as_broken() {
    let project = TestProject::new();
    for format in REPORTING_FORMATS {
        for script in ["echo 'error: 404'; exit 101", "kill -9 $$"] {
            let result = project.run_script(format, script);
            assert_eq!((result.exited_zero, result.broken, result.score), (false, None, None), "{format:?}");
        }
        assert!(
            project.run_script(format, "true").broken.unwrap().starts_with("exited 0, but"),
            "{format:?}"
        );
    }
}

#[test]
fn reports_spawn_failure_as_broken() {
    let project = TestProject::new();
    project.write_file("plain", "");
    assert!(project.run_script(ResultFormat::Exit, "./absent").broken.unwrap().contains("127"));
    assert!(project.run_script(ResultFormat::Exit, "./plain").broken.unwrap().contains("126"));
    let result = gate_checks::run_check(
        &Check::new("t", "true", ResultFormat::Exit),
        &project.root.join("gone"),
        None,
        LONG_TIMEOUT,
        &gate_checks::CheckEnvironment::default(),
    );
    assert!(result.broken.unwrap().contains("could not start"));
}

#[test]
fn applies_shorter_deadline() {
    let (project, short_timeout) = (TestProject::new(), Duration::from_millis(200));
    let check = Check::new("slow", "sleep 600", ResultFormat::Exit);
    assert_eq!(
        project.run_check(&Check { timeout: short_timeout, ..check.clone() }).broken.unwrap(),
        "timed out after 0.2 s"
    );
    for remaining_time in [short_timeout, Duration::ZERO] {
        assert!(
            gate_checks::run_check(
                &check,
                &project.root,
                None,
                remaining_time,
                &gate_checks::CheckEnvironment::default()
            )
            .broken
            .unwrap()
            .starts_with("timed out")
        );
    }
}

#[test]
fn rejects_report_from_earlier_run() {
    let project = TestProject::new();
    let first_result = project.run_script(
        ResultFormat::Junit,
        "echo '<testsuite/>' > \"$GATEHOUSE_JUNIT\"; printf %s \"$GATEHOUSE_JUNIT\"",
    );
    assert_eq!((first_result.broken, first_result.cases.len()), (None, 0));
    let path = camino::Utf8PathBuf::from(std::fs::read_to_string(&project.log_path).unwrap());
    assert!(!path.exists() && !path.starts_with(&project.root));
    assert!(project.run_script(ResultFormat::Junit, "true").broken.is_some());
    assert!(project.run_script(ResultFormat::Junit, "mkfifo \"$GATEHOUSE_JUNIT\"").broken.is_some());
}

#[test]
fn omits_output_excerpt_for_sealed_check() {
    let project = TestProject::new();
    for format in REPORTING_FORMATS {
        for exit_code in [0, 1, 127] {
            let script =
                format!("echo 'error <secret 7 7' | tee \"$GATEHOUSE_JUNIT\" /dev/stderr; exit {exit_code}");
            let result = gate_checks::run_check(
                &Check::new("t", &script, format),
                &project.root,
                None,
                LONG_TIMEOUT,
                &gate_checks::CheckEnvironment::default(),
            );
            assert!(!format!("{result:?}").contains("secret"), "{result:?}");
        }
    }
    let score = gate_checks::run_check(
        &Check::new("t", "echo 7", ResultFormat::Score),
        &project.root,
        None,
        LONG_TIMEOUT,
        &gate_checks::CheckEnvironment::default(),
    )
    .score;
    assert_eq!(score, Some(7.0));
    assert_eq!(project.root.read_dir().unwrap().count(), 0);
}

#[test]
fn includes_first_failure_and_last_line_in_excerpt() {
    let noise = "yes 'ééé noise' | head -n 20000";
    let script =
        format!("{noise}; printf '\\033[31merror\\033[0m: the cause\\a\\n'; {noise}; echo the end; exit 1");
    let excerpt = TestProject::new().run_script(ResultFormat::Exit, &script).excerpt;
    assert!(excerpt.contains("\nerror: the cause\n") && excerpt.ends_with("the end"), "{excerpt}");
    assert!(excerpt.len() <= 2000);
}

#[test]
fn random_bytes_produce_a_bounded_excerpt_without_escapes() {
    let (project, mut random) = (TestProject::new(), fastrand::Rng::with_seed(3));
    let fragments: [&[u8]; 12] = [
        b"error",
        b"\n",
        b"\r",
        b"\x1b[1m",
        b"\x1b",
        b"\xff",
        "é".as_bytes(),
        &[b'x'; 300],
        b"ok 1",
        b"    ",
        b" #",
        b"test a ... ",
    ];
    for format in REPORTING_FORMATS.repeat(8) {
        let output: Vec<u8> =
            (0..random.usize(..3000)).flat_map(|_| random.choice(fragments).unwrap()).copied().collect();
        std::fs::write(project.root.join("output"), output).unwrap();
        let result = project.run_script(format, "tee \"$GATEHOUSE_JUNIT\" < output; exit 1");
        assert_eq!(result.broken.is_some(), format == ResultFormat::Junit, "{:?}", result.broken);
        assert!(result.excerpt.len() <= 2000 && !result.excerpt.contains(['\x1b', '\r']));
    }
}

#[test]
fn results_after_an_oversized_line_are_parsed() {
    let result = TestProject::new()
        .run_script(ResultFormat::Tap, "head -c 20000000 /dev/zero; printf '\\nok 1 a\\n1..1\\n'");
    assert_eq!(crate::format_cases(&result), ["a: Passed"]);
}

#[test]
fn truncates_log_of_either_stream_and_parses_report() {
    let project = TestProject::new();
    for redirection in ["", ">&2"] {
        let script =
            format!("(echo first; head -c 20000000 /dev/zero; echo; echo last) {redirection}; echo 7");
        assert_eq!(project.run_script(ResultFormat::Score, &script).score, Some(7.0));
        let log = std::fs::read_to_string(&project.log_path).unwrap();
        assert!(
            log.len() <= 16 << 20 && log.starts_with("first\n") && log.contains("\nlast\n"),
            "{redirection}"
        );
    }
}
