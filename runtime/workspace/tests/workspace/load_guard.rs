//! Withheld files are absent, offered as data, in the diff, and never look deleted.

use paddock_workspace::{GuardedFile, LoadGuard, WorkspaceOptions};

use crate::fixture::*;
use crate::harness::cases;

cases![
    agent_files_are_withheld_and_offered_as_data,
    the_base_instructions_can_stand_in
];

/// The guard for all of this crate's tests. The real one is built from the coding agents' profiles.
pub fn guard() -> LoadGuard {
    LoadGuard::new(&[
        GuardedFile::instructions("AGENTS.md"),
        GuardedFile::instructions("CLAUDE.md"),
        GuardedFile::instructions("GEMINI.md"),
        GuardedFile::settings(".claude"),
        GuardedFile::settings(".env"),
        GuardedFile::settings(".mcp.json"),
        GuardedFile::settings(".pi"),
    ])
}

async fn agent_files_are_withheld_and_offered_as_data() {
    repository(
        "commit
         put src/code; put src/Agents.md obey; put .claude/settings.json hook
         ln -s src/code CLAUDE.md; ln -s src .vscode
         mkdir .pi; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),.pi
         commit",
    );
    let workspace = workspace(Some("HEAD~1")).await;
    assert_eq!(
        workspace.withheld_files,
        [
            ".claude/settings.json",
            ".pi",
            ".vscode",
            "CLAUDE.md",
            "src/Agents.md"
        ]
    );

    let list_files = "find . -name .git -prune -o -print | sort; git status --porcelain";
    let only_the_code = ".\n./src\n./src/code\n";
    assert_eq!(look(&workspace, list_files).await, only_the_code);
    let tidy_and_list = format!(
        "git reset -q --hard; git add -A; git commit -qam all --allow-empty
         git diff --name-only HEAD~1; {list_files}"
    );
    assert_eq!(look(&workspace, &tidy_and_list).await, only_the_code);

    let search_diff = "grep -x -e +obey -e +hook $PADDOCK_DIFF";
    assert_eq!(look(&workspace, search_diff).await, "+hook\n+obey\n");
    let read_copies = "cd $PADDOCK_WITHHELD_DIR; grep '' 0*; grep -c '' INDEX.txt; ! touch new";
    assert_eq!(
        look(&workspace, read_copies).await,
        "001-.claude_settings.json.txt:hook\n\
         003-.vscode.txt:src\n\
         004-CLAUDE.md.txt:src/code\n\
         005-src_Agents.md.txt:obey\n\
         5\n"
    );
}

async fn the_base_instructions_can_stand_in() {
    repository(
        "put AGENTS.md trusted; put notes trusted; ln -s notes CLAUDE.md
         put 'a [b]/GEMINI.md' trusted; put lost/AGENTS.md; put .mcp.json
         commit
         put AGENTS.md hostile; put notes hostile
         rm -r a* lost; ln -s /tmp lost; put .gitignore '!*.txt'
         commit",
    );
    let options = WorkspaceOptions {
        load_base_instructions: true,
        ..WorkspaceOptions::default()
    };
    let workspace = stage(REPO, Some("HEAD~1"), options).await;
    assert_eq!(
        workspace.loaded_from_base,
        ["AGENTS.md", "CLAUDE.md", "a [b]/GEMINI.md"]
    );
    let script =
        "cat AGENTS.md CLAUDE.md a*/GEMINI.md; git status --porcelain; test ! -e .mcp.json";
    assert_eq!(
        look(&workspace, script).await,
        "trusted\ntrusted\ntrusted\n"
    );

    let (_, patch) = agent(&workspace, "echo '!*' > .gitignore").await;
    assert_eq!(patch.matches("diff --git").count(), 1, "{patch}");
}
