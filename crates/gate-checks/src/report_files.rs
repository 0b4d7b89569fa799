//! The files of a check with the `junit` format: the reporters that it may load, and the reports that it writes.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::process::Command;

use camino::{Utf8Path, Utf8PathBuf};
use gate_core::config::Check;

use crate::formats::{self, TestReport};

macro_rules! embed_reporters {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../reporters/", $name)))),*] };
}

/// The adapters for runners that write no adequate report, or cannot be given options from outside a script.
const REPORTERS: [(&str, &str); 9] = embed_reporters![
    "bin/bun",
    "javascript.sh",
    "junit.cjs",
    "minitest.sh",
    "minitest_junit.rb",
    "mocha.cjs",
    "node.cjs",
    "preload.cjs",
    "unittest_junit.py"
];
const REPORT_EXTENSIONS: [&str; 4] = ["xml", "trx", "json", "tap"];

/// A file's inode and status change time. Every write changes the time, and no program can set it.
type FileVersion = (u64, i64, i64);

pub struct ReportFiles<'a> {
    check: &'a Check,
    root: &'a Utf8Path,
    /// The value of `$GATEHOUSE_JUNIT`.
    report_path: Utf8PathBuf,
    /// The files that matched the check's `reports` before it ran.
    stale_reports: BTreeMap<Utf8PathBuf, FileVersion>,
}

impl<'a> ReportFiles<'a> {
    /// Writes the reporters to `temporary_directory`, and names them in the environment of `command`, which
    /// runs `check` in `root`.
    pub fn prepare_run(
        check: &'a Check,
        root: &'a Utf8Path,
        temporary_directory: &Utf8Path,
        command: &mut Command,
    ) -> io::Result<Self> {
        let report_path = temporary_directory.join("junit.xml");
        let reporter_directory = temporary_directory.join("reporters");
        fs::create_dir_all(reporter_directory.join("bin"))?;
        let nextest_profile =
            format!("[profile.gatehouse.junit]\npath = {}\n", toml::Value::from(report_path.as_str()));
        for (name, source) in REPORTERS.into_iter().chain([("nextest.toml", nextest_profile.as_str())]) {
            let mut options = OpenOptions::new();
            options
                .write(true)
                .create_new(true)
                .mode(0o700)
                .open(reporter_directory.join(name))?
                .write_all(source.as_bytes())?;
        }
        command.env("GATEHOUSE_JUNIT", &report_path).env("GATEHOUSE_REPORTERS", reporter_directory);
        // The marker of an enclosing check's runner would disable the reporters.
        command.env_remove("GATEHOUSE_IN_RUNNER");
        Ok(Self { check, root, report_path, stale_reports: find_matching_reports(root, &check.reports)? })
    }

    /// Parses the reports that the check wrote, at `$GATEHOUSE_JUNIT` or at the globs of its `reports`.
    pub fn parse_reports(&self) -> io::Result<TestReport> {
        let has_legacy_names = self.check.has_legacy_names;
        if self.report_path.is_file() && self.check.reports.is_empty() {
            return Ok(formats::parse_report_file(&self.report_path, has_legacy_names));
        }
        let mut files = list_reports(&self.report_path, |_| true)?;
        files.extend(find_matching_reports(self.root, &self.check.reports)?);
        files.retain(|path, version| self.stale_reports.get(path) != Some(version));
        let mut merged_report: Option<TestReport> = None;
        for path in files.keys() {
            let mut report = formats::parse_report_file(path, has_legacy_names);
            // Runners write coverage data and summaries beside their reports.
            if report.is_other_document {
                continue;
            }
            // A reporter records the directory that the runner's paths are relative to.
            if let Ok(directory) = fs::read_to_string(path.with_extension("directory")) {
                report.prefix_names(directory.trim_end_matches('\n'));
            }
            // The name of a sealed check's report may reveal a test.
            if let Some(error) = report.parse_error.as_mut().filter(|_| !self.check.sealed) {
                *error += &format!(" ({})", path.file_name().unwrap_or_default());
            }
            merged_report.get_or_insert_default().append_report(report);
        }
        Ok(merged_report.unwrap_or_else(|| match self.check.reports.as_slice() {
            [] => TestReport::from_error("it wrote no report to $GATEHOUSE_JUNIT"),
            globs => {
                TestReport::from_error(&format!("it wrote no report that matches `{}`", globs.join("`, `")))
            }
        }))
    }
}

/// Returns the reports below `root` that match `globs`, or are in a directory that does.
fn find_matching_reports(
    root: &Utf8Path,
    globs: &[String],
) -> io::Result<BTreeMap<Utf8PathBuf, FileVersion>> {
    let mut files = BTreeMap::new();
    for glob in globs.iter().map(|glob| glob.trim_start_matches("./").trim_end_matches('/')) {
        let is_literal = |component: &&str| !component.contains(['*', '?', '[', '{', '\\']);
        let literal_prefix: Utf8PathBuf = glob.split('/').take_while(is_literal).collect();
        let is_match = |path: &Utf8Path| {
            let mut ancestors = path.strip_prefix(root).unwrap_or(path).ancestors();
            ancestors.any(|ancestor| fast_glob::glob_match(glob, ancestor.as_str()))
        };
        files.extend(list_reports(&root.join(literal_prefix), is_match)?);
    }
    Ok(files)
}

/// Returns the regular files at or below `start_path` that have a report's extension and satisfy `predicate`.
fn list_reports(
    start_path: &Utf8Path,
    predicate: impl Fn(&Utf8Path) -> bool,
) -> io::Result<BTreeMap<Utf8PathBuf, FileVersion>> {
    let mut files = BTreeMap::new();
    if !start_path.try_exists()? {
        return Ok(files);
    }
    let mut walker = ignore::WalkBuilder::new(start_path);
    walker
        .standard_filters(false)
        .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "node_modules");
    for entry in walker.build() {
        let entry = entry.map_err(io::Error::other)?;
        let Some(path) = Utf8Path::from_path(entry.path()) else { continue };
        if path.extension().is_some_and(|extension| REPORT_EXTENSIONS.contains(&extension))
            && predicate(path)
            && path.is_file()
        {
            let metadata = path.metadata()?;
            files.insert(path.to_owned(), (metadata.ino(), metadata.ctime(), metadata.ctime_nsec()));
        }
    }
    Ok(files)
}
