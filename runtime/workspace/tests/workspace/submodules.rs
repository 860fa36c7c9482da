//! What a submodule looks like in the sandbox, and what becomes of changes to it.

use paddock_sandbox::inside::INPUT_DIR;
use paddock_sandbox::{CommandExit, SandboxSpec};
use paddock_workspace::{Workspace, WorkspaceChanges, WorkspaceOptions};

use crate::fixture::*;
use crate::harness::*;

cases![
    the_users_own_submodules_are_checked_out_and_clean,
    the_load_guard_applies_inside_submodules,
    changes_inside_submodules_are_listed_and_left_out,
    files_that_precede_the_checkout_are_not_the_agents,
    a_sent_workspace_has_its_submodules,
    submodules_that_nest_too_deeply_stay_empty,
];

/// Makes a repository with the submodule `third party/lib`, which has the submodule `deep`. Their
/// origins are then removed, so only the user's clones have them.
fn with_submodules() {
    repository(
        "git config --global protocol.file.allow always
         (git init -q ~/deep; cd ~/deep; put bottom; commit)
         (git init -q ~/lib; cd ~/lib; put old; commit; git rm -q old
          put build 'echo built'; chmod +x build; put code; put AGENTS.md obey
          git submodule -q add ~/deep deep; commit)
         git submodule -q add ~/lib 'third party/lib'; put top; commit
         git submodule -q update --init --recursive; rm -rf ~/lib ~/deep",
    );
}

/// What a sandbox's closing step says of the agent's changes.
struct Report {
    left_out: Vec<String>,
    patch: String,
}

async fn report(spec: SandboxSpec) -> Report {
    let outcome = run(spec).await.outcome;
    assert_eq!(outcome.ending, CommandExit::Exited(0));
    let output = outcome.closing.unwrap().unwrap();
    let changes = WorkspaceChanges::parse(&output).unwrap();
    let lists = [changes.withheld, changes.ignored, changes.unsupported];
    let paths = lists.iter().flat_map(|list| &list.paths);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut left_out: Vec<_> = paths.map(|path| text(path)).collect();
    left_out.sort();
    let patch = text(changes.patch);
    Report { left_out, patch }
}

async fn the_users_own_submodules_are_checked_out_and_clean() {
    with_submodules();
    let before = file_times();
    let workspace = workspace(None).await;
    assert_eq!(workspace.notes, [""; 0]);
    let script = "git status --porcelain; third*/lib/build; cat third*/lib/deep/bottom
                  git submodule -q update --init --recursive; git -C third*/lib fsck --no-dangling";
    assert_eq!(look(&workspace, script).await, "built\nbottom\n");
    assert_eq!(file_times(), before);

    let status = "git submodule status --recursive | sed 's/ (.*//'";
    assert_eq!(look(&workspace, status).await, host(status));
    let tracked = format!("tr '\\0' '\\n' < {INPUT_DIR}/submodule-files");
    assert_eq!(
        look(&workspace, &tracked).await,
        "third party/lib/.gitmodules\nthird party/lib/build\nthird party/lib/code\n\
         third party/lib/deep/bottom\n"
    );
}

async fn the_load_guard_applies_inside_submodules() {
    with_submodules();
    host(
        "(git init -q ~/more; cd ~/more; put hooks/run; put readme; commit)
         git submodule -q add ~/more .claude; git submodule -q add ~/more .github; commit",
    );
    let workspace = workspace(None).await;
    assert_eq!(
        workspace.withheld_files,
        [".claude", ".github/hooks/run", "third party/lib/AGENTS.md"]
    );
    let script = "git status --porcelain; ls .github; test ! -e .claude
                  test ! -e third*/lib/AGENTS.md; cat $PADDOCK_WITHHELD_DIR/*AGENTS*";
    assert_eq!(look(&workspace, script).await, "readme\nobey\n");

    let options = WorkspaceOptions {
        load_guarded: true,
        ..WorkspaceOptions::default()
    };
    let lifted = stage(REPO, None, options).await;
    let script = "cat .claude/readme third*/lib/AGENTS.md";
    assert_eq!(look(&lifted, script).await, "readme\nobey\n");
}

async fn changes_inside_submodules_are_listed_and_left_out() {
    with_submodules();
    let workspace = workspace(None).await;
    let untouched = report(spec(&workspace, "echo x > top; touch third*/lib/code")).await;
    assert_eq!(untouched.left_out, [""; 0]);
    assert_eq!(untouched.patch.matches("diff --git").count(), 1);

    let script = "cd third*/lib; echo x > code; rm build; git commit -qam hidden
                  echo x > new; echo x > AGENTS.md; echo x > deep/bottom";
    let changed = report(spec(&workspace, script)).await;
    let expected = ["AGENTS.md", "build", "code", "deep/bottom", "new"];
    assert_eq!(
        changed.left_out,
        expected.map(|name| format!("third party/lib/{name}"))
    );
    assert_eq!(changed.patch, "");

    let script = "cd third*/lib; rm -r deep; ln -s /usr deep";
    let replaced = report(spec(&workspace, script)).await;
    assert_eq!(replaced.left_out, ["third party/lib/deep"]);
}

async fn files_that_precede_the_checkout_are_not_the_agents() {
    with_submodules();
    let workspace = workspace(None).await;
    let mut spec = spec(&workspace, "cd third*/lib; grep -q code code; touch new");
    let earlier = "(mkdir -p '/workspace/third party/lib/cache'; cd /workspace/third*/lib
                    echo x > cache/file; echo stale > code; echo stale > .git)\n";
    spec.setup.as_mut().unwrap().script.insert_str(0, earlier);
    assert_eq!(report(spec).await.left_out, ["third party/lib/new"]);
}

async fn a_sent_workspace_has_its_submodules() {
    with_submodules();
    let sent = workspace(None).await.send().unwrap();
    host("rm -rf .git third*");
    let received = Workspace::receive(sent, &home("elsewhere")).unwrap();
    let script = "git status --porcelain; cat third*/lib/deep/bottom";
    assert_eq!(look(&received, script).await, "bottom\n");
}

async fn submodules_that_nest_too_deeply_stay_empty() {
    repository(
        "git config --global protocol.file.allow always
         (git init -q ~/6; cd ~/6; put file; commit)
         for n in 5 4 3 2 1; do
             (git init -q ~/$n; cd ~/$n; put file; git submodule -q add ~/$((n + 1)) s; commit)
         done
         git submodule -q add ~/1 s; commit",
    );
    let workspace = workspace(None).await;
    assert!(has_note(&workspace, "over the limits"));
    let script = "find . -name file | wc -l; git status --porcelain";
    assert_eq!(look(&workspace, script).await, "5\n");
}
