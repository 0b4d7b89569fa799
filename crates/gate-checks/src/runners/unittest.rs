//! unittest and Django, which write no report themselves. `reporters/unittest_junit.py` adds one.

use std::collections::BTreeSet;

use camino::Utf8Path;
use gate_core::config::{Check, ResultFormat};

use super::python::{self, PythonProject};
use super::{ProjectTree, TestRunner, create_check, shell};

const REPORTER: &str = "\"$GATEHOUSE_REPORTERS/unittest_junit.py\"";

pub struct Unittest;

impl TestRunner for Unittest {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let projects = python::find_projects(tree);
        projects.iter().filter(|project| !project.uses_pytest()).flat_map(create_project_checks).collect()
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        let index = command.find(" -m unittest").or_else(|| command.find(" manage.py test"))?;
        Some((format!("{} {REPORTER}{}", &command[..index], &command[index..]), ResultFormat::Junit))
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/tests.py"]
    }
}

fn create_project_checks(project: &PythonProject) -> Vec<Check> {
    let interpreter = project.format_interpreter().unwrap_or_else(|| "python3".into());
    let create_reporting_check = |name, arguments: &str| {
        create_check(
            project.directory,
            name,
            &format!("{interpreter} {REPORTER} {arguments}"),
            ResultFormat::Junit,
        )
    };
    if project.directory.has_file("manage.py") {
        return vec![create_reporting_check("django", "manage.py test --noinput")];
    }
    // Discovery descends only into packages, so it starts at each test's nearest directory that is not one.
    let is_package =
        |directory: &&Utf8Path| project.directory.has_file(directory.join("__init__.py").as_str());
    let start_directories: BTreeSet<_> = (project.test_paths.iter())
        .map(|path| path.ancestors().skip(1).find(|directory| !is_package(directory)).unwrap_or("".into()))
        .collect();
    let has_suffix_names = project.test_paths.iter().any(|path| path.as_str().ends_with("_test.py"));
    let pattern = if has_suffix_names { " -p '*test*.py'" } else { "" };
    let format_arguments =
        |directory| format!("-m unittest discover -s {}{pattern}", shell::quote_path(directory));
    start_directories
        .into_iter()
        .map(|directory| create_reporting_check("unittest", &format_arguments(directory)))
        .collect()
}
