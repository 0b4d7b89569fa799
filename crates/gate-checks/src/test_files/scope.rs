//! Decides whether a changed file is a test file, source, documentation, or a mix of tests and source.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use anyhow::Result;
use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::Check;
use gate_core::facts::FileChange;
use gate_core::gates::is_source_file;
use gate_core::globs::matches_path;
use gate_core::text::is_listed;
use regex::Regex;

use super::check_scripts::{CheckInvocations, split_name, trace_checks};
use super::commit_tree::{CommitTree, get_parent, resolve_path};
use super::product_directories::{is_product_directory, is_product_module};
use super::rust_modules::ModuleIndex;
use super::splice::{MixedFormat, list_rust_test_lines};
use crate::runners::is_runner_test_file;

/// Modules that replace or patch a Python runner when they are importable from its working directory.
const PYTHON_LOADER_MODULES: &str =
    "sitecustomize usercustomize pytest _pytest pluggy iniconfig unittest doctest coverage";
/// The prefixes of the files in which a runner's setup files are named.
const RUNNER_CONFIG_PREFIXES: &str =
    "jest.config vitest.config vite.config .mocharc package.json bunfig.toml phpunit.xml";
/// By program, the prefixes of its configuration files, which are test files if a check runs that program.
const TOOL_CONFIG_PREFIXES: [(&str, &str); 7] = [
    ("eslint", ".eslintrc .eslintignore eslint.config."),
    ("ruff", "ruff.toml .ruff.toml"),
    ("mypy", "mypy.ini .mypy.ini"),
    ("flake8", ".flake8"),
    ("pylint", ".pylintrc pylintrc"),
    ("pyright", "pyrightconfig.json"),
    ("shellcheck", ".shellcheckrc"),
];
/// Words in the path of a file that contains expected results.
const EXPECTED_RESULT_WORDS: &str = "expected expect expectations golden goldens cases fixture fixtures snapshot \
    snapshots vectors baseline";
const TEST_HELPER_NAMES: &str = "testutil testutils testhelper testhelpers testlib testsupport testcommon";
const DOCUMENTATION_EXTENSIONS: &str = "md markdown mdx rst adoc";
const METADATA_NAMES: &str = "readme license licence copying notice authors changelog changes news history \
    contributing codeowners .gitignore .editorconfig .mailmap .gitlab-ci .pre-commit-config gatehouse";

pub enum FileRole {
    Test,
    Source,
    /// Also repository metadata, such as CI workflows.
    Documentation,
    Mixed(MixedFormat),
}

pub struct TestScope<'a> {
    /// The base and the commit. A file is classified in the first that has it.
    trees: [&'a CommitTree<'a>; 2],
    module_indexes: [ModuleIndex<'a>; 2],
    checks: &'a [Check],
    invocations: CheckInvocations,
    runs_python_doctests: bool,
    product_directories: RefCell<HashMap<Utf8PathBuf, bool>>,
}

impl<'a> TestScope<'a> {
    pub fn new(
        base: &'a CommitTree<'a>,
        commit: &'a CommitTree<'a>,
        checks: &'a [Check],
        changes: &[FileChange],
    ) -> Result<Self> {
        let directories: BTreeSet<_> =
            changes.iter().flat_map(|change| change.path.ancestors().skip(1)).collect();
        let mut invocations = trace_checks(base, checks, &directories)?;
        let mut runs_python_doctests = invocations.script_text.contains("doctest");
        for directory in directories {
            for path in base.list_children(directory)? {
                let name = path.file_name().unwrap_or_default();
                if has_listed_prefix(RUNNER_CONFIG_PREFIXES, name) {
                    invocations
                        .files
                        .extend(list_setup_files(&path, &base.read_text(&path)?.unwrap_or_default()));
                } else if is_listed("pyproject.toml setup.cfg tox.ini pytest.ini pytest.toml", name) {
                    runs_python_doctests |=
                        base.read_text(&path)?.is_some_and(|text| text.contains("--doctest"));
                }
            }
        }
        Ok(Self {
            trees: [base, commit],
            module_indexes: [base, commit].map(ModuleIndex::new),
            checks,
            invocations,
            runs_python_doctests,
            product_directories: RefCell::default(),
        })
    }

    pub fn get_invocations(&self) -> &CheckInvocations {
        &self.invocations
    }

