//! Gradle, which writes one report for each class.

use gate_core::config::{Check, ResultFormat};

use super::{ProjectDirectory, ProjectTree, TestRunner, create_check};

/// Without `cleanTest` and `--no-build-cache`, Gradle skips a `test` task that it considers up to date.
const ARGUMENTS: &str = "--no-daemon --no-build-cache --continue cleanTest test";
/// Java ignores `TMPDIR`, and the sandbox denies new files in a `/tmp` that contains the project.
const ENVIRONMENT: &str = r#"JAVA_TOOL_OPTIONS="-Djava.io.tmpdir=$TMPDIR $JAVA_TOOL_OPTIONS""#;
const REPORT_GLOB: &str = "**/test-results/**/TEST-*.xml";

pub struct Gradle;

impl TestRunner for Gradle {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let create_project_check = |directory: ProjectDirectory| {
            let program = if directory.has_source_file("gradlew") { "./gradlew" } else { "gradle" };
            let check = create_check(
                directory,
                "gradle",
                &format!("{ENVIRONMENT} {program} {ARGUMENTS}"),
                ResultFormat::Junit,
            );
            Check { reports: vec![REPORT_GLOB.into()], ..check }
        };
        (tree.find_outermost_projects("{settings,build}.gradle{,.kts}").into_iter())
            .filter(|directory| !directory.has_file("pom.xml"))
            .filter(|directory| directory.is_root() || directory.has_match("**/src/test/**"))
            .map(create_project_check)
            .collect()
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/src/{*Test,testFixtures}/**"]
    }
}
