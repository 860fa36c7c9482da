//! Keeps a server program's message from being parsed if its tree would be many times the size of its text.
//!
//! A server is trusted, but what it returns can be an outsider's JSON.

use std::io;

use paddock_api::{Error, json::check_values};
use rmcp::{
    ErrorData,
    model::ServerJsonRpcMessage,
    transport::child_process::process_wrap::tokio::{CommandWrap, CommandWrapper},
};
use tokio::{
    io::{AsyncWriteExt, BufReader},
    net::unix::pipe,
    process::{Child, ChildStdout, Command},
};

use crate::line::Line;

pub const MAX_MESSAGE: usize = 16 << 20;

/// Stands between a program's standard output and the client that reads it.
#[derive(Debug)]
pub struct BoundedOutput;

impl CommandWrapper for BoundedOutput {
    fn post_spawn(
        &mut self,
        _: &mut Command,
        child: &mut Child,
        _: &CommandWrap,
    ) -> io::Result<()> {
        let (sender, receiver) = pipe::pipe()?;
        let bounded = ChildStdout::from_std(receiver.into_blocking_fd()?.into())?;
        if let Some(output) = child.stdout.replace(bounded) {
            tokio::spawn(pass_on(output, sender));
        }
        Ok(())
    }
}

async fn pass_on(output: ChildStdout, mut sender: pipe::Sender) -> Option<()> {
    let mut output = BufReader::new(output);
    loop {
        let line = Line::read(&mut output, MAX_MESSAGE).await?;
        let checked = if line.is_cut() {
            Err(Error::too_large("result", MAX_MESSAGE, "bytes"))
        } else {
            check_values("result", &line.text)
        };
        let text = match checked {
            Ok(_) => line.text,
            Err(error) => {
                tracing::warn!(%error, "an MCP server's message was dropped");
                let Some(id) = line.id() else { continue };
                // As an internal error, since nothing is known of how the call ended.
                let error = ErrorData::internal_error(error.to_string(), None);
                serde_json::to_vec(&ServerJsonRpcMessage::error(error, Some(id))).ok()?
            }
        };
        sender.write_all(&text).await.ok()?;
        sender.write_all(b"\n").await.ok()?;
    }
}
