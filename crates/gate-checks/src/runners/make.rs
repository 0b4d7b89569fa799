//! A `test` or `check` target of a makefile, which has only an exit code.

use gate_core::config::{Check, ResultFormat};

use super::{ProjectTree, TestRunner, create_check};

pub struct Make;

impl TestRunner for Make {
    fn detect_checks(&self, tree: &ProjectTree) -> Vec<Check> {
        let root = tree.get_root();
        let source = ["GNUmakefile", "makefile", "Makefile"].map(|name| root.read_text(name)).join("\n");
        let rules = source
            .lines()
            .filter(|line| !line.starts_with(['\t', '#']))
            .filter_map(|line| line.split_once(':'));
        let targets: Vec<_> = (rules
            .filter(|(targets, rest)| !targets.contains('=') && !rest.starts_with('=')))
        .flat_map(|(targets, _)| targets.split_whitespace())
        .collect();
        let target = ["test", "check"].into_iter().find(|target| targets.contains(target));
        target
            .map(|target| create_check(root, "make", &format!("make {target}"), ResultFormat::Exit))
            .into_iter()
            .collect()
    }

    fn get_test_file_globs(&self) -> &'static [&'static str] {
        &[]
    }
}
