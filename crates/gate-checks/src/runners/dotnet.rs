//! `dotnet test`, with its TRX logger.

use camino::Utf8Path;
use gate_core::config::{Check, ResultFormat};
use gate_core::text::contains_word;

use super::{ProjectDirectory, ProjectTree, TestRunner, append_junit_options, create_check, shell};

const OPTIONS: &str = "--disable-build-servers --logger trx --results-directory \"$GATEHOUSE_JUNIT\"";
const SOLUTION_GLOB: &str = "*.{sln,slnx}";
const PROJECT_GLOB: &str = "*.{csproj,fsproj,vbproj}";
const TEST_MARKERS: [&str; 5] = ["microsoft.net.test.sdk", "istestproject>true", "xunit", "nunit", "mstest"];

pub struct Dotnet;

impl TestRunner for Dotnet {
    /// Returns a check for each solution that has a test project, and for each test project outside any.
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let solutions = tree.find_outermost_projects(SOLUTION_GLOB);
        let mut checks = Vec::new();
        for directory in tree.find_directories(PROJECT_GLOB) {
            for project in directory.find_files(PROJECT_GLOB).filter(|path| is_test_project(directory, path))
            {
                let solution = solutions
                    .iter()
                    .filter(|solution| solution.contains_directory(directory))
                    .find_map(|&solution| {
                        let lists_project = |path: &&Utf8Path| {
                            solution.read_text(path).split(['"', '/', '\\']).any(|name| name == project)
                        };
                        Some((solution, solution.find_files(SOLUTION_GLOB).find(lists_project)?))
                    });
                let (directory, target) = solution.unwrap_or((directory, project));
                let command = format!("dotnet test {} {OPTIONS}", shell::quote_path(target));
                let check = create_check(directory, "dotnet", &command, ResultFormat::Junit);
                if !checks.contains(&check) {
                    checks.push(check);
                }
            }
        }
        checks
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        append_junit_options(command, "dotnet", OPTIONS).filter(|_| command.contains("dotnet test"))
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &[
            "**/*{.Test,.Tests,UnitTests,IntegrationTests}/**",
            "**/{*Tests.cs,*.runsettings,xunit.runner.json}",
        ]
    }
}

fn is_test_project(directory: ProjectDirectory, path: &Utf8Path) -> bool {
    let source = directory.read_text(path).to_lowercase();
    // `Directory.Build.props` may contain the references of every test project.
    path.file_stem().is_some_and(|stem| stem.ends_with("Tests"))
        || TEST_MARKERS.iter().any(|marker| contains_word(&source, marker))
}
