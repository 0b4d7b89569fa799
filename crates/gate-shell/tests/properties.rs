//! Properties of the analysis for all inputs: no panics, bounded work, absolute paths and enforced limits.

mod common;

use common::{TestRepository, load_labelled_commands};
use gate_shell::{CommandAction, GitAction, LimitError, MAX_COMMAND_BYTES, MAX_NESTING_DEPTH};

const SYNTAX_FRAGMENTS: &str = "$( ) ( (( )) $(( ${ } { [ ] [[ ]] ' \" ` \\ $' $ << <<- <<< < > >& <( | || & && ; ;; # ~ * ? ! = , .. / - -- \
    if then fi for in do done case esac while function coproc time eval sh -c cd x x= $x a[ EOF '' é \0 99999999999999999999 % : @(";

fn list_actions(repository: &TestRepository, command: &str) -> Vec<CommandAction> {
    repository.analyze_command(command).unwrap().into_iter().map(|effect| effect.action).collect()
}

fn list_changes(repository: &TestRepository, command: &str) -> Vec<CommandAction> {
    let mut actions = list_actions(repository, command);
    actions.retain(|action| {
        !matches!(action, CommandAction::Run { .. } | CommandAction::Read(_) | CommandAction::Unknown)
    });
    actions
}

fn has_push(repository: &TestRepository, command: &str) -> bool {
    list_actions(repository, command)
        .iter()
        .any(|action| matches!(action, CommandAction::Git { action: GitAction::Push, .. }))
}

#[test]
fn returns_absolute_paths_for_fuzzed_commands() {
    let (repository, commands, mut random) =
        (TestRepository::new(), load_labelled_commands(), fastrand::Rng::with_seed(3));
    let fragments: Vec<&str> = SYNTAX_FRAGMENTS.split(' ').chain([" ", " ", " ", "\n"]).collect();
    let iteration_count = std::env::var("GATEHOUSE_FUZZ_ROUNDS")
        .map_or(20_000, |iteration_count| iteration_count.parse().unwrap());
    for iteration in 0..iteration_count {
        let mut command =
            if iteration % 4 == 0 { String::new() } else { random.choice(&commands).unwrap().0.clone() };
        for _ in 0..random.usize(1..if command.is_empty() { 24 } else { 4 }) {
            let start = command.floor_char_boundary(random.usize(..=command.len()));
            let end = command.floor_char_boundary(start + random.usize(..3) * random.usize(..4));
            let other_arguments: Vec<&str> =
                random.choice(&commands).unwrap().0.split_inclusive(' ').collect();
            command.replace_range(
                start..end,
                random.choice(if iteration % 3 == 0 { &other_arguments } else { &fragments }).unwrap(),
            );
        }
        let analyze = std::panic::AssertUnwindSafe(|| repository.analyze_command(&command));
        for effect in std::panic::catch_unwind(analyze).expect(&command).unwrap_or_default() {
            if let CommandAction::Read(path)
            | CommandAction::Write(path)
            | CommandAction::Remove(path)
            | CommandAction::MakeDir(path) = effect.action
            {
                assert!(path.is_absolute() && !path.as_str().contains('\0'), "{command:?} gave {path:?}");
            }
        }
    }
}

#[test]
fn analyzes_quoted_text_only_when_passed_to_a_shell() {
    let repository = TestRepository::new();
    let list_deduplicated_changes = |command: &str| {
        let mut actions = list_changes(&repository, command);
        actions.dedup();
        actions
    };
    for (command, _) in load_labelled_commands() {
        let quoted = format!("'{}'", command.replace('\'', r"'\''"));
        assert_eq!(list_deduplicated_changes(&format!("echo {quoted}")), [], "{command}");
        assert_eq!(
            list_deduplicated_changes(&format!("echo \"$(cat <<'DATA'\n{command}\nDATA\n)\"")),
            [],
            "{command}"
        );
        assert_eq!(
            list_deduplicated_changes(&format!("bash -c {quoted}")),
            list_deduplicated_changes(&command),
            "{command}"
        );
    }
}

#[test]
fn rejects_nesting_only_above_depth_limit() {
    let repository = TestRepository::new();
    for (open, close) in [
        ("( ", " )"),
        ("{ ", "; }"),
        ("echo $(", ")"),
        ("echo \"$(", ")\""),
        ("cat <(", ")"),
        ("if true; then ", "; fi"),
        ("for x in a; do ", "; done"),
        ("while x; do ", "; done"),
        ("case a in a) ", "\nesac"),
        ("env ", ""),
        ("eval ", ""),
    ] {
        let build_nested_command =
            |levels: usize| format!("{}git push{}", open.repeat(levels), close.repeat(levels));
        assert!(has_push(&repository, &build_nested_command(MAX_NESTING_DEPTH)), "{open}");
        for levels in [MAX_NESTING_DEPTH + 1, 5_000] {
            assert_eq!(
                repository.analyze_command(&build_nested_command(levels)),
                Err(LimitError::Nesting),
                "{open}"
            );
        }
    }
    assert!(LimitError::Nesting.to_string().contains("64 levels"));
}

