//! A run on the working tree has what is uncommitted, and leaves the user's repository alone.

use paddock_workspace::{Error, SnapshotOptions, SourceRepository, Workspace, WorkspaceOptions};

use crate::fixture::*;
use crate::harness::*;

cases![
    every_kind_of_uncommitted_change_is_copied,
    ignored_files_and_what_links_lead_to_stay_behind,
    nothing_of_the_users_is_written_or_run,
    the_commit_depends_only_on_the_content,
    the_patch_applies_to_the_working_tree,
    a_repository_with_no_commit_works,
    conflicts_and_split_and_sparse_indexes_work,
    the_base_is_head_on_the_default_branch_and_else_that_branch,
    a_bare_repository_is_refused,
];

const CHANGED: &str = "git status --porcelain; git diff --name-status --no-renames HEAD~1";

async fn try_open(directory: &str) -> Result<SourceRepository, Error> {
    let options = SnapshotOptions {
        staging_dir: home("staging"),
        private_dirs: vec![home(REPO).join("data")],
    };
    SourceRepository::of_working_tree(&home(directory), None, &options).await
}

async fn open() -> SourceRepository {
    try_open(REPO).await.unwrap()
}

async fn dirty_workspace() -> Workspace {
    prepare(&open().await, WorkspaceOptions::default()).await
}

fn id_of(name: &str) -> String {
    host(&format!("git rev-parse {name}")).trim().into()
}

async fn every_kind_of_uncommitted_change_is_copied() {
    repository(
        "for name in both gone mode pipe same to-dir to-file/a unstaged; do put $name; done
         put kept.log; commit; put .gitignore '*.log'; commit
         put both staged; put staged; git add .; put both final; put unstaged edited
         put kept.log edited; put forced.log; git add -f forced.log; put intent; git add -N intent
         rm -r gone pipe to-dir to-file; put to-dir/a; put to-file; mkfifo pipe; chmod +x mode
         echo odd > './-é *\n'; put AGENTS.md; git init -q nested; put nested/file",
    );
    let workspace = dirty_workspace().await;
    assert_eq!(
        look(&workspace, CHANGED).await,
        "A\t\"-é *\\n\"\nA\tAGENTS.md\nM\tboth\nA\tforced.log\nD\tgone\nA\tintent\nM\tkept.log\n\
         M\tmode\nD\tpipe\nA\tstaged\nD\tto-dir\nA\tto-dir/a\nA\tto-file\nD\tto-file/a\n\
         M\tunstaged\n"
    );
    let script = "git fsck; cat both intent; test -x mode";
    assert_eq!(look(&workspace, script).await, "final\nintent\n");
    assert_eq!(workspace.withheld_files, ["AGENTS.md"]);
    assert_eq!(
        workspace.notes,
        ["nested repositories are not part of this run: \"nested\""]
    );
}

async fn ignored_files_and_what_links_lead_to_stay_behind() {
    repository(&format!(
        "put .gitignore local; put dir/file; commit
         put .git/info/exclude excluded; put ~/ignore global
         git config --global core.excludesFile ~/ignore
         for name in local excluded global data/key ~/outside/file; do put $name {CANARY}; done
         rm -r dir; ln -s ~/outside dir; ln -s ~/outside/file link"
    ));
    let workspace = dirty_workspace().await;
    assert_eq!(
        look(&workspace, CHANGED).await,
        "A\tdir\nD\tdir/file\nA\tlink\n"
    );
    let objects = "git cat-file --batch-all-objects --batch | tr -cd '[:print:]'";
    assert!(!look(&workspace, objects).await.contains(CANARY));
}

async fn nothing_of_the_users_is_written_or_run() {
    repository(
        r#"(git init -q sub; cd sub; put .gitattributes '* filter=mark'; put file; commit)
           put .gitattributes '* filter=mark'; put dir/file; put file; commit; git gc -q
           put file edited; cp dir/file copy; put sub/file elif
           printf '#!/bin/sh\ntouch ~/ran; cat\n' > ~/mark; chmod +x ~/mark
           mkdir ~/hooks; cp ~/mark ~/hooks/post-index-change
           for scope in --global --local --file=sub/.git/config; do
               git config $scope filter.mark.clean ~/mark; git config $scope core.fsmonitor ~/mark
               git config $scope core.hooksPath ~/hooks
           done"#,
    );
    let before = file_times();
    let workspace = dirty_workspace().await;
    assert_eq!(look(&workspace, CHANGED).await, "A\tcopy\nM\tfile\n");
    assert_eq!(file_times(), before);
    assert!(!home("ran").exists());
    drop(workspace);
    assert_eq!(std::fs::read_dir("staging").unwrap().count(), 0);
}

async fn the_commit_depends_only_on_the_content() {
    repository("put file aaa; commit");
    assert_eq!(open().await.commit, id_of("HEAD"));
    host("put file bbb; put new");
    let first = open().await.commit;
    assert_ne!(first, id_of("HEAD"));
    host("git add new; sleep 1; touch file");
    assert_eq!(open().await.commit, first);
}

async fn the_patch_applies_to_the_working_tree() {
    repository("put file; commit; put file draft; put new draft");
    let workspace = dirty_workspace().await;
    let (_, patch) = agent(&workspace, "echo more | tee -a file new").await;
    write(home("changes.patch"), patch, 0o644);
    assert_eq!(
        host("git apply ~/changes.patch; cat file new"),
        "draft\nmore\ndraft\nmore\n"
    );
}

async fn a_repository_with_no_commit_works() {
    repository("put file");
    let mut source = open().await;
    source.choose_base().await.unwrap();
    assert_eq!(source.base, None);
    assert_eq!(source.target_tip().await.unwrap(), None);
    let workspace = prepare(&source, WorkspaceOptions::default()).await;
    let script = "git fsck; git status --porcelain; cat file";
    assert_eq!(look(&workspace, script).await, "file\n");
}

async fn conflicts_and_split_and_sparse_indexes_work() {
    repository(
        "put near/file; put far/file; commit; git branch other; put near/file ours; commit
         git checkout -q other; put near/file theirs; commit; git checkout -q main
         git update-index --split-index; ! git merge -q other",
    );
    let script = format!("{CHANGED}; grep -c '^[<>]' near/file");
    let conflicted = dirty_workspace().await;
    assert_eq!(look(&conflicted, &script).await, "M\tnear/file\n2\n");

    host(
        "git merge --abort; git update-index --no-split-index
         git sparse-checkout set --cone --sparse-index near; test ! -e far; put near/new",
    );
    let sparse = dirty_workspace().await;
    assert_eq!(look(&sparse, CHANGED).await, "A\tnear/new\n");
}

async fn the_base_is_head_on_the_default_branch_and_else_that_branch() {
    repository("commit; put first; commit; put draft");
    let reviewed = async || {
        let mut source = open().await;
        source.choose_base().await.unwrap();
        let target = source.target_tip().await.unwrap().unwrap();
        assert_eq!(target.commit, id_of("main"));
        let workspace = prepare(&source, WorkspaceOptions::default()).await;
        look(&workspace, "grep '^+++' $PADDOCK_DIFF").await
    };
    assert_eq!(reviewed().await, "+++ b/draft\n");
    host("git checkout -qb pr; put done; git add done; git commit -qm done");
    assert_eq!(reviewed().await, "+++ b/done\n+++ b/draft\n");
}

async fn a_bare_repository_is_refused() {
    repository("commit; git clone -q --bare . ~/bare.git");
    let error = try_open("bare.git").await.unwrap_err();
    assert!(matches!(error, Error::NoWorkingTree(_)), "{error}");
}
