//! Maven, whose Surefire plug-in writes one report for each class.

use gate_core::config::{Check, ResultFormat};

use super::{ProjectDirectory, ProjectTree, TestRunner, create_check};

/// `clean` removes the classes of deleted tests. A failing test must not stop the modules that follow it.
const ARGUMENTS: &str = "--batch-mode --fail-at-end -Dmaven.test.failure.ignore=true clean test";
const REPORT_GLOB: &str = "**/surefire-reports/TEST-*.xml";

pub struct Maven;

impl TestRunner for Maven {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let create_project_check = |directory: ProjectDirectory| {
            let program = if directory.has_source_file("mvnw") { "./mvnw" } else { "mvn" };
            let check =
                create_check(directory, "maven", &format!("{program} {ARGUMENTS}"), ResultFormat::Junit);
            Check { reports: vec![REPORT_GLOB.into()], ..check }
        };
        let directories = tree.find_outermost_projects("pom.xml").into_iter();
        directories
            .filter(|directory| directory.is_root() || directory.has_match("**/src/test/**"))
            .map(create_project_check)
            .collect()
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/src/it/**"]
    }
}
