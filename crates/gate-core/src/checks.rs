//! The result of one run of one check.
//!
//! A container is an entry that a runner reports only while something around tests fails: a file that
//! does not load, a package that does not build, a suite whose hook throws. A scope is a string that
//! links a container to the cases under it.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

pub use crate::case_map::CaseMap;
use crate::digest::Digest;
use crate::masking::may_contain_secret;
use crate::oracle::list_stable_keys;
use crate::sanitize::mask_secrets;

/// The scope that contains every case of a check.
pub const ROOT_SCOPE: &str = "";

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CaseOutcome {
    Passed,
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: String,
    /// The reason that there is no result: the check could not start, timed out, or wrote no valid report.
    pub broken: Option<String>,
    pub exited_zero: bool,
    /// For the `score` format. Always finite.
    pub score: Option<f64>,
    /// Keyed by a name that is unique and stable across runs. Includes the containers, as `Failed`.
    pub cases: CaseMap,
    /// The keys of `cases` that are containers, each with the scopes in which its cases will appear.
    /// A container with no scopes hides no case, and only has to stop failing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub containers: BTreeMap<String, Vec<String>>,
    /// By case name, the scopes that cannot be derived from that name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extra_scopes: BTreeMap<String, Vec<String>>,
    /// The keys of `cases` that Node named after a file, each with the tests that the file's source declares,
    /// as `file::title`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub declared_tests: BTreeMap<String, Vec<String>>,
    /// The keys of `cases` that a second run on the same tree did not report.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub random_names: BTreeSet<String>,
    /// For a sealed check, by hashed name, the hash of that name without the parts that vary between runs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stable_keys: BTreeMap<String, String>,
    /// The relevant part of a failure's output, at most 2,000 bytes. Empty for a sealed check.
    pub excerpt: String,
}

impl CheckResult {
    /// Returns the names of the files, packages, targets and suites that failed as a whole.
    pub fn list_failed_containers(&self) -> impl Iterator<Item = &str> {
        self.containers.keys().map(String::as_str)
    }

    /// Returns whether `name` is a container that passes only if one of its member cases runs. Node reports
    /// an empty test file as a passing case with the file's name, which counts only if `name` is one of the
    /// container's scopes.
    pub fn requires_members(&self, name: &str) -> bool {
        let scopes = self.containers.get(name);
        scopes.is_some_and(|scopes| !scopes.is_empty() && scopes.iter().all(|scope| scope != name))
    }

    /// Returns every scope that contains the case `name`.
    pub fn list_scopes<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let extra_scopes = self.extra_scopes.get(name).into_iter().flatten().map(String::as_str);
        derive_case_scopes(name).chain(extra_scopes)
    }

    /// Masks the secrets in case names and scopes. Names that become equal are numbered, in sorted order.
    pub fn mask_names(&mut self) {
        let names = self.cases.keys().filter(|name| may_contain_secret(name) && mask_secrets(name) != **name);
        let mut occurrence_counts: HashMap<String, usize> = HashMap::new();
        for name in names.cloned().collect::<Vec<_>>() {
            let mut new_name = mask_secrets(&name).into_owned();
            let count = occurrence_counts.entry(new_name.clone()).or_insert(1);
            while self.cases.contains_key(&new_name) {
                *count += 1;
                new_name = format!("{} #{count}", mask_secrets(&name));
            }
            for scopes_by_name in [&mut self.containers, &mut self.extra_scopes, &mut self.declared_tests] {
                let scopes = scopes_by_name.remove(&name);
                scopes_by_name.extend(scopes.map(|scopes| (new_name.clone(), scopes)));
            }
            let outcome = self.cases.remove(&name);
            self.cases.extend(outcome.map(|outcome| (new_name, outcome)));
        }
        let maps = [&mut self.containers, &mut self.extra_scopes, &mut self.declared_tests];
        for scope in maps
            .into_iter()
            .flat_map(BTreeMap::values_mut)
            .flatten()
            .filter(|scope| may_contain_secret(scope))
        {
            *scope = mask_secrets(scope).into_owned();
        }
    }

    /// Replaces every case name and scope with its hash, and discards declared titles, for a sealed check.
    pub fn hash_names(&mut self) {
        fn hash_entry<'a>(name: &str, scopes: impl Iterator<Item = &'a str>) -> (String, Vec<String>) {
            (Digest::compute_short_hash(name), scopes.map(Digest::compute_short_hash).collect())
        }
        let hash_key = |(name, key): (&str, Cow<str>)| {
            (Digest::compute_short_hash(name), Digest::compute_short_hash(&*key))
        };
        self.stable_keys = list_stable_keys(self).into_iter().map(hash_key).collect();
        self.extra_scopes = self.cases.keys().map(|name| hash_entry(name, self.list_scopes(name))).collect();
        self.containers = (self.containers.iter())
            .map(|(name, scopes)| hash_entry(name, scopes.iter().map(String::as_str)))
            .collect();
        self.declared_tests =
            self.declared_tests.keys().map(|name| (Digest::compute_short_hash(name), Vec::new())).collect();
        self.cases =
            self.cases.iter().map(|(name, case)| (Digest::compute_short_hash(name), *case)).collect();
    }
}

/// Returns the scopes derived from the case `name`: `ROOT_SCOPE`, each enclosing module, file, package or
/// suite, and `name` without a duplicate suffix such as ` #2`.
pub fn derive_case_scopes(name: &str) -> impl Iterator<Item = &str> {
    let module_path = name.split_once("::").map_or("", |(module_path, _)| module_path);
    let separators =
        module_path.match_indices(".").chain(name.match_indices("::")).chain(name.match_indices(" > "));
    let prefixes = separators.map(|(index, _)| &name[..index]);
    prefixes.chain([ROOT_SCOPE, strip_duplicate_suffix(name).unwrap_or(name)])
}

/// Returns `name` without its duplicate suffix, such as ` #2`, or `None` if it has none.
pub(crate) fn strip_duplicate_suffix(name: &str) -> Option<&str> {
    let (base_name, number) = name.rsplit_once(" #")?;
    number.parse::<usize>().is_ok().then_some(base_name)
}

/// Returns the scopes in which the cases of the container `name` will be reported.
pub fn derive_container_scopes(name: &str) -> Vec<String> {
    match name.split_once("::") {
        // A module is `pytest::tests.test_a` in pytest, and a file is `a.test.js::a.test.js` in Vitest.
        Some((class, module)) if class == "pytest" || class == module => vec![module.to_owned()],
        // The cases of pytest's class `tests.test_a::TestB` begin with `tests.test_a.TestB`.
        Some((module, class)) => vec![name.to_owned(), format!("{module}.{class}")],
        None => vec![name.to_owned()],
    }
}