/// Each opener causes exponential time or a stack overflow in a backtracking or recursive parser.
#[test]
fn analyzes_line_before_unterminated_construct() {
    let repository = TestRepository::new();
    let openers = [
        "(",
        "((",
        "$((",
        "${",
        "${a:(",
        "${a[",
        "{",
        "{a,",
        "a[",
        "$[",
        "\"$(",
        "[[ ! ",
        "! ",
        "coproc ",
        "f() ",
        "case a in a) ",
        "<<a ",
        "@(",
        "`",
    ];
    for opener in openers {
        for (start, end) in
            [("", ""), ("x=${a:", "}"), ("find . ", ""), ("python3 -c '", "'"), ("perl -e '", "'")]
        {
            for count in [60, 3_000] {
                let command = format!("git push\n{start}{}{end}", opener.repeat(count));
                assert!(
                    repository.analyze_command(&command) == Err(LimitError::Nesting)
                        || has_push(&repository, &command),
                    "{start}{opener}"
                );
            }
        }
    }
}

#[test]
fn rejects_command_only_above_size_limit() {
    let repository = TestRepository::new();
    for (start, filler, end) in [
        ("cat > f <<'E'\n", "it's (\n", "\nE\n"),
        ("cat > f <<E\n", "a \"long\" line, with $HOME in it\n", "\nE\n"),
        ("", "echo some words and more\n", ""),
    ] {
        let filler_bytes = MAX_COMMAND_BYTES - start.len() - end.len() - "git push".len();
        let padding = " ".repeat(filler_bytes % filler.len());
        let command = format!("{start}{}{end}{padding}git push", filler.repeat(filler_bytes / filler.len()));
        assert!(command.len() == MAX_COMMAND_BYTES && has_push(&repository, &command), "{filler}");
        assert_eq!(repository.analyze_command(&(command + " ")), Err(LimitError::Size));
    }
    assert!(LimitError::Size.to_string().contains("1 MiB"));
}

#[test]
fn rejects_exponential_expansion_but_accepts_long_loops() {
    let repository = TestRepository::new();
    assert_eq!(
        repository.analyze_command(&format!("a=x;{}", "a=$a$a;".repeat(60))),
        Err(LimitError::Expansion)
    );
    let nested_loops = format!("{}:{}", "for i in {1..200}; do ".repeat(6), "; done".repeat(6));
    for command_prefix in
        [&nested_loops, "echo {1..999999999}{a..z}", "f() { f; f; }; f", "while true; do sleep 1; done"]
    {
        assert!(has_push(&repository, &format!("{command_prefix}; git push")), "{command_prefix}");
    }
}

#[test]
fn bounds_nested_loop_effects_without_omitting_commands() {
    let repository = TestRepository::new();
    let body = "echo \"line $i $j\" >>build/out.txt; ".repeat(50);
    for (open, close) in [
        ("for i in $(seq 100); do ", "; done"),
        ("for j in {a..z}; do ", "; done"),
        ("for j in */*; do ", "; done"),
        ("seq 100 | while read i; do ", "; done"),
    ] {
        let build_nested_command =
            |command: &str| format!("{}{body}{command}{}", open.repeat(3), close.repeat(3));
        let effect_count = list_actions(&repository, &build_nested_command("true")).len();
        assert!(effect_count < 2_500, "{open}: {effect_count} effects");
        assert!(has_push(&repository, &build_nested_command("git push")), "{open}");
        assert!(
            has_push(&repository, &build_nested_command("for verb in status log push; do git $verb; done")),
            "{open}"
        );
        let removal =
            list_actions(&repository, &build_nested_command("for file in docs/*.md; do rm $file; done"));
        assert!(removal.contains(&CommandAction::Remove(repository.root.join("docs/plan.md"))), "{open}");
    }
}

#[test]
fn preserves_changes_under_unlisted_wrapper() {
    let repository = TestRepository::new();
    let is_simple = |command: &str| {
        !command.contains([';', '&', '|', '\n', '('])
            && command.split(' ').next().is_some_and(|program| !program.contains(['=', '$']))
    };
    let commands: Vec<_> =
        load_labelled_commands().into_iter().filter(|(command, _)| is_simple(command)).collect();
    assert!(commands.len() > 300);
    for (command, _) in commands {
        for wrapper in ["launcher", "launcher exec --profile dev", "launcher --quiet", "launcher run --"] {
            assert_eq!(
                list_changes(&repository, &format!("{wrapper} {command}")),
                list_changes(&repository, &command),
                "{wrapper} {command}"
            );
        }
    }
}

