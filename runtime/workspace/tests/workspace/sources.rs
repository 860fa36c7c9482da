//! Each kind of repository works, or is explained.

use paddock_workspace::{Error, SourceRepository, WorkspaceOptions};

use crate::fixture::*;
use crate::harness::*;

cases![
    bad_input_is_named,
    subfolders_worktrees_and_bare_repositories_work,
    sha256_repositories_work,
    shallow_clones_work_or_say_how_to_deepen,
    partial_clones_work_or_say_what_to_fetch,
    submodules_and_lfs_are_explained,
];

const COMMITS: &str =
    "put sub/file zero; commit; put sub/file one; commit; put sub/file two; commit";

async fn open_error(directory: &str, reference: &str, base: Option<&str>) -> Error {
    SourceRepository::open(&home(directory), reference, base)
        .await
        .unwrap_err()
}

async fn assert_reviewable(directory: &str) -> paddock_workspace::Workspace {
    let workspace = stage(directory, Some("HEAD~1"), WorkspaceOptions::default()).await;
    let script = "git status --porcelain; git fsck; cat sub/file; tail -n 2 $PADDOCK_DIFF";
    assert_eq!(
        look(&workspace, script).await,
        "two\n-one\n+two\n",
        "{directory}"
    );
    workspace
}

async fn bad_input_is_named() {
    let error = open_error("absent", "HEAD", None).await;
    assert!(matches!(error, Error::NoDirectory(_)));
    let error = open_error("", "HEAD", None).await;
    assert!(matches!(error, Error::NotARepository(_)));

    repository("");
    let error = open_error(REPO, "HEAD", None).await;
    assert!(matches!(error, Error::NoCommits(_)));

    host("put file; commit");
    for name in ["absent", "HEAD~1", "HEAD:file"] {
        let as_ref = open_error(REPO, name, None).await;
        assert!(matches!(as_ref, Error::UnknownRef(_)), "{name}");
        let as_base = open_error(REPO, "HEAD", Some(name)).await;
        assert!(matches!(as_base, Error::UnknownRef(_)), "{name}");
    }
    for name in ["--all", "", "^HEAD", "main..HEAD"] {
        let error = open_error(REPO, "HEAD", Some(name)).await;
        assert!(matches!(error, Error::InvalidRef(_)), "{name}");
    }

    let source = SourceRepository::open(&home(REPO), "HEAD", None)
        .await
        .unwrap();
    let below_a_file = home(REPO).join("file/staging");
    let blocked = source
        .prepare(&below_a_file, &guard(), WorkspaceOptions::default())
        .await;
    assert!(matches!(blocked, Err(Error::Staging { .. })));
}

async fn subfolders_worktrees_and_bare_repositories_work() {
    repository(&format!(
        "{COMMITS}; git worktree add -q ~/linked; git clone -q --bare . ~/bare; git clone -q \
         --shared ~/bare ~/shared"
    ));
    let from_subfolder = assert_reviewable(&format!("{REPO}/sub")).await;
    assert!(has_note(&from_subfolder, "whole repository"));
    for directory in ["linked", "bare", "shared"] {
        assert_eq!(assert_reviewable(directory).await.notes, [""; 0]);
    }
}

async fn sha256_repositories_work() {
    host(&format!("git init -q --object-format=sha256; {COMMITS}"));
    assert_reviewable(REPO).await;
}

async fn shallow_clones_work_or_say_how_to_deepen() {
    repository(&format!(
        "{COMMITS}; for n in 1 2; do git clone -q --no-local --depth $n . ~/depth$n; done"
    ));
    assert_reviewable("depth2").await;
    let error = open_error("depth1", "HEAD", Some("HEAD~1")).await;
    assert!(error.to_string().contains("git fetch --unshallow"));
}

async fn partial_clones_work_or_say_what_to_fetch() {
    repository(&format!(
        "{COMMITS}; git config uploadpack.allowFilter true; git clone -q --no-local \
         --filter=blob:none . ~/partial"
    ));
    let source = SourceRepository::open(&home("partial"), "HEAD", Some("HEAD~1"))
        .await
        .unwrap();
    let Err(Error::PartialClone { fetch }) = source
        .prepare(&home("staging"), &guard(), WorkspaceOptions::default())
        .await
    else {
        panic!("the base's files were fetched, or not missed");
    };
    host(&format!("cd ~/partial; {fetch}"));
    assert!(has_note(
        &assert_reviewable("partial").await,
        "partial clone"
    ));
}

async fn submodules_and_lfs_are_explained() {
    repository(
        "put .gitattributes '*.bin filter=lfs'; commit; mkdir vendor
         git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor; commit",
    );
    let workspace = workspace(None).await;
    assert!(has_note(&workspace, "submodules"));
    assert!(has_note(&workspace, "git lfs"));
    assert_eq!(
        look(&workspace, "ls; git status --porcelain").await,
        "vendor\n"
    );
}
