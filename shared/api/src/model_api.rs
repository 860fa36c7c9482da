//! Where each model API is served, and the variables that its clients read.

use crate::secrets::ModelApi;

/// The environment variables from which an API's clients take their settings.
#[derive(Clone, Copy)]
pub struct ApiVariables {
    pub key: &'static str,
    pub base_url: &'static str,
}

impl ModelApi {
    /// The base URL of the provider's own service, as its SDK takes it. A cloud has none, because
    /// its address depends on the account.
    pub fn home(self) -> Option<&'static str> {
        match self {
            Self::Anthropic => Some("api.anthropic.com"),
            Self::Openai => Some("api.openai.com/v1"),
            Self::Gemini => Some("generativelanguage.googleapis.com"),
            Self::Unspecified | Self::Bedrock | Self::Vertex | Self::Azure => None,
        }
    }

    pub fn is_cloud(self) -> bool {
        matches!(self, Self::Bedrock | Self::Vertex | Self::Azure)
    }

    pub fn variables(self) -> ApiVariables {
        let (key, base_url) = match self {
            Self::Anthropic => ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
            Self::Openai | Self::Unspecified => ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
            Self::Gemini => ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
            Self::Bedrock => ("AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_BEDROCK_BASE_URL"),
            Self::Vertex => ("GOOGLE_API_KEY", "GOOGLE_VERTEX_BASE_URL"),
            Self::Azure => ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_BASE_URL"),
        };
        ApiVariables { key, base_url }
    }

    /// The API that a provider serves on its own host `host_name`, if that is one.
    pub fn of_host(host_name: &str) -> Option<Self> {
        let host = host_name.to_ascii_lowercase();
        match host.as_str() {
            "api.anthropic.com" => Some(Self::Anthropic),
            "api.openai.com" => Some(Self::Openai),
            "generativelanguage.googleapis.com" => Some(Self::Gemini),
            _ if bedrock_region(&host).is_some() => Some(Self::Bedrock),
            _ if is_vertex_host(&host) => Some(Self::Vertex),
            _ if host.ends_with(".openai.azure.com") => Some(Self::Azure),
            _ => None,
        }
    }
}

/// The region in a name such as `bedrock-runtime.us-east-1.amazonaws.com`.
pub(crate) fn bedrock_region(host_name: &str) -> Option<&str> {
    if !host_name.ends_with(".amazonaws.com") && !host_name.ends_with(".api.aws") {
        return None;
    }
    let is_service =
        |label: &str| label.starts_with("bedrock-runtime") || label == "bedrock-mantle";
    let mut labels = host_name.split('.').skip_while(|label| !is_service(label));
    labels.nth(1)
}

fn is_vertex_host(host_name: &str) -> bool {
    let Some(service) = host_name.strip_suffix(".googleapis.com") else {
        return false;
    };
    service.ends_with("aiplatform") || service.starts_with("aiplatform.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clouds_own_hosts_are_known_in_every_region() {
        for (host, api) in [
            ("bedrock-runtime.eu-west-3.amazonaws.com", ModelApi::Bedrock),
            ("bedrock-mantle.us-east-1.api.aws", ModelApi::Bedrock),
            ("aiplatform.googleapis.com", ModelApi::Vertex),
            ("us-east5-aiplatform.googleapis.com", ModelApi::Vertex),
            ("aiplatform.eu.rep.googleapis.com", ModelApi::Vertex),
            ("Acme.OpenAI.azure.com", ModelApi::Azure),
        ] {
            assert_eq!(ModelApi::of_host(host), Some(api), "{host}");
        }
        for host in ["s3.amazonaws.com", "storage.googleapis.com", "azure.com"] {
            assert_eq!(ModelApi::of_host(host), None, "{host}");
        }
    }

    #[test]
    fn a_private_endpoint_names_its_region_too() {
        let host = "vpce-1.bedrock-runtime.eu-west-3.vpce.amazonaws.com";
        assert_eq!(bedrock_region(host), Some("eu-west-3"));
    }
}
