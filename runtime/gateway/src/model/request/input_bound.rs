//! Works out the most input tokens that a request can have. No I/O.
//!
//! A token is at least one byte, so a text's size bounds it, though about four times too high. A
//! conversation mostly repeats the previous request, which the provider has counted. So each prefix
//! of a request gets a digest, and only what follows a counted prefix is bounded by its size.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use paddock_api::{Error, Result};
use serde_json::Value;

use super::{RequestContext, contents::Contents};
use crate::model::features::walk::{JsonObject, as_list};

/// The tokens that a provider adds to a prompt, such as its own description of the tools.
const OVERHEAD_TOKENS: u64 = 4_096;
/// What a provider's count may grow by when more is put after the prompt that it counted.
const COUNT_MARGIN: u64 = 512;
const TOKENS_PER_IMAGE: u64 = 50_000;
/// When a run has had this many prompts counted, the counts are forgotten and learnt again.
const MAX_COUNTED: usize = 10_000;
/// Clients move or change these from one call to the next. They are left out of the digests, and
/// their size is always added to the bound, so nothing can hide in them.
const UNSTABLE_KEYS: [&str; 11] = [
    "cache_control",
    "cachePoint",
    "prompt_cache_breakpoint",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "maxTokens",
    "budget_tokens",
    "metadata",
    "client_metadata",
];

/// Identifies a model with its settings and tools, and the first items of a conversation.
type PrefixDigest = [u8; 32];

/// The most input tokens that a request can have, if its model's context window is large enough.
#[derive(Clone, Copy)]
pub struct InputBound {
    pub tokens: u64,
    /// The part of `tokens` that no provider has counted.
    pub uncounted: u64,
    /// The most tokens that a search of the tools can add.
    pub tool_tokens: u64,
    /// The digests of the request without its conversation and with all of it, if its count can be
    /// used again.
    digests: Option<[PrefixDigest; 2]>,
}

impl InputBound {
    /// Lowers the bound to the provider's estimate for this very request, with a margin.
    pub fn tighten(&mut self, estimate: u64) {
        let margin = COUNT_MARGIN + estimate / 50;
        self.tokens = self.tokens.min(estimate.saturating_add(margin));
        self.uncounted = 0;
    }
}

/// The most tokens that each prefix has, going by what one run's providers have reported.
#[derive(Default)]
pub struct CountedPrompts(Mutex<HashMap<PrefixDigest, u64>>);

impl CountedPrompts {
    /// Records that the request of `bound` had `tokens` of input.
    pub fn record(&self, bound: &InputBound, tokens: u64) {
        let Some([head, whole]) = bound.digests else {
            return;
        };
        let mut counts = self.lock();
        if counts.len() >= MAX_COUNTED {
            counts.clear();
        }
        // The settings and tools have no more tokens than any prompt that they were part of.
        let of_head = counts.entry(head).or_insert(tokens);
        *of_head = tokens.min(*of_head);
        let of_whole = counts.entry(whole).or_insert(tokens);
        *of_whole = tokens.max(*of_whole);
    }

