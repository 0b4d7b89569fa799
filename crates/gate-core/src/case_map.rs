//! The outcomes of a check's cases, by name.

use std::collections::BTreeMap;
use std::collections::btree_map::IntoKeys;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::checks::CaseOutcome;

/// A copy-on-write map, because one result serves as the baseline, the kept result and a cached run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CaseMap(Arc<BTreeMap<String, CaseOutcome>>);

impl CaseMap {
    pub fn into_keys(self) -> IntoKeys<String, CaseOutcome> {
        Arc::unwrap_or_clone(self.0).into_keys()
    }
}

impl Deref for CaseMap {
    type Target = BTreeMap<String, CaseOutcome>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for CaseMap {
    fn deref_mut(&mut self) -> &mut Self::Target {
        Arc::make_mut(&mut self.0)
    }
}

impl FromIterator<(String, CaseOutcome)> for CaseMap {
    fn from_iter<I: IntoIterator<Item = (String, CaseOutcome)>>(cases: I) -> Self {
        Self(Arc::new(cases.into_iter().collect()))
    }
}

impl Serialize for CaseMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Builds the tree in one pass over the sorted entries. `BTreeMap` would search it for each entry.
impl<'de> Deserialize<'de> for CaseMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(CaseMapVisitor)
    }
}

struct CaseMapVisitor;

impl<'de> Visitor<'de> for CaseMapVisitor {
    type Value = CaseMap;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map from case name to outcome")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<CaseMap, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect()
    }
}
