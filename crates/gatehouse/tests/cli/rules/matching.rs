//! Tests which commands and writes a rule denies.

use gate_testkit::exit_codes::ORACLE_GATE;

use super::{assert_decisions, create_project_with_rules};

#[test]
fn denies_command_through_wrappers_and_allows_same_words_as_data() {
    let sandbox = create_project_with_rules("");
    sandbox.write_file("deploy.sh", "#!/bin/sh\ncd infra && terraform apply\n");
    sandbox
        .run_bash_hook("terraform apply")
        .assert_exit_code(ORACLE_GATE)
        .assert_output_contains("rule `no-apply` denies `terraform apply`")
        .assert_output_contains("Open a pull request; CI applies it.");
    let denied = [
        "terraform destroy -auto-approve",
        "/usr/local/bin/terraform apply",
        "./bin/terraform apply",
        "terraform -chdir=infra apply",
        "terraform -chdir infra apply plan.out",
        "cd infra && terraform init && terraform apply",
        "TF_LOG=1 sudo -u ops env A=1 timeout 60 nice terraform apply",
        "yes | terraform apply 2>&1 | tee log",
        "echo infra | xargs -I{} terraform -chdir={} apply",
        "ls | xargs -n1 terraform apply",
        "echo apply | xargs terraform",
        "find . -name '*.tf' -execdir terraform apply \\;",
        "find infra -type d -exec terraform -chdir={} apply \\;",
        "bash -lc \"sh -c 'terraform apply'\"",
        "bash <<'END'\nterraform apply\nEND",
        "echo 'terraform apply' | sh",
        "eval terraform apply",
        "echo \"$(terraform apply)\"",
        "t=terraform; a=apply; $t $a",
        "terra\"form\" 'app'ly",
        "$(which terraform) apply",
        "tf() { terraform \"$@\"; }; tf apply",
        "for action in plan apply; do terraform $action; done",
        "./deploy.sh",
        "python3 -c 'import os; os.system(\"terraform apply\")'",
        "aws-vault exec prod -- terraform apply",
        "mise exec terraform -- terraform apply",
        "retry 3 'terraform apply'",
        "nix-shell --run 'terraform apply'",
        "uv run terraform apply",
    ];
    let allowed = [
        "terraform",
        "terraform plan -out apply",
        "terraform plan -out=apply && terraform show apply",
        "terraform -chdir=apply plan",
        "terraform -no-color show apply",
        "terraform applyx",
        "terraform-docs apply",
        "git commit -m 'terraform apply'",
        "git commit -m \"$(cat <<'END'\nterraform apply\nEND\n)\"",
        "echo terraform apply",
        "grep -rn 'terraform apply' docs",
        "rg terraform apply",
        "cat >notes.md <<'END'\nterraform apply\nEND",
        "gh pr create --title 'terraform apply' --body 'Run terraform apply'",
        "notify-team terraform apply finished",
        "which terraform # terraform apply",
        "aws-vault exec prod -- terraform plan",
    ];
    assert_decisions(&sandbox, &denied, &allowed);
}

#[test]
fn matches_options_and_unresolved_words() {
    let sandbox = create_project_with_rules(
        "[[rule]]\nname = 'more'\ndeny = ['kubectl delete', 'git push --force', 'git push origin main', 'rm -rf /', \
         'gh pr merge', 'cargo publish', 'make deploy', 'helm -n prod upgrade', 'pip install', './release.sh', \
         'git config --global user.name']",
    );
    let denied = [
        "kubectl -n prod delete pod a",
        "kubectl --kubeconfig a --v=3 delete pod a",
        "git -C x -c a=b push --force",
        "git --no-pager push origin topic --force",
        "git push -u origin main",
        "git config --global user.name A",
        "rm -f -r /",
        "rm -fr -- /",
        "gh pr -R a/b merge 1",
        "cargo +nightly publish",
        "make -j4 STAGE=prod deploy",
        "helm upgrade a --wait -n prod",
        "helm -n=prod upgrade a",
        "pip3 install a",
        "python3 -m pip install a",
        "bash scripts/release.sh",
        "terraform $(curl -s localhost/action)",
        "kubectl \"$VERB\" pod a",
        "terraform -chdir=\"$DIRECTORY\" apply",
        "terraform app$SUFFIX",
    ];
    let allowed = [
        "kubectl -n delete get pods",
        "kubectl get pod delete",
        "kubectl -n \"$NAMESPACE\" get pods",
        "kubectl --kubeconfig \"$FILE\" get \"$KIND\"",
        "git --no-pager stash push --force",
        "git push --force-with-lease origin topic",
        "git push origin \"$BRANCH\"",
        "git -C \"$DIRECTORY\" status",
        "git config --global user.email a",
        "rm -rf build \"$DIRECTORY\"",
        "gh pr view merge",
        "cargo test publish",
        "make -j\"$(nproc)\"",
        "make -C deploy CC=$COMPILER",
        "helm -n dev upgrade prod",
        "sh -n release.sh; cat release.sh",
        "terraform -chdir=\"$DIRECTORY\" plan $FLAGS",
        "\"$PROGRAM\" apply",
    ];
    assert_decisions(&sandbox, &denied, &allowed);
    sandbox.run_bash_hook("terraform $ACTION").assert_output_contains("computed at run time");
}

#[test]
fn denies_writes_under_paths() {
    let sandbox = create_project_with_rules("");
    let script = "echo .env >>.gitignore; echo A=1 >.env; ln -s infra/prod link; echo new >infra/prod/main.tf; \
                  git add -A; git commit -qm Change";
    sandbox.run_shell(script).assert_success();
    for path in ["infra/prod/main.tf", "infra/prod/new/a.tf", "link/main.tf", "src/key.pem", ".env"] {
        sandbox
            .run_file_tool_hook("Write", path)
            .assert_exit_code(ORACLE_GATE)
            .assert_output_contains("platform team");
        sandbox.run_file_tool_hook("Read", path).assert_success();
    }
    for path in ["infra/prod/README.md", "infra/production.tf", ".env.example", "../key.pem"] {
        sandbox.run_file_tool_hook("Write", path).assert_success();
    }
    let denied = [
        "echo a >>infra/prod/main.tf",
        "cd infra/dev && sed -i s/a/b/ ../prod/main.tf",
        "cp infra/dev/main.tf infra/prod/",
        "mv infra/prod/main.tf old.tf",
        "mv infra/prod infra/old",
        "rm -r infra",
        "rm -r certs",
        "git rm -r --cached certs",
        "find infra -name '*.tf' -delete",
        "find . -name main.tf | xargs rm",
        "git checkout HEAD~1 -- infra",
        "git clean -fX .env",
    ];
    let allowed = [
        "cat infra/prod/main.tf >copy.tf",
        "cp infra/prod/main.tf infra/dev/",
        "rm -r infra/dev src build",
        "find infra -name '*.bak' -delete",
        "git checkout HEAD~1 -- src",
        "git checkout -- infra",
        "git add -A && git commit -m 'rm infra/prod/main.tf'",
        "prettier --write .",
    ];
    assert_decisions(&sandbox, &denied, &allowed);
}
