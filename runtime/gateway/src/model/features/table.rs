//! The table of what the gateway does with each part of a model request, and why.
//!
//! The manual's page of model features is generated from it.

use super::{
    Feature,
    Place::{self, Field, Header, Key, ModelField, Setting, Tool, Type},
    Treatment,
};
use crate::model::endpoint::Format::{Chat, Converse, Gemini, Messages, Responses};

const PROMPT: &str = "it is the prompt, or a tool that the client runs";
const SAMPLING: &str = "it only shapes the answer, within the limit on output";
const LABEL: &str = "it only labels the call, or steers the provider's cache";
const COMPATIBLE: &str = "a compatible server takes it to shape the answer";
const ROUTING: &str = "it chooses among the hosts of a router that the operator has chosen";
const SAFETY: &str = "it sets the provider's own content filter";
const SETTING: &str = "its value is checked below";
const STANDARD_PRICE: &str = "it costs no more than the list price";
const ECHO: &str = "the provider sent it in an earlier answer, and now only reads it";

const FALLBACK: &str = "another model would answer, at another price";
const OUTSIDE: &str = "the provider would reach a third party or run code";
const STORED: &str = "it uses state that the provider stores, whose size cannot be bounded";
const DEARER: &str = "it costs more than the list price";

const fn row(
    place: Place,
    treatment: Treatment,
    reason: &'static str,
    names: &'static str,
) -> Feature {
    Feature {
        place,
        treatment,
        names,
        reason,
    }
}

const fn pass(place: Place, reason: &'static str, names: &'static str) -> Feature {
    row(place, Treatment::Pass, reason, names)
}

const fn remove(place: Place, reason: &'static str, names: &'static str) -> Feature {
    row(place, Treatment::Remove, reason, names)
}

const fn refuse(place: Place, reason: &'static str, names: &'static str) -> Feature {
    row(place, Treatment::Refuse, reason, names)
}

