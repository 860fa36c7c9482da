//! Redirections: the files that they access, and what they do to a command's input and output.

use brush_parser::ast::{
    IoFileRedirectKind, IoFileRedirectTarget, IoRedirect, ProcessSubstitutionKind, SubshellCommand,
};

use super::Shell;
use crate::Concern;
use crate::effect::FileAccess;
use crate::programs::is_local_host;
use crate::text::{OPAQUE, join};

/// A command's standard input and output, after its redirections.
pub struct CommandIo {
    pub input: String,
    /// The files that standard output goes to. With none, it goes to the next command.
    output_files: Vec<String>,
}

impl CommandIo {
    pub fn new(input: &str) -> Self {
        Self {
            input: input.to_owned(),
            output_files: Vec::new(),
        }
    }
}

/// Which of a command's streams a file is connected to.
#[derive(Clone, Copy, PartialEq)]
enum Redirected {
    Input,
    StandardOutput,
    OtherOutput,
}

impl Shell<'_> {
    /// Applies one redirection.
    pub(super) fn redirect(&mut self, redirect: &IoRedirect, io: &mut CommandIo) {
        match redirect {
            IoRedirect::HereDocument(_, here) if here.requires_expansion => {
                io.input = self.expand_text(&here.doc.value);
            }
            IoRedirect::HereDocument(_, here) => io.input = here.doc.value.clone(),
            IoRedirect::HereString(_, word) => io.input = self.expand_value(&word.value),
            IoRedirect::OutputAndError(word, _) => {
                for path in self.expand_argument(&word.value) {
                    self.redirect_to_path(Redirected::StandardOutput, &path, io);
                }
            }
            IoRedirect::File(descriptor, kind, target) => {
                let stream = match kind {
                    IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput => {
                        Redirected::Input
                    }
                    _ if matches!(descriptor, None | Some(1)) => Redirected::StandardOutput,
                    _ => Redirected::OtherOutput,
                };
                for path in self.target_paths(target) {
                    self.redirect_to_path(stream, &path, io);
                }
            }
        }
    }

    fn target_paths(&mut self, target: &IoFileRedirectTarget) -> Vec<String> {
        match target {
            IoFileRedirectTarget::Filename(word) => self.expand_argument(&word.value),
            IoFileRedirectTarget::Duplicate(word) => {
                // `>&2` and `>&-` name descriptors, but `>&log` names a file.
                let mut paths = self.expand_argument(&word.value);
                paths.retain(|path| !path.chars().all(|c| c.is_ascii_digit() || c == '-'));
                paths
            }
            IoFileRedirectTarget::ProcessSubstitution(kind, inner) => {
                vec![self.process_substitution(kind, inner)]
            }
            IoFileRedirectTarget::Fd(_) => Vec::new(),
        }
    }

    fn redirect_to_path(&mut self, stream: Redirected, path: &str, io: &mut CommandIo) {
        if let Some(address) = network_address(path) {
            let sends = stream != Redirected::Input && !is_local_host(address);
            self.flag_if(sends, Concern::SendData);
        } else if stream == Redirected::Input {
            self.access(FileAccess::Read, path);
            io.input = self
                .written_content(path)
                .unwrap_or_else(|| OPAQUE.to_owned());
        } else if stream == Redirected::StandardOutput && !path.starts_with("/dev/std") {
            io.output_files.push(join(&self.scope.cwd, path));
        } else {
            self.access(FileAccess::Write, path);
        }
    }

    /// Writes a command's output to its files, and returns what is left for the next command.
    pub(super) fn route_output(&mut self, output: String, io: &CommandIo) -> String {
        if io.output_files.is_empty() {
            return output;
        }
        for path in &io.output_files {
            self.write(path, &output);
        }
        String::new()
    }

    /// Follows `<(…)` or `>(…)`, and returns the name of a file that holds its output, as in bash.
    pub(super) fn process_substitution(
        &mut self,
        kind: &ProcessSubstitutionKind,
        inner: &SubshellCommand,
    ) -> String {
        let input = match kind {
            ProcessSubstitutionKind::Write => OPAQUE,
            ProcessSubstitutionKind::Read => "",
        };
        let output =
            self.nested(|shell| shell.subshell(|shell| shell.walk_list(&inner.list, input)));
        let path = format!("/dev/fd/{}", self.files.len() + 63);
        self.files.insert(path.clone(), output);
        path
    }
}

/// The address in one of the paths for which bash opens a socket.
fn network_address(path: &str) -> Option<&str> {
    path.strip_prefix("/dev/tcp/")
        .or_else(|| path.strip_prefix("/dev/udp/"))
}
