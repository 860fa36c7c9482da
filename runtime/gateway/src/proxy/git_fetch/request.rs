//! The body of a fetch, in versions 0, 1 and 2 of git's protocol. No I/O.
//!
//! Each line is checked by itself. Whether they come in a sensible order is for the host to say.

use bytes::Bytes;
use gix_packetline::{
    PacketLineRef,
    decode::{Stream, streaming},
};
use paddock_api::{Error, Result};

/// The longest name of a ref, a filter or a client.
const MAX_NAME: usize = 512;

/// The commands, arguments and capabilities that take no value of the client's choice.
const KEYWORDS: &[&str] = &[
    "allow-reachable-sha1-in-want",
    "allow-tip-sha1-in-want",
    "command=fetch",
    "command=ls-refs",
    "deepen-not",
    "deepen-relative",
    "deepen-since",
    "done",
    "filter",
    "include-tag",
    "multi_ack",
    "multi_ack_detailed",
    "no-done",
    "no-progress",
    "object-format=sha1",
    "object-format=sha256",
    "ofs-delta",
    "peel",
    "shallow",
    "side-band",
    "side-band-64k",
    "sideband-all",
    "symrefs",
    "thin-pack",
    "unborn",
    "wait-for-done",
];

/// A body that holds only the lines of a fetch, or of a listing of refs.
pub struct FetchRequest(Bytes);

impl FetchRequest {
    pub const MEDIA_TYPE: &str = "application/x-git-upload-pack-request";

    pub fn parse(body: Bytes) -> Result<Self> {
        if !is_fetch(&body) {
            let rule = "must hold only what git sends to fetch or to list refs";
            return Err(Error::invalid("git fetch", rule));
        }
        Ok(Self(body))
    }

    pub fn into_bytes(self) -> Bytes {
        self.0
    }
}

fn is_fetch(mut rest: &[u8]) -> bool {
    while let Ok(Stream::Complete {
        line,
        bytes_consumed,
    }) = streaming(rest)
    {
        let is_known = match line {
            PacketLineRef::Data(data) => str::from_utf8(data).is_ok_and(is_fetch_line),
            PacketLineRef::Flush | PacketLineRef::Delimiter => true,
            PacketLineRef::ResponseEnd => false,
        };
        if !is_known {
            return false;
        }
        rest = &rest[bytes_consumed..];
        if rest.is_empty() {
            return true;
        }
    }
    false
}

fn is_fetch_line(line: &str) -> bool {
    let line = line.strip_suffix('\n').unwrap_or(line);
    let Some((keyword, value)) = line.split_once(' ') else {
        return is_capability(line);
    };
    match keyword {
        "want" => is_want(value),
        "have" | "shallow" => is_object_id(value),
        "deepen" | "deepen-since" => value.parse::<u64>().is_ok(),
        "ref-prefix" | "want-ref" | "deepen-not" | "filter" | "packfile-uris" => is_name(value),
        _ => false,
    }
}

/// Before version 2, the client's capabilities follow the first object that it wants.
fn is_want(value: &str) -> bool {
    let mut words = value.split(' ').filter(|word| !word.is_empty());
    words.next().is_some_and(is_object_id) && words.all(is_capability)
}

fn is_capability(word: &str) -> bool {
    match word.split_once('=') {
        Some(("agent" | "session-id", name)) => is_name(name),
        _ => KEYWORDS.contains(&word),
    }
}

/// Whether `text` is a SHA-1 or a SHA-256 hash.
fn is_object_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME && !text.contains(|c: char| c == ' ' || c.is_control())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef01234567";

    fn packet(line: &str) -> String {
        format!("{:04x}{line}\n", line.len() + 5)
    }

    #[test]
    fn each_version_of_the_protocol_is_a_fetch() {
        let ls_refs = [
            packet("command=ls-refs"),
            packet("agent=git/2.47.3"),
            "0001".into(),
            packet("ref-prefix refs/heads/é"),
            "0000".into(),
        ];
        let old_fetch = [
            packet(&format!("want {ID} no-done ofs-delta agent=git/2.1 ")),
            packet("deepen 1"),
            "0000".into(),
            packet(&format!("have {ID}")),
            packet("done"),
        ];
        assert!(is_fetch(ls_refs.concat().as_bytes()));
        assert!(is_fetch(old_fetch.concat().as_bytes()));
        // Git sends this before a body that is too large for its buffer.
        assert!(is_fetch(b"0000"));
    }

    #[test]
    fn a_push_free_text_and_broken_packets_are_not() {
        let done = packet("done");
        for body in [
            String::new(),
            "{}".into(),
            "0002".into(),
            "0003".into(),
            "0009do".into(),
            format!("{done}PACK"),
            packet(&format!("{ID} {ID} refs/heads/main\0report-status")),
            packet("command=object-info"),
            packet("server-option=words"),
            packet("want words"),
            packet(&format!("want {ID} words")),
            packet(&format!("have {ID}0")),
            packet("deepen words"),
            packet("ref-prefix two words"),
            packet("ref-prefix two\nlines"),
            packet(&format!("agent={}", "a".repeat(MAX_NAME + 1))),
        ] {
            assert!(!is_fetch(body.as_bytes()), "{body}");
        }
    }
}