#[test]
fn analyzes_command_string_under_unlisted_wrapper() {
    let repository = TestRepository::new();
    let scripts = [
        "git push",
        "FOO=1 git push origin feature",
        "set -e; git push",
        "cd src && git push",
        "timeout 5 git push",
        "./build.sh && git push",
        "echo pushing to the remote; git push",
        "git commit -m \"Fix the parser\" && git push",
        "for remote in origin; do git push $remote; done",
    ];
    for template in [
        "rtk proxy %",
        "retry 3 %",
        "hyperfine --warmup 1 % --runs 3",
        "concurrently 'git status' %",
        "doppler run --command %",
        "launcher --pre-run=%",
        "launcher --profile=dev %",
        "launcher --quiet -- %",
        "wrap -c %",
    ] {
        for script in scripts {
            let command = template.replace('%', &format!("'{script}'"));
            assert!(has_push(&repository, &command), "{command}");
        }
    }
    assert!(has_push(&repository, "wrap -c 'rtk git push'"));
}

#[test]
fn treats_text_argument_of_unlisted_program_as_data() {
    let repository = TestRepository::new();
    for command in [
        "tracker open --title 'git push' --body 'rm docs/plan.md'",
        "tracker open --title='git push'",
        "jj -m 'git push'",
        "task add 'git push'",
        "slack-notify 'git push'",
        "announce 'git push failed'",
        "announce 'Fix git push'",
        "ugrep 'git push'",
        "sift 'git push' src",
        "rtk grep -rn 'git push' .",
        "assistant 'git push hangs, any idea?'",
        "assistant run 'explain why git push fails'",
        "assistant run 'touch up the wording of docs/plan.md'",
        "psql -c 'select 1 > docs/plan.md'",
    ] {
        assert_eq!(list_changes(&repository, command), [], "{command}");
    }
}

#[test]
fn emits_unknown_for_oversized_brace_expansion() {
    let repository = TestRepository::new();
    for command in
        ["touch {1..256};".repeat(2_000), format!("touch {{1..256}}{};", "{a,b}".repeat(800)).repeat(50)]
    {
        let actions = list_actions(&repository, &format!("{command} git push"));
        assert!(
            actions.len() < 50_000 && actions.contains(&CommandAction::Unknown),
            "{} effects",
            actions.len()
        );
        assert!(
            actions.iter().any(|action| matches!(action, CommandAction::Git { action: GitAction::Push, .. }))
        );
    }
}

#[test]
fn emits_unknown_only_for_unresolved_commands() {
    let repository = TestRepository::new();
    for command in [
        "git status 2>/dev/null",
        "ls -l | sort | head -3",
        "cd docs && grep -c AC plan.md",
        "find . -name x",
    ] {
        assert!(
            list_actions(&repository, command)
                .iter()
                .all(|action| matches!(action, CommandAction::Run { .. } | CommandAction::Read(_))),
            "{command}"
        );
    }
    for command in [
        "cargo fmt",
        "./ls",
        "$X",
        "rm \"$X\"",
        "echo > $X",
        "cd $X; touch a",
        "find . -name x -delete",
        "cat x | sh",
        "echo 'a",
        "fi",
        "git frob",
    ] {
        assert!(list_actions(&repository, command).contains(&CommandAction::Unknown), "{command}");
    }
}

#[test]
fn ignores_uncertain_branches_in_existing_script() {
    let repository = TestRepository::new();
    let script = "#!/bin/sh\ncase $1 in ship) git push;; ask) if confirm; then git push; fi;; esac\n";
    std::fs::write(repository.root.join("release.sh"), script).unwrap();
    assert!(has_push(&repository, "./release.sh ship") && has_push(&repository, "sh release.sh ship"));
    assert!(!has_push(&repository, "./release.sh ask") && !has_push(&repository, "./release.sh"));
}

#[test]
fn retains_watched_paths_in_truncated_glob() {
    let repository = TestRepository::new();
    (0..1_000)
        .for_each(|number| std::fs::write(repository.root.join(format!("docs/{number}.md")), "").unwrap());
    assert_eq!(
        list_actions(&repository, "rm d*/*.md")[1..],
        [CommandAction::Remove(repository.root.join("docs/plan.md")), CommandAction::Unknown]
    );
}

#[test]
fn marks_chained_and_nested_commands_as_wrapped() {
    let repository = TestRepository::new();
    let is_wrapped = |command| repository.analyze_command(command).unwrap().last().unwrap().is_wrapped;
    assert_eq!(["rm a", "true; rm a", "env rm a", "sh -c 'rm a'"].map(is_wrapped), [false, true, true, true]);
}
