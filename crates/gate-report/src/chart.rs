//! Computes the layout of a check's score chart. Coordinates are percentages of the plot area,
//! measured from the top left, so the page can resize the plot without scaling its text.

use gate_core::config::{ResultFormat, ScoreGoal};
use serde::Serialize;

use crate::formatting::format_number;
use crate::model::{CheckHistory, DataPoint};

const TARGET_TICK_INTERVALS: f64 = 4.0;
const MAX_STEP_LABELS: usize = 8;
/// The y axis excludes a rejected score whose distance from the range of kept scores exceeds this
/// multiple of that range.
const OUTLIER_FACTOR: f64 = 3.0;

#[derive(Debug, Serialize)]
pub struct ChartLayout {
    ticks: Vec<AxisTick>,
    markers: Vec<PointMarker>,
    /// The vertices of the step line through the kept scores.
    vertices: Vec<(f64, f64)>,
}

#[derive(Debug, Serialize)]
struct AxisTick {
    y: f64,
    label: String,
}

#[derive(Debug, Serialize)]
struct PointMarker {
    x: f64,
    y: f64,
    /// True if `point.value` is missing or outside the axis range. `y` is then clamped to an edge.
    off_scale: bool,
    has_label: bool,
    point: DataPoint,
}

/// Returns `None` if `check` has the `exit` format or no kept score.
pub fn build_chart(check: &CheckHistory) -> Option<ChartLayout> {
    let get_values =
        |kept| check.points.iter().filter(move |point| point.kept == kept).filter_map(|point| point.value);
    let (min, max) = find_min_max(get_values(true)).filter(|_| check.format != ResultFormat::Exit)?;
    let margin = if max > min { (max - min) * OUTLIER_FACTOR } else { f64::INFINITY };
    let rejected_values = get_values(false).filter(|value| (min - margin..=max + margin).contains(value));
    let (min, max) = find_min_max(rejected_values.chain([min, max]))?;
    let interval = compute_tick_interval(min, max, check.format != ResultFormat::Score);
    let first_tick = (min / interval).floor();
    let interval_count = ((max / interval).ceil() - first_tick).max(1.0);
    let to_y = |value: f64| round_percent(100.0 - (value / interval - first_tick) / interval_count * 100.0);
    let build_tick = |index: u8| {
        let value = (first_tick + f64::from(index)) * interval;
        AxisTick { y: to_y(value), label: format_number(value) }
    };

    let segment_count = (check.points.len() - 1).max(1);
    let label_stride = round_up_interval(segment_count.div_ceil(MAX_STEP_LABELS) as f64) as usize;
    let worst_y = if check.goal == ScoreGoal::Max { 100.0 } else { 0.0 };
    let build_marker = |(index, point): (usize, &DataPoint)| {
        let y = point.value.map(to_y);
        PointMarker {
            x: round_percent(index as f64 / segment_count as f64 * 100.0),
            y: y.unwrap_or(worst_y).clamp(0.0, 100.0),
            off_scale: !y.is_some_and(|y| (0.0..=100.0).contains(&y)),
            // Step 0 is at index 1. With a stride above 1, its label would overlap the baseline's.
            has_label: index == 0 || (index >= label_stride && (index - 1).is_multiple_of(label_stride)),
            point: *point,
        }
    };
    let markers: Vec<_> = check.points.iter().enumerate().map(build_marker).collect();
    let mut vertices: Vec<(f64, f64)> = Vec::new();
    for marker in &markers {
        vertices.extend(vertices.last().map(|&(_, previous_y)| (marker.x, previous_y)));
        vertices.extend((marker.point.kept && !marker.off_scale).then_some((marker.x, marker.y)));
    }
    Some(ChartLayout { ticks: (0..=interval_count as u8).map(build_tick).collect(), markers, vertices })
}

pub fn find_min_max(values: impl Iterator<Item = f64> + Clone) -> Option<(f64, f64)> {
    values.clone().reduce(f64::min).zip(values.reduce(f64::max))
}

fn compute_tick_interval(min: f64, max: f64, integers_only: bool) -> f64 {
    let magnitude = min.abs().max(max.abs());
    let interval =
        if max > min { max / TARGET_TICK_INTERVALS - min / TARGET_TICK_INTERVALS } else { magnitude / 10.0 };
    let min_interval = if integers_only || magnitude == 0.0 { 1.0 } else { 1e-300 };
    // Labels have nine significant digits, so an interval below `magnitude * 1e-8` would repeat them.
    round_up_interval(interval.max(magnitude * 1e-8).max(min_interval))
}

/// Rounds `interval` up to 1, 2 or 5 times a power of ten.
fn round_up_interval(interval: f64) -> f64 {
    let power = 10f64.powf(interval.log10().floor());
    [power, 2.0 * power, 5.0 * power].into_iter().find(|rounded| *rounded >= interval).unwrap_or(10.0 * power)
}

fn round_percent(percent: f64) -> f64 {
    (percent * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_score_chart(scores: impl IntoIterator<Item = (Option<f64>, bool)>) -> ChartLayout {
        let to_point = |(step, (value, kept))| DataPoint { step, value, passed: true, kept };
        let points = scores.into_iter().enumerate().map(to_point).collect();
        let (name, format, goal) = ("score".into(), ResultFormat::Score, ScoreGoal::Max);
        let check = CheckHistory { name, format, goal, gate: true, sealed: false, waived: false, points };
        build_chart(&check).unwrap()
    }

    #[test]
    fn axis_range_excludes_rejected_outliers() {
        let chart =
            build_score_chart([(Some(0.1), true), (Some(-1e9), false), (None, false), (Some(0.3), true)]);
        let labels: Vec<_> = chart.ticks.iter().map(|tick| &tick.label).collect();
        assert_eq!(labels, ["0.1", "0.15", "0.2", "0.25", "0.3"]);
        let off_scale_flags: Vec<_> = chart.markers.iter().map(|marker| marker.off_scale).collect();
        assert_eq!(off_scale_flags, [false, true, true, false]);
        assert_eq!(chart.vertices[3..], [(100.0, 100.0), (100.0, 0.0)]);
    }

    #[test]
    fn markers_stay_in_bounds_and_ordered_at_any_magnitude() {
        let mut rng = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let (mean, spread) = (10f64.powi(rng.i32(-200..200)), 10f64.powi(rng.i32(-20..3)));
            let generate_score = |index| (Some(mean * (1.0 + spread * (rng.f64() - 0.5))), index % 3 == 0);
            let chart = build_score_chart((0..12).map(generate_score));
            assert!((2..=7).contains(&chart.ticks.len()), "{chart:?}");
            assert!(chart.ticks.windows(2).all(|pair| pair[0].label != pair[1].label), "{chart:?}");
            for PointMarker { y, point, off_scale, .. } in &chart.markers {
                assert!((0.0..=100.0).contains(y) && !(point.kept && *off_scale), "{chart:?}");
                assert!(chart.markers.iter().all(|other| other.point.value <= point.value || other.y <= *y));
            }
        }
    }
}