    pub fn classify_change(&self, change: &FileChange) -> Result<FileRole> {
        let path = change.path.as_path();
        if self.checks.iter().any(|check| matches_path(&check.test_files, path)) {
            return Ok(FileRole::Test);
        } else if self.checks.iter().any(|check| is_excluded(&check.test_files, path)) {
            return Ok(FileRole::Source);
        }
        let is_rust = path.extension() == Some("rs");
        let side = usize::from(change.before.is_none());
        let is_test_module = if is_rust { self.module_indexes[side].is_test_module(path)? } else { None };
        let format = MixedFormat::from_path(path, &self.invocations, self.runs_python_doctests);
        let is_manifest =
            format.is_some_and(|format| !matches!(format, MixedFormat::Rust | MixedFormat::Python));
        let is_test = match is_test_module {
            Some(true) => true,
            // The module tree says more than a name does, as for `src/testing/mod.rs`.
            Some(false) if is_in_crate_source(path) => false,
            // The name of a manifest does not make it a test file, but its directory may.
            _ if is_manifest => self.has_test_path(&path.with_file_name("manifest"))?,
            _ => {
                (self.has_test_path(path)? && !is_product_module(self.trees[0], path)?)
                    || self.is_loaded_by_runner(change)?
                    || self.is_test_support(change)?
            }
        };
        Ok(match format {
            _ if is_test => FileRole::Test,
            Some(format) if !change.is_submodule => FileRole::Mixed(format),
            _ if !is_documentation(path) => FileRole::Source,
            _ if self.has_changed_doctests(path)? => FileRole::Test,
            _ => FileRole::Documentation,
        })
    }

    /// Whether a runner knows `path` as a test file, ignoring the names of directories that contain the product.
    fn has_test_path(&self, path: &Utf8Path) -> Result<bool> {
        if !is_runner_test_file(path) {
            return Ok(false);
        }
        let name = path.file_name().unwrap_or_default();
        let (mut directory, mut remaining_path) = (Utf8PathBuf::new(), Utf8PathBuf::new());
        for component in get_parent(path) {
            directory.push(component);
            let is_candidate = !is_runner_test_file(name.into())
                && is_runner_test_file(&Utf8Path::new(component).join(name));
            let is_product = is_candidate && self.is_product_directory(&directory)?;
            remaining_path.push(if is_product { "product" } else { component });
        }
        Ok(is_runner_test_file(&remaining_path.join(name)))
    }

    fn is_product_directory(&self, directory: &Utf8Path) -> Result<bool> {
        if let Some(is_product) = self.product_directories.borrow().get(directory) {
            return Ok(*is_product);
        }
        let tree = self.trees[usize::from(!self.trees[0].has_entry(directory)?)];
        let is_product = is_product_directory(tree, directory)?;
        self.product_directories.borrow_mut().insert(directory.to_owned(), is_product);
        Ok(is_product)
    }

