//! The endpoints of model APIs that the gateway passes on. No I/O.
//!
//! Any other could not be metered, or would have the provider store something.

use http::Method;
use paddock_api::{
    Error, Result,
    route::is_plain_path,
    secrets::{ModelApi, Route},
};
use percent_encoding::percent_decode_str;

use super::features::denied;

const PUBLISHERS: &str = "/publishers/";
const PROJECTS: &str = "/projects/";
/// The kinds of Bedrock ARN that stand for a model. Others name stored prompts or other services.
const MODEL_ARNS: [&str; 5] = [
    "foundation-model",
    "inference-profile",
    "application-inference-profile",
    "provisioned-model",
    "imported-model",
];

/// The shape of an API's requests and responses. A cloud serves several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Anthropic's Messages API.
    Messages,
    /// OpenAI's Chat Completions API.
    Chat,
    /// OpenAI's Responses API.
    Responses,
    /// Google's `generateContent`.
    Gemini,
    /// Bedrock's Converse API.
    Converse,
}

/// What a request with a body asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Generate,
    /// Has the model shorten a conversation. Such a request cannot limit its output.
    Compact,
    /// Counts a prompt's tokens, which is free.
    Count,
}

/// What a request to a model API is for.
#[derive(Debug, PartialEq, Eq)]
pub enum Destination {
    Model(Endpoint),
    ListModels,
    /// Bedrock's list of inference profiles. Another host has it, and clients can do without it.
    InferenceProfiles,
}

/// An endpoint that takes a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub format: Format,
    pub operation: Operation,
    /// The model, if the path names it. It then counts in place of any that the body names.
    pub model: Option<String>,
}

impl Format {
    /// The field that holds a request's conversation.
    pub fn conversation_field(self) -> &'static str {
        match self {
            Self::Messages | Self::Chat | Self::Converse => "messages",
            Self::Responses => "input",
            Self::Gemini => "contents",
        }
    }
}

impl Destination {
    /// Identifies a request on a `route` to `api`, or refuses it.
    pub fn find(api: ModelApi, route: &Route, method: &Method, path: &str) -> Result<Self> {
        if api == ModelApi::Vertex {
            check_project(route, path)?;
        }
        let found = match method.as_str() {
            "POST" => Endpoint::find(api, path).map(Self::Model),
            "GET" if !is_plain_path(path) || path.contains('%') => None,
            "GET" if path.ends_with("/models") => Some(Self::ListModels),
            "GET" if api == ModelApi::Bedrock && path.ends_with("/inference-profiles") => {
                Some(Self::InferenceProfiles)
            }
            _ => None,
        };
        found.ok_or_else(|| denied(format_args!("{method} {path:.120}")))
    }
}

impl Endpoint {
    fn new(format: Format, operation: Operation) -> Self {
        Self {
            format,
            operation,
            model: None,
        }
    }

    fn for_model(self, model: &str) -> Self {
        Self {
            model: Some(model.to_owned()),
            ..self
        }
    }

    pub fn is_billed(&self) -> bool {
        self.operation != Operation::Count
    }

    fn find(api: ModelApi, path: &str) -> Option<Self> {
        if api == ModelApi::Bedrock && path.contains("/model/") {
            return Self::of_bedrock(path);
        }
        // A server would decode what the checks here read as it is written.
        let (parent, _) = path.rsplit_once('/')?;
        if !is_plain_path(path) || parent.contains('%') {
            return None;
        }
        match api {
            ModelApi::Anthropic => Self::of_anthropic(path),
            ModelApi::Openai => Self::of_openai(path),
            ModelApi::Gemini => Self::of_google(path),
            ModelApi::Vertex => Self::of_google(path).or_else(|| Self::of_openai(path)),
            ModelApi::Bedrock | ModelApi::Azure => {
                Self::of_openai(path).or_else(|| Self::of_anthropic(path))
            }
            ModelApi::Unspecified => None,
        }
    }

    fn of_anthropic(path: &str) -> Option<Self> {
        let operation = match path.rsplit_once("/v1/messages")?.1 {
            "" => Operation::Generate,
            "/count_tokens" => Operation::Count,
            _ => return None,
        };
        Some(Self::new(Format::Messages, operation))
    }

