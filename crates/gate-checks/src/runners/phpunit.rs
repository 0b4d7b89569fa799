//! PHPUnit.

use gate_core::config::{Check, ResultFormat};

use super::{ProjectDirectory, ProjectTree, TestRunner, append_junit_options, create_check, create_setup};

const SETTINGS_GLOB: &str = "{phpunit.xml,phpunit.xml.dist,phpunit.dist.xml}";
const OPTIONS: &str = "--log-junit \"$GATEHOUSE_JUNIT\"";

pub struct Phpunit;

/// Returns the outermost directories that configure PHPUnit, or have a manifest and its tests.
fn find_projects(tree: &ProjectTree) -> Vec<ProjectDirectory<'_>> {
    let mut directories = tree.find_projects("{composer.json,phpunit*.xml*}");
    directories.insert(0, tree.get_root());
    directories
        .retain(|directory| directory.has_match(SETTINGS_GLOB) || directory.has_match("tests/**/*Test.php"));
    directories.dedup_by(|directory, previous| previous.contains_directory(*directory));
    directories
}

/// Returns the path of the runner that Composer installs, if `directory` requires one. Pest wraps PHPUnit.
fn find_vendored_program(directory: ProjectDirectory) -> Option<&'static str> {
    let manifest = directory.read_text("composer.json");
    let programs = [("\"pestphp/pest\"", "vendor/bin/pest"), ("\"phpunit/phpunit\"", "vendor/bin/phpunit")];
    let mut programs = programs.into_iter();
    programs
        .find(|(package, program)| manifest.contains(package) || directory.has_file(program))
        .map(|(_, program)| program)
}

impl TestRunner for Phpunit {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let create_project_check = |directory: ProjectDirectory| {
            let program = find_vendored_program(directory).unwrap_or("phpunit");
            let operand = if directory.has_match(SETTINGS_GLOB) { "" } else { " tests" };
            create_check(directory, "phpunit", &format!("{program} {OPTIONS}{operand}"), ResultFormat::Junit)
        };
        find_projects(tree).into_iter().map(create_project_check).collect()
    }

    fn detect_setup(&self, tree: &ProjectTree) -> Vec<String> {
        let directories =
            find_projects(tree).into_iter().filter(|directory| directory.has_source_file("composer.lock"));
        directories.map(|directory| create_setup(directory, "composer install --no-interaction")).collect()
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        append_junit_options(command, "phpunit", OPTIONS)
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/Tests/**", "**/{phpunit.xml,phpunit.xml.dist,phpunit.dist.xml}"]
    }
}
