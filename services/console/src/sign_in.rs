//! Signing in, with a one-time code or through an OpenID Connect provider, and signing out.
//!
//! [`crate::session`] explains how a browser keeps its session.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use axum::{
    Extension, Form,
    extract::{Query, State},
    http::{HeaderMap, StatusCode},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cookie::{Cookie, time::Duration};
use maud::{Markup, html};
use paddock_api::{
    Error, Result, Time,
    policy::{
        DescribeSignInRequest, GetCallerRequest, ProviderCode, SignInRequest, SignOutRequest,
        sign_in_request::Proof,
    },
};
use paddock_trust::Reason;

use crate::{
    Site, cookies,
    error::{PageError, PageResult},
    form::FormData,
    layout::{self, PageKind},
    session::Session,
    widgets::text::prose,
};

/// The cookie that holds a [`ProviderFlow`].
const FLOW_COOKIE: &str = "paddock-flow";
const FLOW_TIMEOUT: Duration = Duration::minutes(10);
const MAX_NEXT_PATH: usize = 1_024;

/// Shows the sign-in form.
pub async fn show(State(site): State<Arc<Site>>, Query(query): Query<FormData>) -> Response {
    sign_in_page(&site, &query.get("next"), None).await
}

/// Signs a browser in with a one-time code, or with a link that has one after its `#`.
pub async fn with_code(
    State(site): State<Arc<Site>>,
    Extension(session): Extension<Session>,
    Form(form): Form<FormData>,
) -> Response {
    let link = form.get("code");
    let code = link.rsplit('#').next().unwrap_or_default();
    let next = form.get("next");
    let error = match start_session(&site, Proof::Code(code.into()), &next).await {
        Ok(response) => return response,
        Err(error) => error,
    };
    // Opening the link that signed this browser in a second time is not an error.
    if is_signed_in(&site, &session).await {
        return Redirect::to(local_path(&next)).into_response();
    }
    sign_in_page(&site, &next, Some(error)).await
}

/// Sends the browser to the identity provider.
pub async fn go_to_provider(
    State(site): State<Arc<Site>>,
    Query(query): Query<FormData>,
) -> PageResult {
    let Some(provider) = provider_url(&site).await? else {
        return Err(Error::not_found("identity provider").into());
    };
    let flow = ProviderFlow::new(&query.get("next"))?;
    let url = format!(
        "{provider}&state={}&nonce={}&code_challenge={}&code_challenge_method=S256",
        flow.state,
        flow.nonce,
        flow.code_challenge()
    );
    let cookie = flow_cookie(&site, flow.encode(), FLOW_TIMEOUT);
    Ok(([cookies::set_header(cookie)], Redirect::to(&url)).into_response())
}

/// Signs a browser in with the code that the identity provider has sent it back with.
pub async fn return_from_provider(
    State(site): State<Arc<Site>>,
    headers: HeaderMap,
    Query(query): Query<FormData>,
) -> Response {
    let cookies = cookies::values(&headers, &flow_cookie_name(&site));
    let flow = match cookies.first().and_then(|text| ProviderFlow::decode(text)) {
        Some(flow) if flow.state == query.get("state") => flow,
        _ => {
            let error = refusal("that sign-in did not begin in this browser, or took too long");
            return sign_in_page(&site, "/", Some(error)).await;
        }
    };
    let code = query.get("code");
    if code.is_empty() {
        let error = refusal("the identity provider did not sign you in");
        return sign_in_page(&site, &flow.next, Some(error)).await;
    }
    let proof = Proof::ProviderCode(ProviderCode {
        code,
        code_verifier: flow.code_verifier,
        nonce: flow.nonce,
    });
    match start_session(&site, proof, &flow.next).await {
        Ok(response) => response,
        Err(error) => sign_in_page(&site, &flow.next, Some(error)).await,
    }
}

/// Ends the session, and removes its cookie.
pub async fn sign_out(
    State(site): State<Arc<Site>>,
    Extension(session): Extension<Session>,
) -> PageResult {
    let token = session.token.clone().unwrap_or_default();
    let mut sessions = site.api.as_caller(&token).sessions();
    if let Err(status) = sessions.sign_out(SignOutRequest {}).await {
        // A refusal means that the session has ended already.
        let error = Error::from(status);
        if !error.is_refusal() {
            return Err(error.into());
        }
    }
    let cookie = cookies::set_header(site.expired_session_cookie(&session));
    Ok(([cookie], Redirect::to("/sign-in")).into_response())
}

/// What a browser holds, in a cookie, while it signs in at the identity provider.
struct ProviderFlow {
    state: String,
    nonce: String,
    code_verifier: String,
    /// The page to go to afterwards.
    next: String,
}

impl ProviderFlow {
    fn new(next: &str) -> Result<Self> {
        Ok(Self {
            state: random_text()?,
            nonce: random_text()?,
            code_verifier: random_text()?,
            next: local_path(next).into(),
        })
    }