    fn of_openai(path: &str) -> Option<Self> {
        let (base, endpoint) = match path.strip_suffix("/chat/completions") {
            Some(base) => (base, Self::new(Format::Chat, Operation::Generate)),
            None => {
                let (base, rest) = path.rsplit_once("/responses")?;
                let operation = match rest {
                    "" => Operation::Generate,
                    "/compact" => Operation::Compact,
                    "/input_tokens" => Operation::Count,
                    _ => return None,
                };
                (base, Self::new(Format::Responses, operation))
            }
        };
        // On Azure, and on proxies that copy it, a name in the path decides which model answers.
        let lowercase = base.to_ascii_lowercase();
        for marker in ["/deployments/", "/engines/"] {
            if let Some(start) = lowercase.find(marker) {
                return Some(endpoint.for_model(&base[start + marker.len()..]));
            }
        }
        Some(endpoint)
    }

    /// Reads a path that ends in `/models/MODEL:VERB`.
    fn of_google(path: &str) -> Option<Self> {
        let (parent, last) = path.rsplit_once('/')?;
        let publisher = parent.strip_suffix("/models")?;
        let last = percent_decode_str(last).decode_utf8().ok()?;
        let (model, verb) = last.rsplit_once(':')?;
        let is_claude = publisher.ends_with("/publishers/anthropic");
        let endpoint = match verb {
            "generateContent" | "streamGenerateContent" => {
                Self::new(Format::Gemini, Operation::Generate)
            }
            "countTokens" => Self::new(Format::Gemini, Operation::Count),
            "rawPredict" if is_claude && model == "count-tokens" => {
                return Some(Self::new(Format::Messages, Operation::Count));
            }
            "rawPredict" | "streamRawPredict" if is_claude => {
                Self::new(Format::Messages, Operation::Generate)
            }
            _ => return None,
        };
        Some(endpoint.for_model(model))
    }

    /// Reads a path that ends in `/model/ID/VERB`. An id that is an ARN has a slash of its own.
    fn of_bedrock(path: &str) -> Option<Self> {
        let (base, rest) = path.split_once("/model/")?;
        let (id, verb) = rest.rsplit_once('/')?;
        let id = percent_decode_str(id).decode_utf8().ok()?;
        let decoded = format!("{base}/model/{id}");
        if !is_plain_path(&decoded) || decoded.contains('%') {
            return None;
        }
        if let Some((arn, resource)) = id.split_once('/') {
            let kind = arn.strip_prefix("arn:")?.rsplit(':').next()?;
            if !MODEL_ARNS.contains(&kind) || resource.contains('/') {
                return None;
            }
        }
        let endpoint = match verb {
            "converse" | "converse-stream" => Self::new(Format::Converse, Operation::Generate),
            "count-tokens" => Self::new(Format::Converse, Operation::Count),
            // Each maker's models take a body of their own here. The gateway knows Claude's.
            "invoke" | "invoke-with-response-stream" if is_claude_or_arn(&id) => {
                Self::new(Format::Messages, Operation::Generate)
            }
            _ => return None,
        };
        Some(endpoint.for_model(&id))
    }
}

fn is_claude_or_arn(id: &str) -> bool {
    id.contains("anthropic.") || id.starts_with("arn:")
}

/// Returns the segment of `path` that follows the one called `name`, in any letter case.
pub fn segment_after<'a>(path: &'a str, name: &str) -> Option<&'a str> {
    let mut segments = path.split('/');
    segments.find(|segment| segment.eq_ignore_ascii_case(name))?;
    segments.next()
}

/// Refuses a Vertex AI path unless the route names its project.
///
/// Anyone can let a token into a project of their own, and then read what it sends there.
fn check_project(route: &Route, path: &str) -> Result<()> {
    let Some(project) = segment_after(path, "projects") else {
        return Ok(());
    };
    let mut listed = route.paths.iter();
    if listed.any(|listed| segment_after(listed, "projects") == Some(project)) {
        return Ok(());
    }
    let problem = "must name the Vertex AI project, as in `/v1/projects/NAME`";
    Err(Error::invalid("route.paths", problem))
}

