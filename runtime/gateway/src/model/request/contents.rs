//! Finds the parts of a request whose cost its size does not show. No I/O.

use crate::model::{
    endpoint::Format,
    features::walk::{JsonObject, Member, visit_members},
    prices::Caching,
};

/// The start of the name of the beta that gives some Claude models a larger context window.
pub const LONG_CONTEXT_BETA: &str = "context-1m";
/// Anthropic ends a turn after this many passes of the model, and OpenAI is told to.
pub const TOOL_SEARCH_PASSES: u64 = 10;
/// One pass writes the summary, and one answers.
const COMPACTION_PASSES: u64 = 2;

/// What a request, or a part of one, holds besides text.
#[derive(Default)]
pub struct Contents {
    pub images: u64,
    /// Documents, audio or video. A few bytes of those can be any number of tokens.
    pub has_documents: bool,
    /// The provider replaces each of these with the definition of a tool.
    pub tool_references: u64,
    pub defines_tools: bool,
    /// Whether the provider searches the tools, and then runs the model again.
    pub searches_tools: bool,
    pub asks_for_long_context: bool,
    compacts: bool,
    has_cache_marker: bool,
    has_long_cache_marker: bool,
}

impl Contents {
    pub fn of_request(request: &JsonObject) -> Self {
        Self::of_part(request, "")
    }

    /// Looks through `object`, which stands under the key `parent`.
    pub fn of_part(object: &JsonObject, parent: &str) -> Self {
        let mut contents = Self::default();
        visit_members(object, parent, &mut |member| contents.add(member));
        contents
    }

    /// The most times that the provider runs the model for the request.
    pub fn passes(&self) -> u64 {
        let mut passes = 1;
        if self.searches_tools {
            passes *= TOOL_SEARCH_PASSES;
        }
        if self.compacts {
            passes *= COMPACTION_PASSES;
        }
        passes
    }

    /// The dearest cache that the request's input can be written to.
    pub fn caching(&self, format: Format) -> Caching {
        if self.has_long_cache_marker {
            Caching::Long
        } else if format == Format::Messages && !self.has_cache_marker {
            Caching::None
        } else {
            Caching::Short
        }
    }

    fn add(&mut self, member: &Member<'_>) {
        let text = member.value.as_str().unwrap_or_default();
        match member.name {
            "type" => self.add_type(text, member),
            "mimetype" if text.starts_with("image/") => self.images += 1,
            "mimetype" if text.starts_with("text/") => {}
            "mimetype" => self.has_documents = true,
            // Converse names a block by its key, and Gemini's data need not say what it is.
            "image" => self.images += 1,
            "document" | "video" | "audio" if !member.parent.is_empty() => {
                self.has_documents = true;
            }
            "inlinedata" if !has_mime_type(member) => self.has_documents = true,
            "cachecontrol" | "cachepoint" => self.has_cache_marker = true,
            "ttl" if text.eq_ignore_ascii_case("1h") => self.has_long_cache_marker = true,
            "anthropicbeta" if text.contains(LONG_CONTEXT_BETA) => {
                self.asks_for_long_context = true;
            }
            // Some servers take any file as an image's URL.
            "url" | "imageurl" if text.starts_with("data:") && !text.starts_with("data:image/") => {
                self.has_documents = true;
            }
            _ => {}
        }
    }

    fn add_type(&mut self, type_name: &str, member: &Member<'_>) {
        let field = |name: &str| member.object.get(name);
        match type_name {
            "image" | "input_image" | "image_url" | "computer_screenshot" => self.images += 1,
            // Anthropic's documents of plain text are as large as they look.
            "document" if field("source").is_some_and(|source| source["type"] == "text") => {}
            "document" | "document_url" | "file" | "file_url" | "input_file" | "input_audio"
            | "video_url" => self.has_documents = true,
            "tool_reference" => self.tool_references += 1,
            "tool_definition" => self.defines_tools = true,
            "tool_search" => {
                self.searches_tools |= field("execution").is_none_or(|place| place != "client");
            }
            name if name.starts_with("tool_search_tool_") => {
                self.searches_tools |= !name.contains("result");
            }
            "compaction_trigger" => self.compacts = true,
            name if name.starts_with("compact_") => self.compacts = true,
            _ => {}
        }
    }
}

fn has_mime_type(member: &Member<'_>) -> bool {
    member.value["mimeType"].is_string() || member.value["mime_type"].is_string()
}
