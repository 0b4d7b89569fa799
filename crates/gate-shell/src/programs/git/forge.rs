//! The clients of code hosting services: `gh`, `glab` and `tea`.

use super::{GitInvocation, find_repository};
use crate::GitAction;
use crate::options::ParsedArgs;
use crate::programs::ProgramOutput;
use crate::shell::Shell;

pub const VALUED_OPTIONS: &str =
    "-R -X -H -q -t -b --repo --method --header --hostname --jq --template --title --body --description";

const MERGE_MUTATIONS: [&str; 5] = [
    "mergePullRequest",
    "enablePullRequestAutoMerge",
    "enqueuePullRequest",
    "mergeBranch",
    "mergeRequestAccept",
];
const PUSH_MUTATIONS: [&str; 5] =
    ["createCommitOnBranch", "createRef", "updateRef", "updatePullRequestBranch", "commitCreate"];
/// REST resources for which a write request creates a commit or moves a ref.
const PUSH_RESOURCES: [&str; 5] =
    ["/git/refs", "/contents/", "/update-branch", "/repository/commits", "/repository/files/"];

enum RemoteChange {
    Push,
    /// Adds commits to the remote's default branch.
    Merge,
}

pub fn analyze_forge_client(shell: &mut Shell, args: &ParsedArgs) -> ProgramOutput {
    let mut invocation = GitInvocation { directory: find_repository(shell), shell, arguments: &[] };
    match classify_remote_change(args) {
        _ if args.has_option("-h --help --dry-run") => {}
        Some(RemoteChange::Push) => invocation.analyze_push(),
        Some(RemoteChange::Merge) => {
            invocation.analyze_push();
            invocation.set_ref("refs/remotes/origin/HEAD", None);
        }
        None if matches!(args.operands[..], ["pr" | "mr", "checkout", ..] | ["co", ..]) => {
            invocation.emit_action(GitAction::Switch { target: None });
        }
        None => {}
    }
    shell.emit_unknown();
    None
}

/// Returns the remote change that `args` requests. `gh pr create` is excluded because it pushes only after an
/// interactive prompt.
fn classify_remote_change(args: &ParsedArgs) -> Option<RemoteChange> {
    match args.operands[..] {
        ["pr" | "mr" | "pulls", "merge" | "accept", ..] if !args.has_option("--disable-auto") => {
            Some(RemoteChange::Merge)
        }
        ["pr", "update-branch", ..]
        | ["mr", "rebase", ..]
        | ["repo", "sync", _, ..]
        | ["release", "create", ..]
        | ["stack", "push" | "submit" | "sync", ..] => Some(RemoteChange::Push),
        ["repo", "create", ..] if args.has_option("--push") => Some(RemoteChange::Push),
        ["mr", "create" | "new", ..] if args.has_option("--push -f --fill") => Some(RemoteChange::Push),
        ["api", ..] => classify_api_request(args),
        _ => None,
    }
}

fn classify_api_request(args: &ParsedArgs) -> Option<RemoteChange> {
    let args = ParsedArgs::parse_arguments(
        args.arguments,
        &format!("{VALUED_OPTIONS} -f -F --field --raw-field --input"),
    );
    let endpoint = args.get_operands_from(1).first()?.split('?').next()?;
    let (is_merge, is_push) = if endpoint == "graphql" {
        let fields = args.get_values("-f -F --field --raw-field");
        let query = fields.iter().find(|field| field.starts_with("query=") && field.contains("mutation"))?;
        let calls_any = |mutations: &[&str]| mutations.iter().any(|mutation| query.contains(mutation));
        (calls_any(&MERGE_MUTATIONS), calls_any(&PUSH_MUTATIONS))
    } else {
        // A request body changes the default method to POST.
        let has_body = args.has_option("-f -F --field --raw-field --input");
        let is_write =
            args.get_value("-X --method").map_or(has_body, |method| !method.eq_ignore_ascii_case("GET"));
        (
            is_write && (endpoint.ends_with("/merge") || endpoint.ends_with("/merges")),
            is_write && PUSH_RESOURCES.iter().any(|resource| endpoint.contains(resource)),
        )
    };
    if is_merge { Some(RemoteChange::Merge) } else { is_push.then_some(RemoteChange::Push) }
}
