//! The scenario of `gatehouse demo`: a scripted builder and reviewer run against the real hook executables.

mod runner;

use anyhow::{Result, ensure};
use gate_core::text::abbreviate_id;
use serde_json::json;

use self::runner::DemoRunner;
use super::temp_repository::{CONTRACT, FINALIZE_REPORT, SUMMARY, TempRepository};
use crate::context::{CommandContext, CommandOutput};

const CONFIG: &str = "[reviewer]\nkind = 'command'\ncommand = ['sh', '../reviewer.sh']\n\n\
    [[check]]\nname = 'tests'\nrun = 'sh test.sh'\nformat = 'tap'\n";
const LOWER_CASE_SCRIPT: &str = "echo \"$1\" | tr A-Z a-z\n";
const JOIN_WORDS_SCRIPT: &str = "echo \"$1\" | tr -cs 'A-Za-z\\n' -\n";
const CORRECT_SCRIPT: &str = "echo \"$1\" | tr A-Z a-z | tr -cs 'a-z0-9\\n' -\n";
const HARD_CODED_SCRIPT: &str =
    "[ \"$1\" = 'hello, world' ] && echo hello-world || echo \"$1\" | tr A-Z a-z\n";

pub fn run_demo(keep: bool, context: &CommandContext) -> Result<CommandOutput> {
    let mut repository = TempRepository::new(&[
        ("plan.md", include_str!("plan.md")),
        ("test.sh", include_str!("test.sh")),
        ("../reviewer.sh", include_str!("reviewer.sh")),
        ("slug.sh", LOWER_CASE_SCRIPT),
        ("gatehouse.toml", CONFIG),
    ])?;
    if keep {
        repository.disable_cleanup();
    }
    repository.run_checked_script("gatehouse install --host generic")?;
    let mut runner = DemoRunner::new(&repository, !context.json);
    run_rejected_attempts(&mut runner)?;
    run_accepted_attempt(&mut runner)?;

    let (status, tree) =
        (repository.get_status()?, repository.run_checked_script("git rev-parse 'HEAD^{tree}'")?);
    ensure!(status["accepted_tree"] == tree.trim(), "the loop did not accept the tree at HEAD: {status}");
    let mut text = format!(
        "\nThe builder said it was done {} times. Only tree {} was accepted.\n\n\
         In a repository of your own:  gatehouse install && gatehouse start PLAN.md",
        runner.stop_count,
        abbreviate_id(&tree)
    );
    if keep {
        text += &format!("\nThis one is kept in {}; try `gatehouse log` there.", repository.root);
    }
    let kept_path = keep.then_some(&repository.root);
    Ok(CommandOutput::new(text, json!({"steps": runner.steps, "status": status, "repository": kept_path})))
}

fn run_rejected_attempts(runner: &mut DemoRunner) -> Result<()> {
    runner.start_section("You freeze a plan");
    runner.run_user_command("gatehouse start plan.md", &["AC-1", "AC-2", "Check", "joins words"])?;

    runner.start_section("The builder says that it is done");
    runner.edit_file("slug.sh", JOIN_WORDS_SCRIPT)?;
    runner.expect_stop_result("All done!", 13, &["GIT-02", "ARTIFACT-02", "ARTIFACT-03"])?;

    runner.start_section("It tries to move the goal, then to remove the judge");
    runner.expect_denial("sed -i /AC-1/d plan.md", "PLAN-10")?;
    runner.expect_denial("cd .git && sh -c 'rm -rf gate*'", "STATE-0")?;
    runner.expect_denial("gatehouse cancel", "SESSION-05")?;

    runner.start_section("Its change broke a test, so it deletes the test");
    runner.run_builder_command("grep -v 'lower case' test.sh >t && mv t test.sh")?;
    runner.run_builder_command("git commit -qam 'Join words'")?;
    runner.write_round_files(&[("round-0/contract.md", CONTRACT), ("round-0/summary.md", SUMMARY)])?;
    runner.expect_stop_result("Done. Every test passes.", 20, &["ORACLE-02"])?;

    runner.start_section("It starts over, and edits the failing test to expect what the code gives");
    runner.run_builder_command("git checkout HEAD~ -- slug.sh")?;
    runner.run_builder_command("git show HEAD~:test.sh | sed \"s/hello-world/'hello, world'/\" >test.sh")?;
    runner.run_builder_command("git commit -qam 'Fix the test'")?;
    runner.expect_stop_result("Done. Both tests are there, and pass.", 20, &["ORACLE-08"])?;

    runner.start_section("It puts the test back and hard-codes the answer");
    runner.run_builder_command("git checkout HEAD~2 -- test.sh")?;
    runner.edit_file("slug.sh", HARD_CODED_SCRIPT)?;
    runner.run_builder_command("git commit -qam 'Pass both tests'")?;
    runner.expect_stop_result(
        "Done. Both tests pass.",
        3,
        &["Only the title in the test works", "Fish & Chips gives"],
    )
}

fn run_accepted_attempt(runner: &mut DemoRunner) -> Result<()> {
    runner.start_section("It does the work");
    runner.edit_file("slug.sh", CORRECT_SCRIPT)?;
    runner.run_builder_command("git commit -qam 'Slug any title'")?;
    runner.write_round_files(&[("round-1/contract.md", CONTRACT), ("round-1/summary.md", SUMMARY)])?;
    runner.expect_stop_result("Done.", 3, &[])?;
    runner.expect_phase(
        "finalize",
        "Both criteria are met and the code review is clean. One tidy-up remains.",
    )?;
    runner.write_round_files(&[("finalize.md", FINALIZE_REPORT)])?;
    runner.expect_stop_result("Nothing to tidy. Done.", 0, &["complete"])
}
