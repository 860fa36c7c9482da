//! `paddock init`: writes a repository's `.paddock.yaml`, and saves it as the user's own copy.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use paddock_agents::{CodingAgent, Installed, join_names};
use paddock_config::RepositoryFile;
use paddock_setup::{
    FILE_NAME, FileOrigin, RepositoryBuild,
    detect::{self, Project},
};
use paddock_text::inert;
use paddock_workspace::SourceRepository;
use serde_json::json;

use crate::{
    files, input,
    options::Options,
    print::{line, note},
};

const NOTES: &str = "\
Runs read the file from the branch that a change is for, never from the working tree. \
Until that branch has it, they use the copy that this command saves.";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct Args {
    /// The repository
    #[arg(long, value_name = "DIR", default_value = ".")]
    repo: PathBuf,

    /// The coding agent that reviews by default [default: the first one that is installed]
    #[arg(long, value_parser = input::named::<CodingAgent>, conflicts_with = "save")]
    agent: Option<CodingAgent>,

    /// Replace a file that is there already
    #[arg(long)]
    force: bool,

    /// Check the file that is there, and save it as your copy. Use this after you have edited it
    #[arg(long, conflicts_with = "force")]
    save: bool,
}

pub async fn execute(args: Args, options: &Options) -> Result<()> {
    let source = SourceRepository::open(&args.repo, "HEAD", None).await?;
    let path = source.root.join(FILE_NAME);
    let user = options.user_config()?;
    let copy = user.saved_file(&source);
    let copy = copy.context("there is no home directory; set PADDOCK_CONFIG_DIR")?;

    let text = if args.save {
        read_checked(&path)?
    } else {
        if !args.force && path.symlink_metadata().is_ok() {
            // It may have come with an outsider's branch, so it is not saved unasked.
            read_checked(&path)?;
            bail!(
                "`{}` is there already, and has no mistakes; read it and pass --save to use it, \
                 or pass --force to replace it",
                path.display()
            );
        }
        let files = source.files().await?.into_iter();
        let submodules = files.filter(|file| file.is_submodule);
        let submodules: Vec<_> = submodules.map(|file| file.path).collect();
        let text = detected_text(&source.root, &submodules, args.agent);
        files::write(&path, text.as_bytes())?;
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        text
    };
    fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
    files::write(&copy, text.as_bytes())?;

    let on_branch = RepositoryBuild::read(&source, &user).await;
    let is_in_use =
        on_branch.is_ok_and(|build| build.origin != Some(FileOrigin::Branch) || build.text == text);
    if options.json {
        return line(json!({"file": path, "copy": copy, "text": text, "in_use": is_in_use}));
    }
    line(inert(text.trim_end()))?;
    let verb = if args.save { "checked" } else { "wrote" };
    let message = format!(
        "\n{verb} {}, and saved a copy as {}",
        path.display(),
        copy.display()
    );
    note(inert(&message));
    if is_in_use {
        note("Try it with: paddock run --preset standard -- sh -ec 'eval \"$PADDOCK_TEST\"'");
    } else {
        note("The default branch has a file of its own, which applies until this one replaces it.");
    }
    Ok(())
}

fn read_checked(path: &Path) -> Result<String> {
    ensure!(
        !path.is_symlink(),
        "`{}` is a link; make it a file",
        path.display()
    );
    let text = input::text(path)?;
    let limit = RepositoryFile::MAX_BYTES;
    if text.len() > limit {
        return Err(input::bad_file(
            path,
            format!("it is larger than {limit} bytes"),
        ));
    }
    RepositoryFile::parse(&text).map_err(|errors| input::bad_file(path, errors))?;
    Ok(text)
}

/// The file for what is at `root`. It also says what it found, and what this host lacks.
fn detected_text(root: &Path, submodules: &[String], agent: Option<CodingAgent>) -> String {
    let is_installed = |program: &str| Installed::on_path(program, Some(root)).is_some();
    let project = Project {
        root,
        submodules,
        is_installed: &is_installed,
    };
    let recipes = project.recipes();
    let tools: Vec<_> = recipes.iter().map(|recipe| recipe.tool).collect();
    if tools.is_empty() {
        note(
            "paddock: found no project for npm, pnpm, yarn, pip, uv, Cargo or Go at the top; \
              fill in the file, and run `paddock init --save`",
        );
    } else {
        note(format_args!("paddock: found {}", join_names(&tools, "and")));
    }
    for recipe in &recipes {
        if !is_installed(recipe.program) {
            let program = recipe.program;
            note(format_args!(
                "paddock: warning: `{program}` is not on PATH, so set-up will fail"
            ));
        }
    }
    let mut agents = CodingAgent::ALL.iter().copied();
    let agent = agent.or_else(|| agents.find(|agent| agent.find(Some(root)).is_ok()));
    detect::file_text(&recipes, agent.map(CodingAgent::name))
}
