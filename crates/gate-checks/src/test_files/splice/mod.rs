//! Separates the tests of a file from its source, and replaces them with those of another version.

mod blocks;
mod ini;
mod makefile;
mod manifests;
mod outline;
mod python;
mod rust;
mod xml;

use std::collections::BTreeSet;

use camino::Utf8Path;

pub use self::makefile::list_recipes;
use self::manifests::Manifest;
use self::outline::Outline;
pub use self::rust::{ModuleDeclaration, list_module_declarations, list_rust_test_lines};
use super::check_scripts::CheckInvocations;

/// Tools whose section of a Python manifest is a runner setting if a check runs them.
const PYTHON_TOOLS: [&str; 7] = ["ruff", "mypy", "flake8", "pylint", "pyright", "tox", "poe"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MixedFormat {
    Rust,
    /// A module whose docstrings are doctests.
    Python,
    PackageJson,
    Pyproject,
    CargoManifest,
    CargoConfig,
    /// `setup.cfg`, `tox.ini` and `.npmrc`.
    Ini,
    Makefile,
    /// `pom.xml` and MSBuild projects.
    Xml,
    Gradle,
    ViteConfig,
    CMake,
}

impl MixedFormat {
    pub fn from_path(
        path: &Utf8Path,
        invocations: &CheckInvocations,
        runs_python_doctests: bool,
    ) -> Option<Self> {
        Some(match (path.file_name()?, path.extension().unwrap_or_default()) {
            _ if invocations.makefiles.contains(path) => Self::Makefile,
            (_, "rs") => Self::Rust,
            (_, "py") if runs_python_doctests => Self::Python,
            ("package.json" | "composer.json", _) => Self::PackageJson,
            ("pyproject.toml", _) => Self::Pyproject,
            ("Cargo.toml", _) => Self::CargoManifest,
            ("config" | "config.toml", _) if path.parent()?.ends_with(".cargo") => Self::CargoConfig,
            ("setup.cfg" | "tox.ini" | ".npmrc", _) => Self::Ini,
            ("pom.xml" | "Directory.Build.props", _) | (_, "csproj" | "fsproj") => Self::Xml,
            ("build.gradle" | "build.gradle.kts", _) => Self::Gradle,
            ("CMakeLists.txt", _) => Self::CMake,
            _ if path.file_stem() == Some("vite.config") => Self::ViteConfig,
            _ => return None,
        })
    }

    /// Whether a file is valid and has no other effect if it contains nothing but its test settings.
    pub fn can_contain_only_tests(self) -> bool {
        matches!(self, Self::Pyproject | Self::CargoConfig | Self::Ini | Self::Makefile)
    }

    /// Returns `None` if `text` is not valid in this format. Empty text is valid in every format.
    pub fn parse_document(self, text: &str, invocations: &CheckInvocations) -> Option<MixedDocument> {
        let tools: Vec<_> =
            PYTHON_TOOLS.into_iter().filter(|tool| invocations.programs.contains(*tool)).collect();
        let mut outline = Outline::new(text);
        match self {
            Self::PackageJson | Self::Pyproject | Self::CargoManifest | Self::CargoConfig => {
                return Manifest::parse_text(self, text, invocations, &tools).map(MixedDocument::Manifest);
            }
            Self::Rust => rust::add_regions(&mut outline, text)?,
            Self::Python => python::add_regions(&mut outline, text),
            Self::Ini => ini::add_regions(&mut outline, text, &tools),
            Self::Makefile => makefile::add_regions(&mut outline, text, &invocations.make_targets),
            Self::Xml => xml::add_regions(&mut outline, text)?,
            Self::Gradle => blocks::add_gradle_regions(&mut outline, text)?,
            Self::ViteConfig => blocks::add_vite_regions(&mut outline, text)?,
            Self::CMake => blocks::add_cmake_regions(&mut outline, text)?,
        }
        Some(MixedDocument::Text(outline))
    }
}

/// One version of a mixed file. The methods that take two documents expect the same format.
pub enum MixedDocument {
    Text(Outline),
    Manifest(Manifest),
}

impl MixedDocument {
    pub fn has_tests(&self) -> bool {
        match self {
            Self::Text(outline) => outline.has_regions(),
            Self::Manifest(manifest) => manifest.has_settings(),
        }
    }

    /// Returns the names of the `#[test]` functions of a Rust file.
    pub fn get_test_names(&self) -> &BTreeSet<String> {
        static NO_NAMES: BTreeSet<String> = BTreeSet::new();
        match self {
            Self::Text(outline) => &outline.test_names,
            Self::Manifest(_) => &NO_NAMES,
        }
    }

    pub fn has_same_tests(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(left), Self::Text(right)) => left.has_same_regions(right),
            (Self::Manifest(left), Self::Manifest(right)) => left.has_same_settings(right),
            _ => false,
        }
    }

    pub fn has_same_source(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text(left), Self::Text(right)) => left.extract_source() == right.extract_source(),
            (Self::Manifest(left), Self::Manifest(right)) => left.has_same_source(right),
            _ => false,
        }
    }

    /// Returns the text of this document with the tests of `donor` instead of its own.
    pub fn graft_tests(&self, donor: &Self) -> String {
        match (self, donor) {
            (Self::Text(host), Self::Text(donor)) => host.graft_regions(donor),
            (Self::Manifest(host), Self::Manifest(donor)) => host.graft_settings(donor),
            _ => unreachable!("the documents have different formats"),
        }
    }
}
