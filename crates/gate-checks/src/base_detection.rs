//! Supplies the checks of a policy that declares none.

use anyhow::{Context, Result};
use camino::Utf8PathBuf;
use gate_core::config::Config;
use gate_git::GitRepository;

use crate::{detect_checks, detect_setup, list_dependency_paths};

/// Detects the checks and the setup as `install` would in a checkout of `base`.
pub fn detect_base_checks(git: &GitRepository, base: &str, config: &mut Config) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let root = Utf8PathBuf::try_from(directory.path().join("base"))?;
    git.export_commit(base, &root).context("cannot export the base")?;
    // The command of a check depends on the installed environment, such as `.venv`.
    for path in list_dependency_paths(git)? {
        let link = root.join(&path);
        let is_in_export = link
            .with_file_name("")
            .canonicalize()
            .is_ok_and(|parent| root.canonicalize().is_ok_and(|root| parent.starts_with(root)));
        if is_in_export && link.symlink_metadata().is_err() {
            std::os::unix::fs::symlink(git.get_layout().root.join(path), link)?;
        }
    }
    config.checks = detect_checks(&root);
    config.setup = config.setup.take().or_else(|| detect_setup(&root));
    Ok(())
}
