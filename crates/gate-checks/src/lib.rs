//! Runs a project's checks and parses and compares their results.
//!
//! Output is parsed as it arrives, one bounded line at a time, so memory grows only with the case count.

mod base;
mod base_detection;
mod cargo;
mod cases;
mod confinement;
mod context;
mod evaluation;
mod excerpt;
mod formats;
mod hints;
mod isolated_runner;
mod lines;
mod log;
mod node;
mod overlay_runs;
mod report_files;
mod result_cache;
mod run;
mod runners;
mod startup;
mod test_evidence;
mod test_files;

pub use base::{BaseRevision, CheckedRevision, ComparisonBase, TreeResults};
pub use base_detection::detect_base_checks;
pub use confinement::{
    CheckEnvironment, ConfinementRequest, build_check_environment, get_effective_isolation,
};
pub use context::RunContext;
pub use evaluation::{
    ChangeEvaluation, CheckEvidence, CheckRunner, evaluate_change, evaluate_finished_change,
    require_valid_results, resume_evaluation,
};
pub use gate_checkout::{FileOverlay, OverlayEntry, is_tool_output, remove_checkouts};
pub use hints::find_hints;
pub use isolated_runner::{InputSource, IsolatedRunner, RunnerOptions, format_path_list, list_sealed_paths};
pub use result_cache::{CachingRunner, list_dependency_paths};
pub use run::{NO_BYTECODE_VARIABLE, run_check};
pub use runners::{describe_exit_only_check, detect_checks, detect_setup, is_runner_test_file, select_tests};
pub use test_files::{ChangeSplit, split_change};
