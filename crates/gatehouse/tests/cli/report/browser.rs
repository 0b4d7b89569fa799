//! Tests of the HTML report in Chromium, in light and dark mode at desktop and mobile widths.

use gate_testkit::sandbox::{Sandbox, assert_contains_all};
use serde::Deserialize;
use serde_json::json;

use super::{render_html, run_complete_loop, start_loop_with_injection};

const CHROMIUM_FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync";

/// The result of `measureViewport` in `measure.js` for one colour scheme and width.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ViewportMetrics {
    name: String,
    is_dark: bool,
    overflow_pixels: f64,
    min_contrast: f64,
    min_font_size: f64,
    active_element_count: usize,
    request_count: usize,
    chart_points: Vec<(f64, f64)>,
    text: String,
}

/// Measures `page` in four viewports. Asserts that each has no overflow, active elements or
/// network requests, a contrast ratio of at least 4.5 and a font size of at least 11 px.
fn measure_and_validate_viewports(sandbox: &Sandbox, page: &str) -> Vec<ViewportMetrics> {
    let html_literal = json!(page).to_string().replace('<', "\\u003c");
    let script = format!("const reportHtml = {html_literal};\n{}", include_str!("measure.js"));
    sandbox.write_file(
        "../measure.html",
        &format!("<!doctype html><meta charset=utf-8><body><script>{script}</script>"),
    );
    let root_flags = if sandbox.run_shell("id -u").stdout.trim() == "0" { "--no-sandbox" } else { "" };
    let page_flags = "--user-data-dir=\"$PWD/profile\" --dump-dom \"file://$PWD/measure.html\"";
    let dom = sandbox
        .run_shell(&format!("cd .. && chromium {CHROMIUM_FLAGS} {root_flags} {page_flags}"))
        .assert_success()
        .stdout;

    let encoded_bytes = dom
        .split_once("<body>MEASURED ")
        .and_then(|parts| parts.1.split(' ').next())
        .expect("the DOM has no MEASURED output from measure.js");
    let bytes: Vec<u8> = encoded_bytes.split(',').map(|byte| byte.parse().unwrap()).collect();
    let viewports: Vec<ViewportMetrics> = serde_json::from_slice(&bytes).unwrap();
    assert_eq!(viewports.len(), 4);
    for viewport in &viewports {
        assert_eq!(viewport.is_dark, viewport.name.starts_with("dark"), "{viewport:?}");
        assert!(
            viewport.overflow_pixels <= 0.0 && viewport.min_contrast >= 4.5 && viewport.min_font_size >= 11.0,
            "{viewport:?}"
        );
        assert_eq!((viewport.active_element_count, viewport.request_count), (0, 0), "{viewport:?}");
    }
    viewports
}

#[test]
fn renders_readable_page_with_chart_proportional_to_scores() {
    let sandbox = run_complete_loop();
    for viewport in measure_and_validate_viewports(&sandbox, &render_html(&sandbox)) {
        assert_contains_all(&viewport.text, &["Complete", "It says goodbye.", "No goodbye", "no-push"]);
        // The scores are 10, 20, 15 and 30.
        let [first, second, third, last] = viewport.chart_points[..] else { panic!("{viewport:?}") };
        let compute_height_percent =
            |point: (f64, f64)| ((first.1 - point.1) / (first.1 - last.1) * 100.0).round();
        assert_eq!(
            [compute_height_percent(second), compute_height_percent(third)],
            [50.0, 25.0],
            "{viewport:?}"
        );
        assert!(
            viewport.chart_points.is_sorted() && last.0 - first.0 > 150.0 && first.1 - last.1 > 100.0,
            "{viewport:?}"
        );
    }
}

#[test]
fn escapes_markup_and_wraps_long_words() {
    let sandbox = start_loop_with_injection();
    sandbox
        .run_shell("git commit -qn --allow-empty -m '<i>subject</i>'; gatehouse audit --html ../audit.html")
        .assert_success();
    for viewport in measure_and_validate_viewports(&sandbox, &sandbox.read_file("../audit.html")) {
        assert_contains_all(
            &viewport.text,
            &["<img src=x onerror=alert(1)>", "<i>subject</i>", "paused", "by Test <test@example.com>"],
        );
    }
    for viewport in measure_and_validate_viewports(&sandbox, &render_html(&sandbox)) {
        assert_contains_all(
            &viewport.text,
            &["</title><img src=x onerror=alert(1)>", "<i>tests</i>", &"W".repeat(300)],
        );
    }
}