    /// Whether a check runs or loads the file, although no runner knows its name.
    fn is_loaded_by_runner(&self, change: &FileChange) -> Result<bool> {
        let (path, invocations) = (change.path.as_path(), &self.invocations);
        let name = path.file_name().unwrap_or_default();
        let is_tool_config = |(program, prefixes): &(&str, &str)| {
            invocations.programs.contains(*program) && has_listed_prefix(prefixes, name)
        };
        // A module specifier may omit the extension.
        let is_script = path.extension().is_some_and(|extension| is_listed("js cjs mjs ts", extension));
        if invocations.files.contains(path)
            || (is_script && invocations.files.contains(&path.with_extension("")))
            || TOOL_CONFIG_PREFIXES.iter().any(is_tool_config)
            || get_parent(path).ends_with("node_modules/.bin")
            || is_listed("sitecustomize.py usercustomize.py", name)
        {
            return Ok(true);
        }
        let import_roots =
            invocations.working_directories.iter().flat_map(|root| [root.clone(), root.join("src")]);
        for root in import_roots {
            let Some(entry) = path.strip_prefix(&root).ok().and_then(|path| path.iter().next()) else {
                continue;
            };
            let is_loader = is_listed(PYTHON_LOADER_MODULES, entry.split('.').next().unwrap_or(entry))
                || entry.ends_with(".dist-info");
            let is_python = entry.ends_with(".dist-info") || matches!(path.extension(), Some("py" | "pyc"));
            // A module that the base has is the product, as in the repository of a runner.
            if is_loader && is_python && !self.trees[0].has_entry(&root.join(entry))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the file has the name of an expected result or a test helper, and at the base only tests refer to it.
    fn is_test_support(&self, change: &FileChange) -> Result<bool> {
        let path = change.path.as_path();
        let is_support_name = |name: &&str| match is_source_file(path) {
            true => is_listed(
                TEST_HELPER_NAMES,
                &split_name(name.split('.').next().unwrap_or(name)).collect::<String>(),
            ),
            false => split_name(name).any(|word| is_listed(EXPECTED_RESULT_WORDS, &word)),
        };
        let Some(name) = path.iter().find(is_support_name).filter(|_| change.before.is_some()) else {
            return Ok(false);
        };
        // Code is imported without its extension.
        let reference = if is_source_file(path) { name.split('.').next().unwrap_or(name) } else { name };
        let mut is_referenced = self.invocations.script_text.contains(reference);
        for file in self.trees[0].search_files(&[reference])? {
            if file.iter().any(|component| component == name) || is_documentation(&file) {
                continue;
            }
            let is_test = is_runner_test_file(&file)
                || self.invocations.files.contains(&file)
                || self.is_only_in_inline_tests(&file, reference)?;
            // A module that has a test of its own is the product.
            if !is_test || (is_source_file(path) && file.as_str().contains(reference)) {
                return Ok(false);
            }
            is_referenced = true;
        }
        Ok(is_referenced)
    }

    fn is_only_in_inline_tests(&self, file: &Utf8Path, literal: &str) -> Result<bool> {
        if file.extension() != Some("rs") {
            return Ok(false);
        }
        let text = self.trees[0].read_text(file)?.unwrap_or_default();
        let test_lines = list_rust_test_lines(&text);
        let mut mentions = (1..).zip(text.lines()).filter(|(_, line)| line.contains(literal));
        Ok(mentions.all(|(number, _)| test_lines.iter().any(|range| range.contains(&number))))
    }

    /// Whether the examples in the document at `path` changed, and a check runs them.
    fn has_changed_doctests(&self, path: &Utf8Path) -> Result<bool> {
        static EXAMPLE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^ *>>> .*(\n *\S.*)*|^```(rust.*)?\r?\n(?s:.*?)^```").unwrap());
        let [before, after] = self.trees.map(|tree| tree.read_text(path));
        let (before, after) = (before?.unwrap_or_default(), after?.unwrap_or_default());
        let list_examples = |text| EXAMPLE.find_iter(text).map(|example| example.as_str());
        if list_examples(&before).eq(list_examples(&after)) {
            return Ok(false);
        } else if self.runs_python_doctests && (before.contains(">>> ") || after.contains(">>> ")) {
            return Ok(true);
        } else if !self.invocations.programs.contains("cargo") {
            return Ok(false);
        }
        let name = path.file_name().unwrap_or_default();
        for file in self.trees[0].search_files(&["doc = include_str!"])? {
            if self.trees[0].read_text(&file)?.is_some_and(|text| text.contains(&format!("{name}\""))) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn has_listed_prefix(prefixes: &str, name: &str) -> bool {
    prefixes.split_whitespace().any(|prefix| name.starts_with(prefix))
}

/// Whether the last of `globs` that matches `path` is negated.
fn is_excluded(globs: &[String], path: &Utf8Path) -> bool {
    !matches_path(&[&[".".to_owned()], globs].concat(), path)
}

/// Whether `path` is under a `src` directory that is not itself in a test directory.
fn is_in_crate_source(path: &Utf8Path) -> bool {
    let source_directory = path.ancestors().find(|ancestor| ancestor.file_name() == Some("src"));
    source_directory.is_some_and(|directory| !is_runner_test_file(&directory.join("lib.rs")))
}

fn is_documentation(path: &Utf8Path) -> bool {
    let has_directory = |names| path.iter().next().is_some_and(|first| is_listed(names, first));
    let stem = path.file_stem().unwrap_or_default().to_lowercase();
    path.extension().is_some_and(|extension| is_listed(DOCUMENTATION_EXTENSIONS, &extension.to_lowercase()))
        || has_directory("docs doc .github .gitlab .circleci .vscode")
        || (is_listed(METADATA_NAMES, &stem)
            && matches!(path.extension(), None | Some("txt" | "toml" | "yml" | "yaml")))
}

/// Lists the files that the runner configuration at `path` loads before or around the tests.
fn list_setup_files(path: &Utf8Path, text: &str) -> Vec<Utf8PathBuf> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        let keys = "setupFiles|setupFilesAfterEnv|globalSetup|globalTeardown|testEnvironment|testRunner|\
            testResultsProcessor|testSequencer|snapshotSerializers|reporters|require|preload|bootstrap";
        Regex::new(&format!(r#"\b(?:{keys})["']?\s*[:=]\s*(\[[^\]]*\]|[^,\n]*(\n\s*- .*)*)"#)).unwrap()
    });
    // Outside these sections of a manifest, `require` is an export condition, which names the product.
    let manifest: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    let sections = ["jest", "mocha", "ava"].map(|key| manifest[key].to_string()).concat();
    let text = if path.ends_with("package.json") { &sections } else { text };
    let values = SETTING.captures_iter(text).filter_map(|captures| captures.get(1));
    let words = values.flat_map(|value| value.as_str().split(['"', '\'', '`', ' ', '\n']));
    let words =
        words.filter(|word| word.contains(['.', '/'])).map(|word| word.trim_start_matches("<rootDir>/"));
    words.filter_map(|word| resolve_path(get_parent(path), word)).collect()
}