/// Puts the route's project and location into a Vertex AI path that has none.
///
/// Google's clients leave them out when they hold an API key, which in a sandbox is a placeholder.
pub fn with_project(route: &Route, path: &str) -> Option<String> {
    if route.model_api() != Some(ModelApi::Vertex) {
        return None;
    }
    let (version, rest) = path.split_once(PUBLISHERS)?;
    let wanted = format!("{version}{PROJECTS}");
    let listed = route.paths.iter().find(|own| own.starts_with(&wanted))?;
    Some(format!(
        "{}{PUBLISHERS}{rest}",
        listed.trim_end_matches('/')
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCATION: &str = "/v1/projects/ours/locations/global";

    fn find(api: ModelApi, path: &str) -> Option<Endpoint> {
        let route = Route::below(&format!("cloud.example{LOCATION}"), &["POST"]).unwrap();
        match Destination::find(api, &route, &Method::POST, path) {
            Ok(Destination::Model(endpoint)) => Some(endpoint),
            _ => None,
        }
    }

    #[test]
    fn only_the_endpoints_that_can_be_metered_are_found() {
        let prompt = "/model/arn%3Aaws%3Abedrock%3Ar%3A1%3Aprompt%2FP/converse";
        let llama = format!("{LOCATION}/publishers/meta/models/m:rawPredict");
        for (api, path) in [
            (ModelApi::Anthropic, "/v1/files"),
            (ModelApi::Anthropic, "/v1/messages/batches"),
            (ModelApi::Openai, "/v1/files/x/../../responses"),
            (ModelApi::Openai, "/v1/responses/r/cancel"),
            (ModelApi::Openai, "/v1/embeddings"),
            (ModelApi::Azure, "/%64eployments/d/chat/completions"),
            (ModelApi::Gemini, "/upload/v1beta/files"),
            (ModelApi::Gemini, "/v1beta/models/m:batchGenerateContent"),
            (ModelApi::Gemini, "/v1beta/tunedModels/m:generateContent"),
            (ModelApi::Vertex, &llama),
            (ModelApi::Bedrock, "/async-invoke"),
            (ModelApi::Bedrock, "/model/amazon.titan-embed/invoke"),
            (ModelApi::Bedrock, "/model/%2e%2e/converse"),
            (ModelApi::Bedrock, "/model/a/b/converse"),
            (ModelApi::Bedrock, prompt),
        ] {
            assert_eq!(find(api, path), None, "{path}");
        }
    }

    #[test]
    fn a_model_in_the_path_is_read_as_the_provider_reads_it() {
        let claude = format!("{LOCATION}/publishers/anthropic/models/c%402027:streamRawPredict");
        let arn = "arn:aws:bedrock:r:1:inference-profile/us.m";
        let by_arn = "/model/arn%3Aaws%3Abedrock%3Ar%3A1%3Ainference-profile%2Fus.m/converse";
        for (api, path, model) in [
            (ModelApi::Gemini, "/v1/models/m:generateContent", "m"),
            (ModelApi::Vertex, &claude, "c@2027"),
            (ModelApi::Azure, "/Deployments/d/chat/completions", "d"),
            (ModelApi::Openai, "/engines/a/b/chat/completions", "a/b"),
            (ModelApi::Bedrock, "/model/m-v1%3A0/converse", "m-v1:0"),
            (ModelApi::Bedrock, by_arn, arn),
        ] {
            assert_eq!(find(api, path).unwrap().model.unwrap(), model);
        }
    }

    #[test]
    fn vertex_is_reached_only_in_the_routes_own_project() {
        let model = "/publishers/google/models/m:generateContent";
        assert!(find(ModelApi::Vertex, &format!("{LOCATION}{model}")).is_some());
        let theirs = format!("/v1/projects/theirs/locations/global{model}");
        assert_eq!(find(ModelApi::Vertex, &theirs), None);
        let escaped = theirs.replace("projects", "%70rojects");
        assert_eq!(find(ModelApi::Vertex, &escaped), None);

        let route = format!("aiplatform.googleapis.com{LOCATION}");
        let route = Route::below(&route, &["POST"]).unwrap();
        let completed = with_project(&route, &format!("/v1{model}"));
        assert_eq!(completed, Some(format!("{LOCATION}{model}")));
        assert_eq!(with_project(&route, &theirs), None);
    }
}
