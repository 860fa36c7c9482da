//! Where a submodule's commit may come from, and what a hostile change cannot make Paddock fetch.

use paddock_workspace::Workspace;

use crate::fixture::*;
use crate::forge::{AUTHORIZATION, Forge};
use crate::harness::*;

cases![
    the_bases_commits_are_fetched_as_the_user_and_only_once,
    a_moved_public_submodule_is_fetched_anonymously,
    no_credential_of_the_users_fetches_a_moved_submodule,
    a_moved_submodule_never_comes_from_the_users_clone_or_cache,
    a_moved_submodule_never_comes_from_a_local_path,
    a_change_that_is_behind_gets_its_merge_bases_commit,
    a_url_that_the_change_adds_is_never_fetched,
    a_moved_parent_cannot_redirect_or_move_its_children,
    a_failed_fetch_asks_nothing_and_is_a_note,
    without_a_target_nothing_is_fetched,
];

/// `publish NAME TEXT` adds a commit to a repository of the forge, with TEXT in `file`.
/// `point PATH NAME` moves a submodule to that repository's latest commit, and `declare PATH URL`
/// adds it to `.gitmodules`.
const PRELUDE: &str = r#"
    publish() { (git init -q ~/forge/$1; cd ~/forge/$1; put file "$2"; commit "$2") }
    point() {
        mkdir -p $1
        git update-index --add --cacheinfo 160000,$(git -C ~/forge/$2 rev-parse HEAD),$1
    }
    declare() {
        git config -f .gitmodules submodule.$1.path $1
        git config -f .gitmodules submodule.$1.url $2
    }
"#;
const CREDENTIAL_HELPER: &str =
    "git config --global credential.helper '!f() { echo username=me; echo password=secret; }; f'";

/// Runs a script in the repository, with the forge's URL in `$forge`.
fn script(forge: &Forge, script: &str) {
    host(&format!(
        "{PRELUDE}forge=http://{}\n{script}",
        forge.address
    ));
}

/// Starts a forge, and makes a repository whose `main` has its repository `name` as `lib`.
fn with_submodule(name: &str) -> Forge {
    let forge = Forge::start();
    repository(CREDENTIAL_HELPER);
    let setup =
        format!("publish {name} first; declare lib $forge/{name}; point lib {name}; commit");
    script(&forge, &setup);
    forge
}

/// Makes a change that moves `lib` to a new commit of the repository `name`.
fn propose_move(forge: &Forge, name: &str) {
    let change = format!("git checkout -qb pr; publish {name} moved; point lib {name}; commit");
    script(forge, &change);
}

async fn content(workspace: &Workspace) -> String {
    look(workspace, "git status --porcelain; cat lib/file").await
}

/// Checks that the base's commit stands in, and that no object of the moved one came along.
async fn assert_move_is_refused() {
    let workspace = workspace(Some("main")).await;
    assert_eq!(content(&workspace).await, "first\n");
    assert!(has_note(&workspace, "only be fetched anonymously"));
    let objects = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'";
    assert!(!look(&workspace, objects).await.contains("moved"));
}

async fn the_bases_commits_are_fetched_as_the_user_and_only_once() {
    let forge = Forge::start();
    repository(CREDENTIAL_HELPER);
    script(
        &forge,
        "publish private/deep bottom; publish private/lib first
         (cd ~/forge/private/lib; declare deep ../deep; point deep private/deep; commit)
         git remote add origin $forge/private/app
         declare lib ../lib; point lib private/lib; commit",
    );
    let before = file_times();
    let read = "git status --porcelain; cat lib/file lib/deep/file";
    assert_eq!(look(&workspace(None).await, read).await, "first\nbottom\n");
    assert!(!forge.take_requests().is_empty());

    assert_eq!(look(&workspace(None).await, read).await, "first\nbottom\n");
    assert!(forge.take_requests().is_empty());
    assert_eq!(file_times(), before);
}

async fn a_moved_public_submodule_is_fetched_anonymously() {
    let forge = with_submodule("public/lib");
    propose_move(&forge, "public/lib");
    host("git config --global http.extraHeader 'Authorization: mine'");
    let first = workspace(Some("main")).await;
    assert_eq!(content(&first).await, "moved\n");
    assert_eq!(first.notes, [""; 0]);
    for request in forge.take_requests() {
        assert_eq!(request.header("authorization"), "");
    }

    assert_eq!(content(&workspace(Some("main")).await).await, "moved\n");
    assert!(forge.take_requests().is_empty());
}

