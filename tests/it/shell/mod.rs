//! `paddock shell`, under a terminal emulator. The module `agents` runs the real coding agents.

mod changes;
mod questions;
mod resume;
mod screen;

use std::fs;

use crate::rig::{Emulator, Paddock, Repo};

/// Ctrl-] and then q.
pub const QUIT: &str = "\x1dq";

/// A repository with no file that would make the load guard ask a question.
pub fn project() -> Repo {
    let repo = Repo::empty();
    repo.commit([("README.md", "hello\n"), (".gitignore", "ignored\n")]);
    repo
}

pub fn shell(paddock: &Paddock, repo: &Repo, options: &[&str]) -> Emulator {
    let arguments = [&["shell", "--repo", repo.arg()], options].concat();
    Emulator::start(paddock.command(&arguments))
}

fn script(paddock: &Paddock, repo: &Repo, options: &[&str], script: &str) -> Emulator {
    let options = [options, &["--", "bash", "-c", script]].concat();
    shell(paddock, repo, &options)
}

#[test]
fn the_default_is_a_standard_run_of_a_shell_on_the_working_tree() {
    let repo = project();
    fs::write(repo.path.join("README.md"), "edited\n").unwrap();
    fs::write(repo.path.join("new"), "").unwrap();
    fs::write(repo.path.join("ignored"), "").unwrap();
    let paddock = Paddock::new();
    let mut terminal = shell(&paddock, &repo, &[]);
    terminal.shows("$ ");
    terminal.enter("echo $(ls; cat README.md; tty) $TERM");
    terminal.shows("README.md new edited /dev/pts/0 xterm-256color");
    terminal.enter("exit 7");
    terminal.exits(7);
    terminal.shows("as standard");
}

#[test]
fn the_repositorys_set_up_and_the_users_defaults_apply() {
    let repo = project();
    repo.git(&["branch", "--move", "main"]);
    repo.commit([(".paddock.yaml", "setup: echo prepared > ignored\n")]);
    let paddock = Paddock::new();
    fs::create_dir_all(paddock.home.path().join(".config/paddock")).unwrap();
    let config = "defaults:\n  env: {MINE: configured}\n";
    paddock.file(".config/paddock/config.yaml", config);
    let mut terminal = script(&paddock, &repo, &[], "echo got $(cat ignored) $MINE");
    terminal.shows("got prepared configured");
    terminal.exits(0);
}

#[test]
fn ctrl_c_job_control_and_resizing_work() {
    let paddock = Paddock::new();
    let repo = project();
    let mut terminal = shell(&paddock, &repo, &[]);
    terminal.shows("$ ");
    terminal.enter("sh -c 'echo job $((6 * 7)); exec sleep 600'");
    terminal.shows("job 42");
    terminal.press("\x1a");
    terminal.shows("Stopped");
    terminal.enter("kill -9 %1; sh -c 'echo job $((7 * 7)); exec sleep 600'");
    terminal.shows("job 49");
    terminal.press("\x03");
    terminal.shows("^C");
    terminal.enter("echo code $? size $(stty size)");
    terminal.shows("code 130 size 40 160");

    terminal.resize(30, 100);
    terminal.enter("until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done; exit 0");
    terminal.exits(0);
}

#[test]
fn each_command_names_the_other_when_the_terminal_is_wrong() {
    let paddock = Paddock::new();
    let repo = project();
    let without_terminal = paddock.run(&["shell", "--repo", repo.arg()]);
    without_terminal.exits(125).says("use `paddock run`");

    let run = |program| ["run", "--repo", repo.arg(), "--", program];
    let bash = paddock.run(&run("bash"));
    bash.exits(125).says("use `paddock shell -- bash`");
    let claude = paddock.run(&run("claude"));
    claude.exits(125).says("use `paddock shell --agent claude`");
    paddock.pipe("exit 9", &run("bash")).exits(9);
}
