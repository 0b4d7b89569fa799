//! Finds Ruby projects and their bundles, for RSpec and minitest.

use super::{ProjectDirectory, ProjectTree, create_setup};

/// Installs into the checkout, because the directory of the system's gems is not writable.
const SETUP: &str = "(bundle check || (bundle config set --local path vendor/bundle && bundle install))";

/// Returns the root and each directory with a manifest, if it has a file that matches `test_glob`.
pub fn find_projects<'a>(tree: &'a ProjectTree, test_glob: &str) -> Vec<ProjectDirectory<'a>> {
    let subprojects = tree
        .find_projects("{Gemfile,*.gemspec,Rakefile}")
        .into_iter()
        .filter(|directory| !directory.is_root());
    [tree.get_root()]
        .into_iter()
        .chain(subprojects)
        .filter(|directory| directory.has_match(test_glob))
        .collect()
}

fn find_bundle(project: ProjectDirectory) -> Option<ProjectDirectory> {
    project.list_ancestors().find(|directory| directory.has_source_file("Gemfile"))
}

/// Returns `command`, run in the bundle of `project` if it has one.
pub fn format_bundled_command(project: ProjectDirectory, command: &str) -> String {
    format!("{}{command}", if find_bundle(project).is_some() { "bundle exec " } else { "" })
}

/// Returns the setup of each project that has a file that matches `test_glob`.
pub fn detect_setup(tree: &ProjectTree, test_glob: &str) -> Vec<String> {
    let bundles = find_projects(tree, test_glob).into_iter().filter_map(find_bundle);
    bundles.map(|bundle| create_setup(bundle, SETUP)).collect()
}
