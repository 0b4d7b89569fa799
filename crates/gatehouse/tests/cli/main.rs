//! End-to-end tests with the real executables and git. They form one test binary to reduce link time.

mod always_on;
mod audit;
mod checkout;
mod debug_log;
mod evaluate;
mod evidence;
mod faults;
mod gates;
mod generated;
mod harness;
mod hosts;
mod isolation;
mod loops;
mod oracle;
mod planning;
mod report;
mod rules;
mod secrets;
mod smoke;
mod trust;
mod tutorial;

use gate_testkit::sandbox::Sandbox;

const GATEHOUSE: &str = env!("CARGO_BIN_EXE_gatehouse");

fn create_test_project(config: &str) -> Sandbox {
    Sandbox::create_project(GATEHOUSE, config)
}

fn create_project_with_loop(config: &str) -> Sandbox {
    Sandbox::create_project_with_loop(GATEHOUSE, config)
}
