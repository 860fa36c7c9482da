//! Drops a server program's message if it is too long, or would take too much memory once parsed.
//!
//! A server is trusted, but what it returns can be an outsider's JSON.

use std::io;

use paddock_api::{Error, Result, json::check_values};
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

use crate::line::MessageLine;

pub const MAX_MESSAGE: usize = 16 << 20;

/// Puts the check between a program's standard output and the client that reads it.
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
        let checked_output = ChildStdout::from_std(receiver.into_blocking_fd()?.into())?;
        if let Some(output) = child.stdout.replace(checked_output) {
            tokio::spawn(copy_checked(output, sender));
        }
        Ok(())
    }
}

/// Copies each message that passes the check, and sends an error response in place of any other.
async fn copy_checked(output: ChildStdout, mut sender: pipe::Sender) -> io::Result<()> {
    let mut output = BufReader::new(output);
    while let Some(line) = MessageLine::read(&mut output, MAX_MESSAGE).await {
        let text = match check_size(&line) {
            Ok(()) => line.text,
            Err(error) => {
                tracing::warn!(%error, "an MCP server's message was dropped");
                let Some(id) = line.id() else { continue };
                // It is an internal error, since nothing is known of how the call ended.
                let error = ErrorData::internal_error(error.to_string(), None);
                serde_json::to_vec(&ServerJsonRpcMessage::error(error, Some(id)))?
            }
        };
        sender.write_all(&text).await?;
        sender.write_all(b"\n").await?;
    }
    Ok(())
}

fn check_size(line: &MessageLine) -> Result<()> {
    if line.is_truncated() {
        return Err(Error::too_large("result", MAX_MESSAGE, "bytes"));
    }
    check_values("result", &line.text)?;
    Ok(())
}
