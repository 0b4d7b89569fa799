//! Recognises a directory or a module that has the name of tests but contains the product, such as
//! `numpy/testing` or `django/test`.

use std::sync::LazyLock;

use anyhow::Result;
use camino::Utf8Path;
use gate_core::text::is_listed;
use regex::Regex;

use super::check_scripts::is_test_name;
use super::commit_tree::{CommitTree, get_parent};
use crate::runners::is_runner_test_file;

/// Names that products use about as often as test suites do.
const AMBIGUOUS_NAMES: &str = "testing spec specs";

pub fn is_product_directory(tree: &CommitTree, directory: &Utf8Path) -> Result<bool> {
    let name = directory.file_name().unwrap_or_default();
    if is_listed("tests testdata", name) || name.starts_with("__") {
        return Ok(false);
    }
    if is_listed(AMBIGUOUS_NAMES, name) && !is_test_suite(tree, directory)? {
        return Ok(true);
    }
    let is_root_suite = directory == "test" || directory.ends_with("src/test");
    Ok(!is_root_suite && is_imported_by_source(tree, directory)?)
}

/// Whether the file at `path` has the name of a test, as `test_runner.py` does, but is a module of the product.
pub fn is_product_module(base: &CommitTree, path: &Utf8Path) -> Result<bool> {
    static TEST_DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^\s*((async )?def test|(it|test|describe)\b[.(]|assert\b)").unwrap()
    });
    let is_candidate = is_test_name(path.file_stem().unwrap_or_default())
        && path.extension().is_some_and(|extension| is_listed("py js mjs cjs ts rb", extension))
        && !is_runner_test_file(&path.with_file_name("module.py"))
        && base.read_text(path)?.is_some_and(|text| !TEST_DECLARATION.is_match(&text));
    Ok(is_candidate && is_imported_by_source(base, &path.with_extension(""))?)
}

/// Whether `directory` contains tests that do not lie beside the modules that they are named after.
fn is_test_suite(tree: &CommitTree, directory: &Utf8Path) -> Result<bool> {
    let files = tree.list_files(directory)?;
    // The tests in a nested `tests` directory are those of the product.
    let is_in_nested_suite = |path: &Utf8Path| {
        get_parent(path.strip_prefix(directory).unwrap_or(path))
            .iter()
            .any(|name| is_listed("tests __tests__", name))
    };
    let (tests, modules): (Vec<_>, Vec<_>) =
        files.iter().filter(|path| !is_in_nested_suite(path)).partition(|path| {
            let stem = path.file_stem().unwrap_or_default();
            is_runner_test_file(path.file_name().unwrap_or_default().into())
                || stem.ends_with("Spec")
                || (is_test_name(stem) && path.extension() == Some("sh"))
        });
    let is_tested_module = |module: &Utf8Path| {
        let stem = module.file_stem().unwrap_or_default();
        let test_stems =
            [format!("test_{stem}"), format!("{stem}_test"), format!("{stem}.test"), format!("{stem}.spec")];
        get_parent(module) == directory
            && tests
                .iter()
                .any(|test| test_stems.iter().any(|stem| test.with_extension("") == directory.join(stem)))
    };
    Ok(!tests.is_empty() && !modules.iter().any(|module| is_tested_module(module)))
}

/// `directory` may also be the path of a module without its extension.
fn is_imported_by_source(tree: &CommitTree, directory: &Utf8Path) -> Result<bool> {
    let name = directory.file_name().unwrap_or_default();
    let parent_name = get_parent(directory).file_name();
    let (escaped, parent) = (regex::escape(name), regex::escape(parent_name.unwrap_or_default()));
    let python_prefix =
        if parent_name.is_some() { format!(r"(\.+|[\w.]*\b{parent}\.)") } else { String::new() };
    let import_pattern = Regex::new(&format!(
        r#"(?mx) ^\s*(from|import)\s+{python_prefix}{escaped}(\.[\w.]+)?(\s+import\b|\s+as\b|\s*$)
        | \b(from|import|require|require_relative)[\s(]+['"]\.\.?/([\w.-]+/)*{escaped}(\.[cm]?js)?[/'"]
        | ^\s*(import\s+)?(\w+\s+)?"[\w.-]+(/[\w.-]+)*/{escaped}(/[\w/]+)?"\s*$"#
    ))?;
    for path in tree.search_files(&[name])? {
        let is_code =
            path.extension().is_some_and(|extension| is_listed("py js mjs cjs jsx ts tsx rb go", extension));
        // Configuration, stories and scripts import test helpers without making them part of the product.
        let is_tooling =
            path.as_str().split(['/', '.']).any(|word| is_listed("config stories scripts examples", word));
        if is_code
            && !is_tooling
            && !is_runner_test_file(&path)
            && import_pattern.is_match(&tree.read_text(&path)?.unwrap_or_default())
        {
            return Ok(true);
        }
    }
    Ok(false)
}