    fn code_challenge(&self) -> String {
        URL_SAFE_NO_PAD.encode(digest(&SHA256, self.code_verifier.as_bytes()))
    }

    /// Joins the fields with `~`, which none of them can hold.
    fn encode(self) -> String {
        [self.state, self.nonce, self.code_verifier, self.next].join("~")
    }

    fn decode(text: &str) -> Option<Self> {
        let fields: Vec<String> = text.split('~').map(Into::into).collect();
        let [state, nonce, code_verifier, next] = fields.try_into().ok()?;
        Some(Self {
            state,
            nonce,
            code_verifier,
            next,
        })
    }
}

fn random_text() -> Result<String> {
    let bytes = paddock_keys::random::<32>().map_err(Error::internal)?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

fn flow_cookie_name(site: &Site) -> String {
    // The prefix keeps a sibling host from setting it.
    site.cookie_name("__Host-", FLOW_COOKIE)
}

fn flow_cookie(site: &Site, value: String, max_age: Duration) -> Cookie<'static> {
    site.cookie(flow_cookie_name(site), value, "/".into(), max_age)
}

/// Returns the identity provider's authorization URL, if there is a provider.
async fn provider_url(site: &Site) -> Result<Option<String>> {
    let mut sessions = site.api.sessions();
    let response = sessions.describe_sign_in(DescribeSignInRequest {}).await?;
    let url = response.into_inner().authorization_url;
    Ok((!url.is_empty()).then_some(url))
}

async fn is_signed_in(site: &Site, session: &Session) -> bool {
    let Some(token) = &session.token else {
        return false;
    };
    let mut policy = site.api.as_caller(token).policy();
    policy.get_caller(GetCallerRequest {}).await.is_ok()
}

/// Exchanges `proof` for a session, and sends the browser to the page `next` within it.
async fn start_session(site: &Site, proof: Proof, next: &str) -> Result<Response> {
    let request = SignInRequest { proof: Some(proof) };
    let signed_in = site.api.sessions().sign_in(request).await?.into_inner();
    let expire_time = signed_in.key.and_then(|key| key.expire_time);
    let max_age = Time::from(expire_time.unwrap_or_default()).since(Time::now());
    let session = site.new_session(&signed_in.token, max_age.try_into().unwrap_or_default())?;

    let ended_flow = flow_cookie(site, String::new(), Duration::ZERO);
    let headers = AppendHeaders([session.cookie, ended_flow].map(cookies::set_header));
    let url = format!("{}{}", session.path, local_path(next));
    Ok((headers, Redirect::to(&url)).into_response())
}

fn refusal(message: &str) -> Error {
    Error::new(Reason::SignInRefused, message).next("try again")
}

async fn sign_in_page(site: &Site, next: &str, error: Option<Error>) -> Response {
    // With an error to show, the browser is not sent on to a session that it has.
    let kind = match error {
        Some(_) => PageKind::Other,
        None => PageKind::SignIn {
            next: local_path(next),
        },
    };
    let provider = provider_url(site).await;
    let start_url = match provider {
        Ok(Some(_)) => {
            let query = FormData::default().query_with("next", next);
            Some(format!("{}/sign-in/start{query}", site.url))
        }
        _ => None,
    };
    let error = error.or(provider.err()).map(PageError);
    let content = html! {
        @if let Some(error) = &error { (error.note()) }
        (sign_in_form(next, start_url.as_deref()))
    };
    let status = error.map_or(StatusCode::OK, |error| error.status());
    (status, layout::without_navigation("Sign in", kind, content)).into_response()
}

/// Renders the form. `start_url` is where single sign-on begins, if there is a provider.
fn sign_in_form(next: &str, start_url: Option<&str>) -> Markup {
    let help = "`paddock console --link` prints a link that signs you in. Open it, or paste it \
                here.";
    html! {
        @if let Some(url) = start_url {
            p { a.button.primary href=(url) { "Sign in with single sign-on" } }
        }
        form #sign-in method="post" action="/sign-in" {
            input type="hidden" name="next" value=(next);
            p.quiet { (prose(help)) }
            div.field {
                label for="code" { "Sign-in link" }
                input #code name="code" type="password" required autocomplete="one-time-code";
            }
            button.primary[start_url.is_none()] { "Continue" }
        }
    }
}

/// Returns `next` if it is a plain path, or else `/`, so that signing in leads to no other site.
fn local_path(next: &str) -> &str {
    let has_plain_characters = next
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/?&=%-_.+".contains(c));
    let is_path = next.starts_with('/') && !next.contains("//");
    if has_plain_characters && is_path && next.len() <= MAX_NEXT_PATH {
        next
    } else {
        "/"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_in_leads_only_to_the_console() {
        for next in [
            "//example.com",
            "/\\example.com",
            "https://example.com",
            "/\t/example.com",
            "",
            "/a\r\nb: c",
            "/a;b",
            "/a~b",
        ] {
            assert_eq!(local_path(next), "/", "{next:?}");
        }
        assert_eq!(local_path("/runs?status=failed"), "/runs?status=failed");
    }
}
