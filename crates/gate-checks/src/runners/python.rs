//! Finds Python projects and their environments, for pytest and unittest.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use toml::{Table, Value};

use super::{ProjectDirectory, ProjectTree, create_setup, shell};

const MANIFEST_GLOB: &str =
    "{pyproject.toml,setup.py,setup.cfg,tox.ini,pytest.ini,pytest.toml,manage.py,requirements*.txt}";
const TEST_NAME_GLOB: &str = "{test_*,*_test,tests}.py";
const REQUIREMENTS_GLOB: &str = "{requirements.txt,requirements[-_]{dev,test,tests}.txt,{dev,test}[-_]requirements.txt,requirements/{base,dev,test}.txt}";

pub struct PythonProject<'a> {
    pub directory: ProjectDirectory<'a>,
    /// Relative to `directory`.
    pub test_paths: Vec<Utf8PathBuf>,
    /// The directories of the projects inside this one, relative to `directory`.
    pub nested_paths: Vec<&'a Utf8Path>,
}

/// Returns each project that has a test. The root needs only to mention pytest.
pub fn find_projects(tree: &ProjectTree) -> Vec<PythonProject<'_>> {
    let (root, mut manifests) = (tree.get_root(), tree.find_projects(MANIFEST_GLOB));
    // An enclosing pytest configuration covers the packages that have nothing of their own.
    manifests.retain(|directory| {
        has_pytest_settings(*directory)
            || PythonEnvironment::detect_in(*directory).is_some()
            || !directory.list_ancestors().any(has_pytest_settings)
    });
    let mut test_paths_by_owner: BTreeMap<&Utf8Path, Vec<Utf8PathBuf>> = BTreeMap::new();
    for directory in tree.find_directories(TEST_NAME_GLOB) {
        let owner = manifests.iter().rfind(|manifest| manifest.contains_directory(directory));
        // Without a manifest, a script such as `tools/test_connection.py` is not evidence of a suite.
        let is_suite = directory.is_root()
            || directory.has_file("__init__.py")
            || directory.path.iter().any(|component| matches!(component, "test" | "tests"));
        let Some(owner) = owner.or(is_suite.then_some(&root)) else { continue };
        let relative_directory = owner.to_relative_path(directory.path).unwrap_or(directory.path);
        let paths = directory.find_files(TEST_NAME_GLOB).map(|name| relative_directory.join(name));
        test_paths_by_owner.entry(owner.path).or_default().extend(paths);
    }
    if test_paths_by_owner.is_empty() && mentions_pytest(root) {
        test_paths_by_owner.insert(root.path, Vec::new());
    }
    let owners: Vec<_> = test_paths_by_owner.keys().copied().collect();
    let create_project = |(path, test_paths)| {
        let directory = ProjectDirectory { tree, path };
        let others = owners.iter().filter(|owner| **owner != path);
        let nested_paths = others.filter_map(|owner| directory.to_relative_path(owner)).collect();
        PythonProject { directory, test_paths, nested_paths }
    };
    test_paths_by_owner.into_iter().map(create_project).collect()
}

fn has_pytest_settings(directory: ProjectDirectory) -> bool {
    let sections =
        [("pyproject.toml", "[tool.pytest"), ("setup.cfg", "[tool:pytest]"), ("tox.ini", "[pytest]")];
    ["pytest.ini", "pytest.toml"].iter().any(|name| directory.has_file(name))
        || sections.iter().any(|(name, section)| directory.read_text(name).contains(section))
}

fn mentions_pytest(directory: ProjectDirectory) -> bool {
    let names = ["pyproject.toml", "setup.py", "setup.cfg", "tox.ini"].map(Utf8Path::new);
    has_pytest_settings(directory)
        || directory.has_match("{conftest.py,test/conftest.py,tests/conftest.py}")
        || (names.into_iter().chain(directory.find_files(REQUIREMENTS_GLOB)))
            .any(|name| directory.read_text(name).contains("pytest"))
}