    fn get(&self, digest: &PrefixDigest) -> Option<u64> {
        self.lock().get(digest).copied()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<PrefixDigest, u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Bounds the input of `request`, which is for `model`.
pub fn measure(
    context: &RequestContext<'_>,
    model: &str,
    request: &mut JsonObject,
) -> Result<InputBound> {
    let destination = [context.host, context.path, context.headers, model];
    let mut prefix = Prefix {
        counted_prompts: context.counted,
        digest: paddock_keys::digest(&destination.map(str::as_bytes)),
        counted: 0,
        uncounted: OVERHEAD_TOKENS,
        unstable_bytes: 0,
        tools: ToolSizes::default(),
        tool_references: 0,
    };
    for tool in request.get("tools").map(as_list).unwrap_or_default() {
        prefix.tools.add(&StableText::of(tool)?);
    }

    // The conversation is taken out while the rest is measured.
    let field = context.endpoint.format.conversation_field();
    let conversation = request.get_mut(field).map(Value::take).unwrap_or_default();
    let mut head = StableText::default();
    head.write_object(request)?;
    prefix.extend(&head, &Contents::of_request(request));
    let head_digest = prefix.digest;

    for item in as_list(&conversation) {
        let contents = item.as_object().map(|item| Contents::of_part(item, field));
        let contents = contents.unwrap_or_default();
        let text = StableText::of(item)?;
        if contents.defines_tools {
            prefix.tools.add(&text);
        }
        prefix.extend(&text, &contents);
    }
    if let Some(slot) = request.get_mut(field) {
        *slot = conversation;
    }

    // What a tool has outside the digests is read again at each reference, counted or not.
    let unstable_bytes = prefix.unstable_bytes + prefix.tool_references * prefix.tools.unstable;
    let uncounted = prefix.uncounted.saturating_add(unstable_bytes);
    Ok(InputBound {
        tokens: prefix.counted.saturating_add(uncounted),
        uncounted,
        tool_tokens: prefix.tools.total,
        digests: (!may_be_truncated(request)).then_some([head_digest, prefix.digest]),
    })
}

/// Whether the provider may drop part of the prompt, so that its count says nothing of the whole.
fn may_be_truncated(request: &JsonObject) -> bool {
    let transforms = request.get("transforms").map(as_list).unwrap_or_default();
    request.get("truncation").is_some_and(|mode| mode == "auto") || !transforms.is_empty()
}

/// Returns a digest of one item of a conversation, whichever cache markers it has.
pub fn digest_of_item(item: &Value) -> Option<PrefixDigest> {
    let stable = StableText::of(item).ok()?;
    Some(paddock_keys::digest(&[&stable.text]))
}

/// The part of a request that has been measured so far.
struct Prefix<'a> {
    counted_prompts: &'a CountedPrompts,
    digest: PrefixDigest,
    /// The bound on the longest part that a provider has counted.
    counted: u64,
    /// The bound on what follows that part.
    uncounted: u64,
    unstable_bytes: u64,
    tools: ToolSizes,
    tool_references: u64,
}

/// The sizes of the tools' definitions.
#[derive(Default)]
struct ToolSizes {
    largest: u64,
    total: u64,
    /// The part of `total` that is left out of the digests.
    unstable: u64,
}

impl ToolSizes {
    fn add(&mut self, tool: &StableText) {
        let size = tool.text.len() as u64 + tool.unstable_bytes;
        self.largest = self.largest.max(size);
        self.total += size;
        self.unstable += tool.unstable_bytes;
    }
}

impl Prefix<'_> {
    fn extend(&mut self, part: &StableText, contents: &Contents) {
        self.digest = paddock_keys::digest(&[&self.digest, &part.text]);
        self.unstable_bytes += part.unstable_bytes;
        self.tool_references += contents.tool_references;
        let tokens = if contents.has_documents {
            u64::MAX
        } else {
            part.text.len() as u64
                + contents.images * TOKENS_PER_IMAGE
                + contents.tool_references * self.tools.largest
        };
        self.uncounted = self.uncounted.saturating_add(tokens);

        if let Some(count) = self.counted_prompts.get(&self.digest) {
            let with_margin = count.saturating_add(COUNT_MARGIN);
            if with_margin < self.counted.saturating_add(self.uncounted) {
                self.counted = with_margin;
                self.uncounted = 0;
            }
        }
    }
}

/// A part of a request as JSON, in a form that stays the same from one call to the next.
#[derive(Default)]
struct StableText {
    text: Vec<u8>,
    /// The size of what has been left out.
    unstable_bytes: u64,
}

impl StableText {
    fn of(value: &Value) -> Result<Self> {
        let mut stable = Self::default();
        stable.write(value)?;
        Ok(stable)
    }

    fn write(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Object(object) => self.write_object(object),
            Value::Array(items) => {
                self.text.push(b'[');
                for item in items {
                    if item.as_object().is_some_and(is_only_a_marker) {
                        self.unstable_bytes += item.to_string().len() as u64;
                    } else {
                        self.write(item)?;
                        self.text.push(b',');
                    }
                }
                self.text.push(b']');
                Ok(())
            }
            leaf => serde_json::to_writer(&mut self.text, leaf).map_err(Error::internal),
        }
    }

    fn write_object(&mut self, object: &JsonObject) -> Result<()> {
        self.text.push(b'{');
        for (key, value) in object {
            if is_unstable(key) {
                self.unstable_bytes += (key.len() + value.to_string().len()) as u64;
                continue;
            }
            serde_json::to_writer(&mut self.text, key).map_err(Error::internal)?;
            self.text.push(b':');
            // A client turns a message's text into a block to put a cache marker on it.
            match value.as_str() {
                Some(_) if key == "content" && object.contains_key("role") => {
                    self.text.extend_from_slice(br#"[{"type":"text","text":"#);
                    self.write(value)?;
                    self.text.extend_from_slice(b",},]");
                }
                _ => self.write(value)?,
            }
            self.text.push(b',');
        }
        self.text.push(b'}');
        Ok(())
    }
}

fn is_unstable(key: &str) -> bool {
    UNSTABLE_KEYS.contains(&key)
}

fn is_only_a_marker(object: &JsonObject) -> bool {
    object.len() == 1 && object.keys().all(|key| is_unstable(key))
}
