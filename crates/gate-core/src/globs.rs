//! Matches the globs of `protect`, `allow` and `long_files`, with `.gitignore` semantics.

use camino::Utf8Path;

/// Returns whether `globs` match `relative_path` or one of its ancestors. A glob without an inner slash
/// matches at any depth. The last matching glob takes precedence, and a leading `!` negates it.
pub fn matches_path(globs: &[String], relative_path: &Utf8Path) -> bool {
    let evaluate_glob = |glob: &String| {
        let (is_included, glob) = glob.strip_prefix('!').map_or((true, glob.as_str()), |rest| (false, rest));
        let glob = glob.trim_end_matches('/');
        let matches_glob = |path: &Utf8Path| {
            let subject = if glob.contains('/') { Some(path.as_str()) } else { path.file_name() };
            subject.is_some_and(|candidate| {
                candidate == strip_root_prefix(glob)
                    || fast_glob::glob_match(strip_root_prefix(glob), candidate)
            })
        };
        (glob == "." || relative_path.ancestors().any(matches_glob)).then_some(is_included)
    };
    globs.iter().rev().find_map(evaluate_glob).unwrap_or(false)
}

/// Returns whether any of `globs` has `directory` as a literal path prefix.
pub fn has_prefix_in(globs: &[String], directory: &Utf8Path) -> bool {
    globs.iter().any(|glob| Utf8Path::new(strip_root_prefix(glob)).starts_with(directory))
}

/// Validates a glob from the command line.
pub fn parse_glob(glob: &str) -> Result<String, String> {
    if glob.trim().is_empty() { Err("the glob is empty".into()) } else { Ok(glob.trim().to_owned()) }
}

pub fn strip_root_prefix(glob: &str) -> &str {
    glob.trim_start_matches("./").trim_start_matches('/')
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_globs_with_gitignore_semantics() {
        let cases = [
            ("golden", "a/golden/x.txt", true),
            ("golden/", "golden/x.txt", true),
            ("/golden", "a/golden/x.txt", false),
            ("./spec.md", "spec.md", true),
            ("*.snap", "tests/a.snap", true),
            ("src/*.rs", "src/a/b.rs", false),
            ("src/**", "src/a/b.rs", true),
            ("src/** !src/gen", "src/gen/b.rs", false),
            ("app/[id]/page.tsx", "app/[id]/page.tsx", true),
            ("src", "src2/a.rs", false),
        ];
        for (globs, path, expected) in cases {
            let globs: Vec<_> = globs.split(' ').map(String::from).collect();
            assert_eq!(super::matches_path(&globs, path.into()), expected, "{globs:?} on {path}");
        }
    }
}
