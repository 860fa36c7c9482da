//! Redirections: the files that they touch, and what they do to a command's input and output.

use brush_parser::ast::{
    IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect,
    ProcessSubstitutionKind, SubshellCommand,
};

use super::Shell;
use crate::Concern;
use crate::effect::Access;
use crate::programs::is_local_host;
use crate::text::{OPAQUE, join};

pub struct Streams {
    pub input: String,
    /// The files that standard output goes to, when it does not go on.
    output_files: Vec<String>,
}

impl Streams {
    pub fn new(input: &str) -> Self {
        Self {
            input: input.to_owned(),
            output_files: Vec::new(),
        }
    }
}

impl Shell<'_> {
    pub(super) fn redirect(&mut self, redirect: &IoRedirect, streams: &mut Streams) {
        let (descriptor, reads, paths) = match redirect {
            IoRedirect::HereDocument(_, here) => {
                let body = &here.doc.value;
                streams.input = if here.requires_expansion {
                    self.here_document(body)
                } else {
                    body.clone()
                };
                return;
            }
            IoRedirect::HereString(_, word) => {
                streams.input = self.value(&word.value);
                return;
            }
            IoRedirect::OutputAndError(word, _) => (None, false, self.fields(&word.value)),
            IoRedirect::File(descriptor, kind, target) => {
                let mut paths = match target {
                    Target::Filename(word) | Target::Duplicate(word) => self.fields(&word.value),
                    Target::ProcessSubstitution(kind, inner) => {
                        vec![self.process_substitution(kind, inner)]
                    }
                    Target::Fd(_) => Vec::new(),
                };
                if matches!(target, Target::Duplicate(_)) {
                    paths.retain(|path| !path.chars().all(|c| c.is_ascii_digit() || c == '-'));
                }
                (
                    *descriptor,
                    matches!(kind, Kind::Read | Kind::DuplicateInput),
                    paths,
                )
            }
        };
        for path in paths {
            if let Some(address) = path
                .strip_prefix("/dev/tcp/")
                .or_else(|| path.strip_prefix("/dev/udp/"))
            {
                self.hold_if(!reads && !is_local_host(address), Concern::SendData);
            } else if reads {
                self.touch(Access::Read, &path);
                streams.input = self.written(&path).unwrap_or_else(|| OPAQUE.to_owned());
            } else if descriptor.is_none_or(|descriptor| descriptor == 1)
                && !path.starts_with("/dev/std")
            {
                streams.output_files.push(join(&self.scope.cwd, &path));
            } else {
                self.touch(Access::Write, &path);
            }
        }
    }

    /// What is left of a command's output for the next command to read.
    pub(super) fn deliver(&mut self, output: String, streams: &Streams) -> String {
        for path in &streams.output_files {
            self.write(path, &output);
        }
        if streams.output_files.is_empty() {
            output
        } else {
            String::new()
        }
    }

    /// The name of a file that stands for the command, as in bash.
    pub(super) fn process_substitution(
        &mut self,
        kind: &ProcessSubstitutionKind,
        inner: &SubshellCommand,
    ) -> String {
        let input = if matches!(kind, ProcessSubstitutionKind::Write) {
            OPAQUE
        } else {
            ""
        };
        let output = self.nested(|shell| shell.subshell(|shell| shell.list(&inner.list, input)));
        let path = format!("/dev/fd/{}", self.files.len() + 63);
        self.files.insert(path.clone(), output);
        path
    }
}