impl PythonProject<'_> {
    /// Whether the project declares pytest, or has a test that unittest would not run.
    pub fn uses_pytest(&self) -> bool {
        let needs_pytest = |path: &Utf8PathBuf| {
            let source = self.directory.read_text(path);
            let prefixes = ["import pytest", "from pytest", "def test", "async def test"];
            source.lines().any(|line| prefixes.iter().any(|prefix| line.starts_with(prefix)))
        };
        let has_test_case = |path: &Utf8PathBuf| self.directory.read_text(path).contains("TestCase");
        self.directory.list_ancestors().any(mentions_pytest)
            || self.test_paths.iter().any(needs_pytest)
            || !(self.directory.has_file("manage.py") || self.test_paths.iter().any(has_test_case))
    }

    fn find_environment(&self) -> Option<(ProjectDirectory<'_>, PythonEnvironment)> {
        (self.directory.list_ancestors())
            .find_map(|directory| Some((directory, PythonEnvironment::detect_in(directory)?)))
    }

    /// Returns the command that starts Python in the project's own environment, if it has one.
    pub fn format_interpreter(&self) -> Option<String> {
        let (owner, environment) = self.find_environment()?;
        Some(match environment {
            PythonEnvironment::Uv => format!("uv run --frozen{} python", self.format_uv_options(owner)),
            PythonEnvironment::Poetry => "poetry run python".into(),
            PythonEnvironment::Virtual(name) => {
                let depth = self.directory.path.iter().count() - owner.path.iter().count();
                format!("{}{name}/bin/python", "../".repeat(depth))
            }
        })
    }

    pub fn detect_setup(&self) -> Option<String> {
        let (owner, environment) = self.find_environment()?;
        let command = match environment {
            // `--inexact` keeps the packages that the user installed without declaring them.
            PythonEnvironment::Uv => format!("uv sync --frozen --inexact{}", self.format_uv_options(owner)),
            PythonEnvironment::Poetry => {
                let extra = find_pytest_option(&read_manifest(owner), "--extras", "--with");
                format!("POETRY_VIRTUALENVS_IN_PROJECT=true poetry install --no-interaction{extra}")
            }
            PythonEnvironment::Virtual(name) => {
                let format_option = |path| format!(" -r {}", shell::quote_path(path));
                let options: String = owner.find_files(REQUIREMENTS_GLOB).map(format_option).collect();
                if options.is_empty() {
                    return None;
                }
                // An environment that uv created has no pip.
                if owner.read_text(format!("{name}/pyvenv.cfg")).contains("\nuv = ") {
                    format!("(test -d {name} || uv venv {name}) && uv pip install --python {name}{options}")
                } else {
                    format!(
                        "(test -d {name} || python3 -m venv {name}) && {name}/bin/python -m pip install{options}"
                    )
                }
            }
        };
        Some(create_setup(
            if environment == PythonEnvironment::Uv { self.directory } else { owner },
            &command,
        ))
    }

    /// Returns the options with which uv installs pytest and the members of the workspace at `owner`.
    fn format_uv_options(&self, owner: ProjectDirectory) -> String {
        let is_workspace = owner.read_text("pyproject.toml").contains("[tool.uv.workspace]");
        let extra = find_pytest_option(&read_manifest(self.directory), "--extra", "--group");
        format!("{}{extra}", if is_workspace { " --all-packages" } else { "" })
    }
}

fn read_manifest(directory: ProjectDirectory) -> Table {
    directory.read_text("pyproject.toml").parse().unwrap_or_default()
}

/// Returns the option that selects the extra or the group with pytest, or nothing if it is installed by default.
fn find_pytest_option(manifest: &Table, extra_option: &str, group_option: &str) -> String {
    let has_pytest = |requirements: &Value| {
        requirements
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .any(|name| name.starts_with("pytest"))
    };
    let groups = manifest.get("dependency-groups");
    if groups.and_then(|groups| groups.get("dev")).is_some_and(has_pytest) {
        return String::new();
    }
    let extras = manifest.get("project").and_then(|project| project.get("optional-dependencies"));
    let option = [(group_option, groups), (extra_option, extras)].into_iter().find_map(|(option, table)| {
        let (name, _) = table?.as_table()?.iter().find(|(_, requirements)| has_pytest(requirements))?;
        Some(format!(" {option} {}", shell::quote_word(name)))
    });
    option.unwrap_or_default()
}

#[derive(Clone, Copy, PartialEq)]
enum PythonEnvironment {
    Uv,
    Poetry,
    /// A virtual environment in the directory of this name.
    Virtual(&'static str),
}

impl PythonEnvironment {
    fn detect_in(directory: ProjectDirectory) -> Option<Self> {
        let is_managed_by =
            |tool: &str| directory.has_source_file(&format!("{tool}.lock")) && which::which(tool).is_ok();
        if is_managed_by("uv") {
            Some(Self::Uv)
        } else if is_managed_by("poetry") {
            Some(Self::Poetry)
        } else {
            [".venv", "venv"]
                .into_iter()
                .find(|name| directory.has_file(&format!("{name}/bin/python")))
                .map(Self::Virtual)
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn selects_extra_or_group_that_installs_pytest() {
        for (manifest, expected) in [
            ("[project.optional-dependencies]\ndocs = ['sphinx']\ntest = ['pytest>=8']", " --extra test"),
            ("[dependency-groups]\ntesting = ['pytest']", " --group testing"),
            ("[dependency-groups]\ndev = ['pytest']\n[project.optional-dependencies]\ntest = ['pytest']", ""),
        ] {
            assert_eq!(super::find_pytest_option(&manifest.parse().unwrap(), "--extra", "--group"), expected);
        }
    }
}
