//! Classifies untracked entries and dependency manifests by their names.

use std::path::Path;

use camino::Utf8Path;
use gate_core::gates::is_source_file;
use gate_core::text::is_listed;

const DEPENDENCY_NAMES: &str = "node_modules bower_components jspm_packages vendor deps third_party site-packages \
                                __pypackages__ Pods .venv venv .yarn .bundle .pixi .deps";
const DEPENDENCY_MARKERS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
const BUILD_NAMES: &str = "target build _build dist out obj bin esm cjs .next .nuxt .svelte-kit .output";
const BUILD_EXTENSIONS: &str = "o a so dylib dll pyd node wasm class jar rlib map";
const CACHE_NAMES: &str = "__pycache__ coverage htmlcov .coverage .DS_Store .testmondata .gatehouse";
const CACHE_EXTENSIONS: &str = "pyc log out tsbuildinfo swp pid sock";
/// The subdirectories in which tools cache results inside `node_modules`.
const NODE_CACHE_NAMES: &str = ".cache .vite .vite-temp .vitest";
/// Files that a package manager or build backend writes beside the source, and that the source needs.
const INSTALLED_FILE_NAMES: &str =
    "_version.py __version__.py version.py .pnp.cjs .pnp.js .pnp.loader.mjs .pnp.data.json";
const MANIFEST_NAMES: &str = "package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml \
    bun.lockb bunfig.toml .npmrc .yarnrc .yarnrc.yml deno.json pyproject.toml setup.py setup.cfg Pipfile uv.toml \
    poetry.toml pylock.toml pixi.toml environment.yml Cargo.toml go.mod go.sum go.work go.work.sum Gemfile composer.json \
    pom.xml build.gradle build.gradle.kts settings.gradle settings.gradle.kts libs.versions.toml packages.lock.json \
    Directory.Packages.props mix.exs pubspec.yaml conanfile.txt conanfile.py vcpkg.json";
const MANIFEST_EXTENSIONS: &str = "lock lockfile gemspec csproj fsproj patch";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// Installed packages, or a file that configures or locates them, such as `.env`.
    Dependency,
    /// Derived from the source, so a copy could be stale.
    BuildOutput,
    /// Logs, and the state of editors and tools.
    Cache,
    Other,
}

/// Classifies the untracked entry at the absolute `path`.
pub fn classify_entry(path: &Utf8Path) -> EntryKind {
    let (name, extension) = (path.file_name().unwrap_or_default(), path.extension().unwrap_or_default());
    let has_marker = |markers: &[&str]| markers.iter().any(|marker| path.join(marker).exists());
    let is_env_file = path.is_file() && (name == ".env" || name.starts_with(".env.") || extension == "env");
    if is_listed(DEPENDENCY_NAMES, name)
        || is_listed(INSTALLED_FILE_NAMES, name)
        || is_listed("egg-info dist-info", extension)
        || is_env_file
        || has_marker(&DEPENDENCY_MARKERS)
    {
        EntryKind::Dependency
    } else if is_listed(BUILD_NAMES, name)
        || is_listed(BUILD_EXTENSIONS, extension)
        || has_marker(&["CMakeCache.txt", ".rustc_info.json"])
        || (name == "lib" && path.with_file_name("package.json").exists())
    {
        EntryKind::BuildOutput
    } else if is_listed(CACHE_NAMES, name)
        || is_listed(CACHE_EXTENSIONS, extension)
        || (name.starts_with('.') && (path.is_dir() || name.contains("cache")))
        || has_marker(&["CACHEDIR.TAG"])
    {
        EntryKind::Cache
    } else {
        EntryKind::Other
    }
}

pub fn is_dependency(path: &Utf8Path) -> bool {
    classify_entry(path) == EntryKind::Dependency
}

/// Whether the untracked entry at the absolute `path` is certainly a dependency or a tool's output, and not source.
pub fn is_tool_output(path: &Path) -> bool {
    Utf8Path::from_path(path).is_some_and(|path| {
        (is_dependency(path) && !may_be_source(path))
            || is_listed(
                "__pycache__ htmlcov .coverage .DS_Store .testmondata",
                path.file_name().unwrap_or_default(),
            )
            || ["CACHEDIR.TAG", "CMakeCache.txt"].iter().any(|marker| path.join(marker).exists())
    })
}

/// Whether the dependency at `path` has a name that uncommitted source code could also have.
pub fn may_be_source(path: &Utf8Path) -> bool {
    is_listed(
        "vendor deps third_party version.py _version.py __version__.py",
        path.file_name().unwrap_or_default(),
    )
}

/// Whether `path` is a tool's cache of results inside `node_modules`.
pub fn is_node_cache(path: &Path) -> bool {
    is_listed(NODE_CACHE_NAMES, path.file_name().and_then(|name| name.to_str()).unwrap_or_default())
        && path.parent().is_some_and(|parent| parent.ends_with("node_modules"))
}

pub fn is_code_file(path: &Path) -> bool {
    Utf8Path::from_path(path).is_some_and(is_source_file)
}

/// Whether the tracked file at `path` determines what a package manager installs.
pub fn is_manifest_file(path: &Path) -> bool {
    let Some(path) = Utf8Path::from_path(path) else { return false };
    is_listed(MANIFEST_NAMES, path.file_name().unwrap_or_default())
        || is_listed(MANIFEST_EXTENSIONS, path.extension().unwrap_or_default())
        || (is_listed("txt in", path.extension().unwrap_or_default())
            && (path.as_str().contains("requirements") || path.as_str().contains("constraints")))
}