async fn no_credential_of_the_users_fetches_a_moved_submodule() {
    let forge = with_submodule("private/lib");
    let with_password = format!("http://me:secret@{}", forge.address);
    script(
        &forge,
        &format!(
            "declare lib {with_password}/private/lib; commit
             echo 'machine 127.0.0.1 login me password secret' > ~/.netrc
             git config --global http.extraHeader 'Authorization: {AUTHORIZATION}'
             git config --global url.{with_password}.insteadOf $forge"
        ),
    );
    // This puts the base's commit in the cache, so any later request is for the moved one.
    assert_eq!(content(&workspace(None).await).await, "first\n");
    forge.take_requests();

    propose_move(&forge, "private/lib");
    assert_move_is_refused().await;
    let requests = forge.take_requests();
    assert!(!requests.is_empty());
    for request in requests {
        assert_eq!(request.header("authorization"), "");
    }
}

async fn a_moved_submodule_never_comes_from_the_users_clone_or_cache() {
    let forge = with_submodule("private/lib");
    propose_move(&forge, "private/lib");
    assert_eq!(content(&workspace(Some("pr")).await).await, "moved\n");
    assert_move_is_refused().await;

    host("git submodule -q update --init; git fetch -q ./lib HEAD; grep -q moved lib/file");
    assert_move_is_refused().await;
}

async fn a_moved_submodule_never_comes_from_a_local_path() {
    let forge = with_submodule("public/lib");
    script(
        &forge,
        "git config --global protocol.file.allow always
         declare lib file://$HOME/forge/public/lib; commit",
    );
    propose_move(&forge, "public/lib");
    assert_move_is_refused().await;
}

async fn a_change_that_is_behind_gets_its_merge_bases_commit() {
    let forge = with_submodule("private/lib");
    script(
        &forge,
        "git branch pr; publish private/lib later; point lib private/lib; commit
         git checkout -q pr; put proposed; commit",
    );
    for base in [Some("main"), None] {
        let workspace = workspace(base).await;
        assert_eq!(content(&workspace).await, "first\n");
        assert_eq!(workspace.notes, [""; 0]);
    }
}

async fn a_url_that_the_change_adds_is_never_fetched() {
    let forge = with_submodule("public/lib");
    script(
        &forge,
        "git checkout -qb pr; publish public/evil evil
         declare lib $forge/public/evil; point lib public/evil
         declare added $forge/public/evil; point added public/evil; commit",
    );
    let workspace = workspace(Some("main")).await;
    assert_eq!(look(&workspace, "cat lib/file; ls added").await, "first\n");
    assert!(has_note(
        &workspace,
        "(\"added\"), because the target branch"
    ));
    for request in forge.take_requests() {
        assert!(request.target.starts_with("/public/lib/"), "{request:?}");
    }
}

async fn a_moved_parent_cannot_redirect_or_move_its_children() {
    let forge = with_submodule("public/lib");
    script(
        &forge,
        "publish private/deep first; publish public/evil evil
         (cd ~/forge/public/lib; declare deep $forge/private/deep; point deep private/deep; commit)
         point lib public/lib; commit
         publish private/deep moved
         (cd ~/forge/public/lib; point deep private/deep; declare deep $forge/public/evil
          declare added $forge/public/evil; point added public/evil; commit)",
    );
    propose_move(&forge, "public/lib");
    let workspace = workspace(Some("main")).await;
    let read = "git status --porcelain; cat lib/file lib/deep/file; ls lib/added";
    assert_eq!(look(&workspace, read).await, "moved\nfirst\n");
    for request in forge.take_requests() {
        assert!(!request.target.contains("evil"), "{request:?}");
    }
}

async fn a_failed_fetch_asks_nothing_and_is_a_note() {
    let _forge = with_submodule("private/lib");
    write(home("ask"), "#!/bin/sh\ntouch ~/asked\n", 0o755);
    host("git config --global --unset credential.helper; git config --global core.askPass ~/ask");
    let workspace = workspace(None).await;
    assert!(has_note(&workspace, "the fetch failed"));
    assert_eq!(look(&workspace, "git status --porcelain; ls lib").await, "");
    assert!(!home("asked").exists());
}

async fn without_a_target_nothing_is_fetched() {
    let forge = with_submodule("public/lib");
    host("git branch -m one; git branch two");
    let workspace = workspace(None).await;
    assert!(has_note(&workspace, "the target branch is unknown"));
    assert_eq!(look(&workspace, "ls lib").await, "");
    assert!(forge.take_requests().is_empty());
}