pub static TABLE: &[Feature] = &[
    pass(
        Header,
        "it describes the client, or the form of answer that it wants",
        "accept user-agent x-amzn-bedrock-accept",
    ),
    pass(
        Header,
        "it selects a version or a format of the API, and the body is checked all the same",
        "anthropic-version anthropic-beta openai-beta x-openai-internal-codex-responses-lite \
         x-codex-beta-features",
    ),
    pass(
        Header,
        "it keeps a conversation on the server that has its cache",
        "x-codex-turn-state x-codex-routing-hint session-id session_id thread-id x-session-id \
         x-session-affinity x-client-request-id",
    ),
    // Anthropic's Messages API
    pass(Field(Messages), PROMPT, "model messages system tools"),
    pass(
        Field(Messages),
        SAMPLING,
        "max_tokens stream stop_sequences temperature top_k top_p thinking tool_choice \
         output_config output_format context_management",
    ),
    pass(Field(Messages), LABEL, "metadata cache_control diagnostics"),
    pass(
        Field(Messages),
        "a cloud takes it in place of the header",
        "anthropic_version anthropic_beta",
    ),
    pass(Field(Messages), ROUTING, "provider"),
    pass(Field(Messages), SETTING, "service_tier speed inference_geo"),
    remove(Field(Messages), FALLBACK, "fallbacks models"),
    refuse(Field(Messages), OUTSIDE, "mcp_servers container plugins"),
    refuse(Field(Messages), STORED, "thread"),
    // OpenAI's Chat Completions API
    pass(Field(Chat), PROMPT, "model messages tools functions"),
    pass(
        Field(Chat),
        SAMPLING,
        "max_tokens max_completion_tokens n stream stream_options stop temperature top_p \
         frequency_penalty presence_penalty logit_bias logprobs top_logprobs seed response_format \
         reasoning_effort verbosity tool_choice function_call parallel_tool_calls modalities audio",
    ),
    pass(
        Field(Chat),
        "its size is reserved as output too",
        "prediction",
    ),
    pass(
        Field(Chat),
        LABEL,
        "store metadata user safety_identifier prompt_cache_key prompt_cache_retention \
         prompt_cache_options cache_control labels session_id user_id request_id",
    ),
    pass(
        Field(Chat),
        COMPATIBLE,
        "thinking reasoning reasoning_format include_reasoning disable_reasoning enable_thinking \
         clear_thinking preserve_thinking thinking_budget chat_template_kwargs think usage top_k \
         top_a min_p repetition_penalty random_seed prompt_mode do_sample tool_stream echo \
         transforms",
    ),
    pass(Field(Chat), ROUTING, "provider"),
    pass(Field(Chat), SAFETY, "moderation safe_prompt safety_model"),
    pass(Field(Chat), SETTING, "service_tier"),
    remove(Field(Chat), FALLBACK, "fallbacks models route"),
    refuse(
        Field(Chat),
        OUTSIDE,
        "web_search_options search_settings search_parameters enable_search compound_custom \
         plugins data_sources",
    ),
    refuse(Field(Chat), STORED, "preset"),
    // OpenAI's Responses API
    pass(Field(Responses), PROMPT, "model input instructions tools"),
    pass(
        Field(Responses),
        SAMPLING,
        "max_output_tokens max_tool_calls stream stream_options temperature top_p top_logprobs \
         frequency_penalty presence_penalty seed text reasoning include truncation tool_choice \
         parallel_tool_calls",
    ),
    pass(
        Field(Responses),
        LABEL,
        "store metadata client_metadata user safety_identifier prompt_cache_key \
         prompt_cache_retention prompt_cache_options",
    ),
    pass(Field(Responses), ROUTING, "provider"),
    pass(Field(Responses), SAFETY, "moderation"),
    pass(Field(Responses), SETTING, "service_tier"),
    remove(Field(Responses), FALLBACK, "fallbacks models"),
    refuse(Field(Responses), OUTSIDE, "plugins"),
    refuse(
        Field(Responses),
        STORED,
        "previous_response_id conversation prompt background preset",
    ),
    refuse(
        Field(Responses),
        "it may compact any number of times, so its cost cannot be bounded; use \
         `/responses/compact`",
        "context_management",
    ),
    // Google's `generateContent`
    pass(
        Field(Gemini),
        PROMPT,
        "model contents systemInstruction system_instruction tools",
    ),
    pass(
        Field(Gemini),
        SAMPLING,
        "generationConfig generation_config toolConfig tool_config",
    ),
    pass(Field(Gemini), LABEL, "labels"),
    pass(
        Field(Gemini),
        SAFETY,
        "safetySettings safety_settings modelArmorConfig model_armor_config",
    ),
    pass(Field(Gemini), SETTING, "serviceTier service_tier"),
    refuse(Field(Gemini), STORED, "cachedContent cached_content"),
    // Bedrock's Converse API
    pass(Field(Converse), PROMPT, "messages system toolConfig"),
    pass(
        Field(Converse),
        SAMPLING,
        "inferenceConfig outputConfig additionalModelResponseFieldPaths",
    ),
    pass(Field(Converse), LABEL, "requestMetadata"),
    pass(Field(Converse), SAFETY, "guardrailConfig"),
    pass(
        Field(Converse),
        SETTING,
        "additionalModelRequestFields performanceConfig serviceTier",
    ),
    refuse(Field(Converse), STORED, "promptVariables"),
    pass(
        ModelField,
        SAMPLING,
        "thinking reasoning reasoning_config reasoningConfig reasoning_effort output_config top_k \
         inferenceConfig anthropic_beta context_management",
    ),
    // Every format
    pass(
        Type,
        "it is text, or media that the request itself holds",
        "text content message agent_message input_text output_text refusal image image_url \
         input_image document document_url file file_url input_file input_audio video_url base64 \
         search_result",
    ),
    pass(
        Type,
        "it is a tool that the client runs, or a call or a result of one",
        "tool custom function namespace tool_use tool_result tool_reference tool_addition \
         tool_removal tool_definition additional_tools function_call function_call_output \
         custom_tool_call custom_tool_call_output local_shell local_shell_call \
         local_shell_call_output apply_patch apply_patch_call apply_patch_call_output shell_call \
         shell_call_output local computer computer_use_preview computer_call computer_call_output \
         computer_screenshot bash_DATE text_editor_DATE memory_DATE computer_DATE",
    ),
    pass(
        Type,
        SAMPLING,
        "auto any none allowed_tools enabled disabled adaptive json_schema json_object ephemeral \
         default flex tokens input_tokens thinking_turns tool_uses all configuration_update \
         clear_thinking_DATE clear_tool_uses_DATE",
    ),
    pass(
        Type,
        "it runs the model again, so each possible pass is reserved",
        "tool_search tool_search_tool_* compact_DATE compaction_trigger",
    ),
    pass(
        Type,
        ECHO,
        "thinking redacted_thinking reasoning reasoning_text summary_text encrypted_content \
         compaction compaction_summary reference tool_search_call tool_search_output \
         tool_search_tool_result tool_search_tool_search_result server_tool_use web_search_call \
         web_search_tool_result web_search_tool_result_error web_search_result \
         web_fetch_tool_result web_fetch_tool_result_error web_fetch_result mcp_tool_use \
         mcp_tool_result mcp_call mcp_list_tools advisor_tool_result advisor_result \
         advisor_redacted_result code_execution_tool_result code_execution_result \
         bash_code_execution_tool_result bash_code_execution_result \
         text_editor_code_execution_tool_result code_interpreter_call file_search_call \
         image_generation_call nova_code_interpreter_result",
    ),
    refuse(
        Type,
        OUTSIDE,
        "url shell web_search* web_fetch* x_search* browser* code_execution* code_interpreter* \
         bash_code_execution* mcp* container* openrouter:*",
    ),
    refuse(
        Type,
        "it runs another model, at another price",
        "advisor* image_generation*",
    ),
    refuse(Type, STORED, "item_reference file_search*"),
    refuse(Type, DEARER, "priority reserved"),
    pass(
        Tool,
        PROMPT,
        "functionDeclarations computerUse toolSpec cachePoint",
    ),
    refuse(
        Tool,
        OUTSIDE,
        "googleSearch googleSearchRetrieval googleMaps enterpriseWebSearch parallelAiSearch \
         urlContext codeExecution mcpServers retrieval systemTool",
    ),
    refuse(Tool, STORED, "fileSearch"),
    refuse(Key, STORED, "file_id file_ids vector_store_ids"),
    refuse(Key, OUTSIDE, "s3Location chat_template"),
    pass(
        Setting("service_tier"),
        STANDARD_PRICE,
        "auto default standard standard_only on_demand flex unspecified",
    ),
    refuse(
        Setting("service_tier"),
        DEARER,
        "priority scale performance fast",
    ),
    pass(Setting("speed"), STANDARD_PRICE, "standard"),
    refuse(Setting("speed"), DEARER, "fast"),
    pass(Setting("latency"), STANDARD_PRICE, "standard"),
    refuse(Setting("latency"), DEARER, "optimized"),
    pass(Setting("inference_geo"), STANDARD_PRICE, "global"),
    pass(Setting("ttl"), "the prices cover such a cache", "5m 30m 1h"),
    pass(Setting("reasoning.mode"), STANDARD_PRICE, "standard"),
    refuse(
        Setting("reasoning.mode"),
        "it does more work than the limit on output says",
        "pro",
    ),
];
