//! minitest, which writes no report itself. `reporters/minitest_junit.rb` adds one.

use gate_core::config::{Check, ResultFormat};

use super::{ProjectDirectory, ProjectTree, TestRunner, create_check, ruby};

const PRELUDE: &str = ". \"$GATEHOUSE_REPORTERS/minitest.sh\" && ";
const TEST_MODULE_GLOB: &str = "{test/**/test_*.rb,test/**/*_test.rb,spec/**/*_spec.rb}";

pub struct Minitest;

impl TestRunner for Minitest {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        ruby::find_projects(tree, TEST_MODULE_GLOB).into_iter().filter_map(detect_check).collect()
    }

    fn detect_setup(&self, tree: &ProjectTree) -> Vec<String> {
        ruby::detect_setup(tree, TEST_MODULE_GLOB)
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        let is_match = command.contains("rake test") || command.contains("rails test");
        is_match.then(|| (format!("{PRELUDE}{command}"), ResultFormat::Junit))
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/*_test.rb"]
    }
}

fn detect_check(project: ProjectDirectory) -> Option<Check> {
    let command = if project.has_source_file("bin/rails") && project.has_match("test/**/*_test.rb") {
        "bin/rails test".into()
    } else if !project.has_text("{test,spec}/**/*.rb", "minitest/") {
        return None;
    } else if project.read_text("Rakefile").contains("TestTask") {
        ruby::format_bundled_command(project, "rake test")
    } else {
        let script = format!("Dir[\"./{TEST_MODULE_GLOB}\"].sort.each {{ |path| require path }}");
        ruby::format_bundled_command(project, &format!("ruby -Ilib -Itest -Ispec -e '{script}'"))
    };
    Some(create_check(project, "minitest", &format!("{PRELUDE}{command}"), ResultFormat::Junit))
}
