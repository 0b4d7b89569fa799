//! Recognizes credential files and the directories that tools generate.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use camino::Utf8Path;
use gate_core::gates::is_source_file;
use gate_core::globs;
use gate_core::sanitize::contains_token;
use gate_core::text::is_listed;

const SECRET_NAMES: &str = ".env .env.* *.env .envrc .dev.vars .netrc _netrc .pgpass .my.cnf .htpasswd .pypirc \
    .git-credentials .vault-token id_rsa id_dsa id_ecdsa id_ed25519 *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk \
    *.tfstate *.tfstate.backup credentials credentials.json credentials.toml client_secret*.json secrets.json \
    secrets.toml secrets.yaml secrets.yml master.key kubeconfig";
/// A name with one of these components, such as `.env.example`, is a template.
const TEMPLATE_COMPONENTS: [&str; 6] = ["example", "sample", "template", "dist", "defaults", "schema"];
const SECRET_MARKERS: [&str; 3] = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", ":_authToken=npm_"];
/// The number of bytes that are searched for tokens and [`SECRET_MARKERS`].
const SEARCH_SIZE: u64 = 64 << 10;

const GENERATED_NAMES: &str = "node_modules bower_components vendor deps site-packages __pycache__ target build \
                               _build dist out obj coverage htmlcov site";
/// A directory that contains one of these is generated, whatever its name.
const GENERATED_MARKERS: [&str; 4] = ["pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt", "conda-meta"];

/// Whether the name or content of the regular file at the absolute `path` indicates credentials.
/// Source code and Markdown never match, since they quote such markers. A deleted file, which may still
/// be staged, matches by its name.
pub fn is_secret_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_template = name.split(['.', '-', '_']).any(|component| TEMPLATE_COMPONENTS.contains(&component));
    let name = Utf8Path::new(&name);
    if is_source_file(name)
        || name.extension() == Some("md")
        || path.symlink_metadata().is_ok_and(|file| !file.is_file())
    {
        return false;
    }
    let patterns: Vec<_> = SECRET_NAMES.split_whitespace().map(String::from).collect();
    (!is_template && globs::matches_path(&patterns, name)) || has_secret_content(path)
}

fn has_secret_content(path: &Path) -> bool {
    let mut prefix = Vec::new();
    // Git cannot commit an unreadable file either.
    let is_readable =
        File::open(path).and_then(|file| file.take(SEARCH_SIZE).read_to_end(&mut prefix)).is_ok();
    let text = String::from_utf8_lossy(&prefix);
    is_readable && (contains_token(&prefix) || SECRET_MARKERS.iter().any(|marker| text.contains(marker)))
}

/// Whether `path`, relative to `root`, is or lies in a directory of dependencies, build output or tool state.
pub fn is_generated_path(root: &Path, path: &Path) -> bool {
    let is_generated_name = |name: &str| name.starts_with('.') || is_listed(GENERATED_NAMES, name);
    path.iter().filter_map(|name| name.to_str()).any(is_generated_name)
        || GENERATED_MARKERS.iter().any(|marker| root.join(path).join(marker).exists())
}
