//! The paths of a loop's files, and the classification of paths in the loop directory.

use camino::{Utf8Path, Utf8PathBuf};

pub const LOOP_DIRECTORY: &str = ".gatehouse";
/// The directory, relative to the common git directory, with a hard link to each linked worktree's ledger.
pub const LEDGER_LINK_DIRECTORY: &str = "gatehouse/worktrees";
/// The subdirectories of the loop directory to which the planning commands write.
pub const PLANNING_DIRECTORIES: [&str; 4] = ["ideas", "plans", "plan-qa", "asks"];

/// The directories of a worktree. All paths are absolute and contain no symlinks.
#[derive(Clone, Debug, PartialEq)]
pub struct WorktreeLayout {
    pub root: Utf8PathBuf,
    pub git_dir: Utf8PathBuf,
    pub common_dir: Utf8PathBuf,
    pub store_directory: Utf8PathBuf,
    pub loop_directory: Utf8PathBuf,
    /// Whether the worktree's `.git` file did not point to `git_dir` when this layout was discovered.
    pub git_link_broken: bool,
}

impl WorktreeLayout {
    pub fn new(root: Utf8PathBuf, git_dir: Utf8PathBuf, common_dir: Utf8PathBuf) -> Self {
        Self {
            store_directory: git_dir.join("gatehouse"),
            loop_directory: root.join(LOOP_DIRECTORY),
            root,
            git_dir,
            common_dir,
            git_link_broken: false,
        }
    }

    pub fn get_path(&self, file: LoopFile) -> Utf8PathBuf {
        self.root.join(file.to_string())
    }

    /// Returns the path of the file that lists every fault of the last truncated refusal.
    pub fn get_last_refusal_path(&self) -> Utf8PathBuf {
        self.store_directory.join("last-refusal.txt")
    }

    /// Returns `path` relative to `root` if it is inside `root`, and otherwise unchanged.
    pub fn to_display_path<'a>(&self, path: &'a Utf8Path) -> &'a Utf8Path {
        path.strip_prefix(&self.root)
            .ok()
            .filter(|relative_path| !relative_path.as_str().is_empty())
            .unwrap_or(path)
    }

    /// Returns `path` relative to `root`, or `None` if it is outside `root` or inside `git_dir` or
    /// `loop_directory`.
    pub fn to_project_path<'a>(&self, path: &'a Utf8Path) -> Option<&'a Utf8Path> {
        let is_managed = path.starts_with(&self.loop_directory) || path.starts_with(&self.git_dir);
        path.strip_prefix(&self.root).ok().filter(|_| !is_managed)
    }

    pub fn classify_path(&self, path: &Utf8Path) -> Option<LoopFile> {
        path.strip_prefix(&self.loop_directory).ok().map(LoopFile::from_relative_path)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopFile {
    Directory,
    Ignore,
    Plan,
    Tracker,
    Instructions,
    Lessons,
    Finalize,
    Methodology,
    Digest,
    RoundDirectory(u32),
    Round(u32, RoundFile),
    Planning,
    Archive,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoundFile {
    Prompt,
    Contract,
    Summary,
    Review,
    Question,
}

const LOOP_FILE_NAMES: [(&str, LoopFile); 9] = [
    (".gitignore", LoopFile::Ignore),
    ("plan.md", LoopFile::Plan),
    ("tracker.md", LoopFile::Tracker),
    ("instructions.md", LoopFile::Instructions),
    ("lessons.md", LoopFile::Lessons),
    ("finalize.md", LoopFile::Finalize),
    ("methodology.md", LoopFile::Methodology),
    ("digest.md", LoopFile::Digest),
    ("archive", LoopFile::Archive),
];
const ROUND_FILE_NAMES: [(&str, RoundFile); 5] = [
    ("prompt.md", RoundFile::Prompt),
    ("contract.md", RoundFile::Contract),
    ("summary.md", RoundFile::Summary),
    ("review.md", RoundFile::Review),
    ("question.md", RoundFile::Question),
];

impl LoopFile {
    /// Classifies `relative_path`, which is relative to the loop directory.
    pub fn from_relative_path(relative_path: &Utf8Path) -> Self {
        match relative_path.iter().collect::<Vec<_>>()[..] {
            [] => Self::Directory,
            ["archive", ..] => Self::Archive,
            [first, ..] if PLANNING_DIRECTORIES.contains(&first) => Self::Planning,
            [name] => find_by_name(&LOOP_FILE_NAMES, name)
                .or(parse_round_number(name).map(Self::RoundDirectory))
                .unwrap_or(Self::Unknown),
            [_, _] => parse_round_file(relative_path)
                .map_or(Self::Unknown, |(round, file)| Self::Round(round, file)),
            _ => Self::Unknown,
        }
    }
}

/// Parses the last two components of `path` as `round-N/FILE`, regardless of its parent directory.
pub fn parse_round_file(path: &Utf8Path) -> Option<(u32, RoundFile)> {
    let file = find_by_name(&ROUND_FILE_NAMES, path.file_name()?)?;
    Some((parse_round_number(path.parent()?.file_name()?)?, file))
}

fn parse_round_number(name: &str) -> Option<u32> {
    let digits = name.strip_prefix("round-")?;
    digits.parse().ok().filter(|round: &u32| round.to_string() == digits)
}

fn find_by_name<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|row| row.0 == name).map(|row| row.1)
}

fn get_file_name<T: PartialEq>(table: &[(&'static str, T)], item: &T) -> &'static str {
    table.iter().find(|row| row.1 == *item).map_or("", |row| row.0)
}

/// Formats the file's path relative to the worktree root.
impl std::fmt::Display for LoopFile {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::RoundDirectory(round) => write!(formatter, "{LOOP_DIRECTORY}/round-{round}"),
            Self::Round(round, file) => {
                write!(formatter, "{LOOP_DIRECTORY}/round-{round}/{}", get_file_name(&ROUND_FILE_NAMES, file))
            }
            other => write!(formatter, "{LOOP_DIRECTORY}/{}", get_file_name(&LOOP_FILE_NAMES, other)),
        }
    }
}
