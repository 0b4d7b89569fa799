//! Parses the file headers of Codex's `apply_patch` format, which is both a shell program and a tool.

/// One line of a patch: a file header with its path, or any other line.
pub enum PatchLine<'a> {
    Add(&'a str),
    Delete(&'a str),
    Update(&'a str),
    MoveTo(&'a str),
    Body(&'a str),
}

/// The operation that a patch performs on one path.
#[derive(Clone, Copy)]
pub enum FileChange {
    Write,
    Remove,
}

pub fn parse_lines(patch: &str) -> impl Iterator<Item = PatchLine<'_>> {
    let mut is_in_update = false;
    patch.trim().lines().map(move |line| {
        // Codex accepts an indented header, except in an update, where a leading space marks a context line.
        let header = if is_in_update && line.starts_with(' ') { "" } else { line.trim() };
        let parsed_line = match header.strip_prefix("*** ").and_then(|header| header.split_once(": ")) {
            Some(("Add File", path)) => PatchLine::Add(path),
            Some(("Delete File", path)) => PatchLine::Delete(path),
            Some(("Update File", path)) => PatchLine::Update(path),
            Some(("Move to", path)) => PatchLine::MoveTo(path),
            _ => return PatchLine::Body(line),
        };
        is_in_update = matches!(parsed_line, PatchLine::Update(_) | PatchLine::MoveTo(_));
        parsed_line
    })
}

/// Lists the paths that `patch` changes, in order. A move removes its source and writes its destination.
pub fn list_file_changes(patch: &str) -> Vec<(FileChange, &str)> {
    let mut changes = Vec::new();
    for line in parse_lines(patch) {
        match line {
            PatchLine::Add(path) | PatchLine::Update(path) => changes.push((FileChange::Write, path)),
            PatchLine::Delete(path) => changes.push((FileChange::Remove, path)),
            PatchLine::MoveTo(path) => {
                if let Some((source_change, _)) = changes.last_mut() {
                    *source_change = FileChange::Remove;
                }
                changes.push((FileChange::Write, path));
            }
            PatchLine::Body(_) => {}
        }
    }
    changes
}
