//! Opens the repository with libgit2, and looks up and writes objects.

use std::sync::Once;

use anyhow::{Context, Result, anyhow};
use camino::Utf8Path;
use git2::{ErrorCode, Oid, Repository, Signature};

use crate::{GitRepository, build_user_command, run_for_output};

#[allow(unsafe_code)]
fn configure_libgit2() -> Result<(), git2::Error> {
    static CONFIGURE_ONCE: Once = Once::new();
    let mut result = Ok(());
    // SAFETY: the closure runs once, before this process opens any repository.
    CONFIGURE_ONCE.call_once(|| unsafe {
        // Skips rehashing an object on each read, as git does.
        git2::opts::strict_hash_verification(false);
        // Older partial clones declare this extension. `find_or_fetch_object` fetches their missing objects.
        result = git2::opts::set_extensions(&["partialclone"]);
    });
    result
}

/// Opens another user's repository at `root` if `safe.directory` allows it. Git reads that setting from
/// sources that libgit2 ignores.
#[allow(unsafe_code)]
fn open_safe_directory(root: &Utf8Path) -> Option<Repository> {
    // `build_command` passes `--git-dir`, which would skip git's ownership check.
    run_for_output(&mut build_user_command(root, &["rev-parse", "--git-dir"]), b"").ok()?;
    // SAFETY: the call clears one global flag, which is never set again.
    unsafe { git2::opts::set_verify_owner_validation(false) }.ok()?;
    Repository::open(root).ok()
}

impl GitRepository {
    /// Returns the libgit2 handle, and opens it on the first call.
    pub fn open_repository(&self) -> Result<&Repository> {
        let result = self.repository.get_or_init(|| {
            configure_libgit2()?;
            match Repository::open(&self.layout.root) {
                Err(error) if error.code() == ErrorCode::Owner => {
                    open_safe_directory(&self.layout.root).ok_or(error)
                }
                result => result,
            }
        });
        result.as_ref().map_err(|error| anyhow!("the repository cannot be opened: {}", error.message()))
    }

    pub fn parse_oid(&self, id: &str) -> Result<Oid> {
        Ok(Oid::from_str_ext(id, self.open_repository()?.object_format())?)
    }

    pub(crate) fn load_commit(&self, id: &str) -> Result<git2::Commit<'_>> {
        Ok(self.open_repository()?.find_commit(self.parse_oid(id)?)?)
    }

    /// Looks up `id` with `find_object`. If a partial clone lacks the object, git fetches it first.
    pub(crate) fn find_or_fetch_object<T>(
        &self,
        id: Oid,
        find_object: impl Fn(Oid) -> Result<T, git2::Error>,
    ) -> Result<T> {
        find_object(id).or_else(|_| {
            self.run_command(&["cat-file", "-e", &id.to_string()])
                .with_context(|| format!("object {id} is missing"))?;
            Ok(find_object(id)?)
        })
    }

    /// Writes a commit object with the user's identity, if one is configured, and updates no ref.
    /// The commit is unsigned, because a passphrase prompt would block an unattended loop.
    pub fn write_commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let repository = self.open_repository()?;
        let create_fallback = |_| Signature::now("gatehouse", "gatehouse@localhost");
        let author = repository.author_from_env().or_else(create_fallback)?;
        let committer = repository.committer_from_env().or_else(create_fallback)?;
        let parents = parents.iter().map(|id| self.load_commit(id)).collect::<Result<Vec<_>>>()?;
        let parents: Vec<_> = parents.iter().collect();
        let tree = repository.find_tree(self.parse_oid(tree)?)?;
        Ok(repository.commit(None, &author, &committer, message, &tree, &parents)?.to_string())
    }
}
