//! `go test`. Its `./...` stops at a nested `go.mod`, even under `go.work`, so each module has its own check.

use camino::Utf8Path;
use gate_core::config::{Check, ResultFormat};

use super::{ProjectDirectory, ProjectTree, TestRunner, are_all_matching, create_check, shell};

pub struct Go;

impl TestRunner for Go {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let modules = tree.find_directories("go.mod");
        let create_module_check = |&module: &ProjectDirectory| {
            let is_in_module = |path: &Utf8Path| {
                let path = module.path.join(path);
                modules
                    .iter()
                    .rfind(|other| path.starts_with(other.path))
                    .is_some_and(|owner| owner.path == module.path)
            };
            let environment = if is_outside_workspace(module) { "GOWORK=off " } else { "" };
            if module.find_files("**/*_test.go").any(is_in_module) || (module.is_root() && modules.len() == 1)
            {
                // `-count=1` disables cached results, which miss changes outside the module.
                let command = format!("{environment}go test -json -count=1 ./...");
                return Some(create_check(module, "go", &command, ResultFormat::GoJson));
            }
            // A check that reports cases must have one, but a module without tests must still compile. A
            // module of tool imports, under a build tag, has no package.
            let is_package_file = |path| is_in_module(path) && !module.read_text(path).contains("//go:build");
            let command = format!("{environment}go test -count=1 ./...");
            (module.find_files("**/*.go").any(is_package_file))
                .then(|| create_check(module, "go", &command, ResultFormat::Exit))
        };
        modules.iter().filter_map(create_module_check).collect()
    }

    fn add_reporting(&self, command: &str) -> Option<(String, ResultFormat)> {
        let is_match = command.contains("go test ") && !command.contains("cargo test");
        is_match.then(|| (command.replace("go test ", "go test -json "), ResultFormat::GoJson))
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &["**/*_test.go"]
    }

    fn select_tests(&self, command: &str, paths: &[&Utf8Path]) -> Option<String> {
        let prefix = command.trim_end().strip_suffix(" ./...")?;
        if !prefix.contains("go test ")
            || prefix.contains("GOWORK")
            || !shell::is_simple_command(prefix)
            || !are_all_matching("**/*_test.go", paths)
        {
            return None;
        }
        // `go list` omits the directories that were deleted or belong to another module.
        let format_pattern = |path: &&Utf8Path| {
            let directory = Utf8Path::new("$PWD").join(path);
            format!(" -e \"{} \"", directory.parent().unwrap_or(&directory))
        };
        let patterns: String = paths.iter().map(format_pattern).collect();
        Some(format!(
            "{prefix} $(go list -e -f '{{{{.Dir}}}} {{{{.ImportPath}}}}' ./... | grep -F{patterns} | sed 's/.* //')"
        ))
    }
}

/// Whether a `go.work` above `module` omits it. Go then refuses to build the module.
fn is_outside_workspace(module: ProjectDirectory) -> bool {
    module.list_ancestors().find(|directory| directory.has_source_file("go.work")).is_some_and(|workspace| {
        let is_module = |word: &str| {
            let components = Utf8Path::new(word).iter().filter(|component| *component != ".");
            workspace.path.iter().chain(components).eq(module.path)
        };
        !shell::list_words(&workspace.read_text("go.work")).any(is_module)
    })
}
