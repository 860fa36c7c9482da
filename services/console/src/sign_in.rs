//! Signing in and out. [`crate::session`] has how a browser keeps its session.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use axum::{
    Extension, Form,
    extract::{Query, State},
    http::HeaderMap,
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use cookie::{Cookie, time::Duration};
use maud::html;
use paddock_api::{
    Error, Time,
    policy::{sign_in_request::Proof, *},
};
use paddock_trust::Reason;

use crate::{
    Site, cookies,
    fault::{Fault, Page},
    fields::Fields,
    frame::{self, Role},
    parts::{heading, prose},
    session::Session,
    visit::Visit,
};

/// What a sign-in at the provider began with.
const FLOW: &str = "paddock-flow";
const FLOW_LASTS: Duration = Duration::minutes(10);

impl Site {
    /// The prefix keeps a sibling host from setting it.
    fn flow_cookie_name(&self) -> String {
        self.cookie_name("__Host-", FLOW)
    }

    fn flow_cookie(&self, value: String, lasts: Duration) -> Cookie<'static> {
        self.cookie(self.flow_cookie_name(), value, "/".into(), lasts)
    }

    async fn admit(&self, proof: Proof, next: &str) -> Page {
        let signed_in = self
            .api
            .sessions()
            .sign_in(SignInRequest { proof: Some(proof) })
            .await?
            .into_inner();
        let lasts = Time::from(
            signed_in
                .key
                .and_then(|key| key.expire_time)
                .unwrap_or_default(),
        )
        .since(Time::now());
        let session = self.new_session(&signed_in.token, lasts.try_into().unwrap_or_default())?;
        let cookies = [
            session.cookie,
            self.flow_cookie(String::new(), Duration::ZERO),
        ]
        .map(cookies::set);
        Ok((
            AppendHeaders(cookies),
            Redirect::to(&format!("{}{}", session.path, own_page(next))),
        )
            .into_response())
    }

    async fn form(&self, next: &str, fault: Option<Fault>) -> Response {
        let described = self
            .api
            .sessions()
            .describe_sign_in(DescribeSignInRequest {})
            .await;
        let has_provider = described
            .as_ref()
            .is_ok_and(|reply| !reply.get_ref().authorization_url.is_empty());
        // With a fault to show, the browser is not sent on to a session that it has.
        let role = if fault.is_some() {
            Role::Other
        } else {
            Role::SignIn {
                next: own_page(next),
            }
        };
        let fault = fault.or(described.err().map(Fault::from));
        let content = html! {
            @if let Some(fault) = &fault { (fault.note()) }
            @if has_provider { p { a.button.primary href={ (self.url) "/sign-in/start" (Fields::default().with("next", next)) } { "Sign in with single sign-on" } } }
            form #sign-in method="post" action="/sign-in" {
                input type="hidden" name="next" value=(next);
                p.quiet { (prose("`paddock console --link` prints a link that signs you in. Open it, or paste it here.")) }
                div.field { label for="code" { "Sign-in link" } input #code name="code" type="password" required autocomplete="one-time-code"; }
                button.primary[!has_provider] { "Continue" }
            }
        };
        (
            fault.map(|fault| fault.status()).unwrap_or_default(),
            frame::alone("Sign in", role, content),
        )
            .into_response()
    }

    async fn or_form(&self, admitted: Page, next: &str) -> Response {
        match admitted {
            Ok(response) => response,
            Err(fault) => self.form(next, Some(fault)).await,
        }
    }
}

/// Signing in never leads to another site.
fn own_page(next: &str) -> &str {
    let is_plain = next
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/?&=%-_.+".contains(c));
    if is_plain && next.len() <= 1_024 && next.starts_with('/') && !next.contains("//") {
        next
    } else {
        "/"
    }
}

pub async fn show(State(site): State<Arc<Site>>, Query(query): Query<Fields>) -> Response {
    site.form(&query.get("next"), None).await
}

pub async fn with_code(
    State(site): State<Arc<Site>>,
    Extension(session): Extension<Session>,
    Form(form): Form<Fields>,
) -> Response {
    let code = form
        .get("code")
        .rsplit('#')
        .next()
        .unwrap_or_default()
        .into();
    let next = form.get("next");
    let admitted = site.admit(Proof::Code(code), &next).await;
    // The link that signed this browser in has been opened again.
    if let Some(token) = session.token.filter(|_| admitted.is_err())
        && site
            .api
            .as_caller(&token)
            .policy()
            .get_caller(GetCallerRequest {})
            .await
            .is_ok()
    {
        return Redirect::to(own_page(&next)).into_response();
    }
    site.or_form(admitted, &next).await
}

pub async fn start(State(site): State<Arc<Site>>, Query(query): Query<Fields>) -> Page {
    let provider = site
        .api
        .sessions()
        .describe_sign_in(DescribeSignInRequest {})
        .await?
        .into_inner()
        .authorization_url;
    paddock_api::field::given(&provider).ok_or_else(|| Error::not_found("identity provider"))?;
    let random = || {
        paddock_keys::random::<32>()
            .map(|bytes| URL_SAFE_NO_PAD.encode(bytes))
            .map_err(Error::internal)
    };
    let state = random()?;
    let nonce = random()?;
    let verifier = random()?;
    let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
    let flow = site.flow_cookie(
        format!(
            "{state}~{nonce}~{verifier}~{}",
            own_page(&query.get("next"))
        ),
        FLOW_LASTS,
    );
    let to = format!(
        "{provider}&state={state}&nonce={nonce}&code_challenge={challenge}&code_challenge_method=S256"
    );
    Ok(([cookies::set(flow)], Redirect::to(&to)).into_response())
}

pub async fn callback(
    State(site): State<Arc<Site>>,
    headers: HeaderMap,
    Query(query): Query<Fields>,
) -> Response {
    let flow = cookies::sent(&headers, &site.flow_cookie_name())
        .into_iter()
        .next()
        .unwrap_or_default();
    let refused = |why| {
        Some(Fault(
            Error::new(Reason::SignInRefused, why).next("try again"),
        ))
    };
    match flow.split('~').collect::<Vec<_>>()[..] {
        [state, .., next] if state == query.get("state") && query.get("code").is_empty() => {
            site.form(next, refused("the identity provider did not sign you in"))
                .await
        }
        [state, nonce, verifier, next] if state == query.get("state") => {
            let proof = ProviderCode {
                code: query.get("code"),
                code_verifier: verifier.into(),
                nonce: nonce.into(),
            };
            site.or_form(site.admit(Proof::ProviderCode(proof), next).await, next)
                .await
        }
        _ => {
            site.form(
                "/",
                refused("that sign-in did not begin in this browser, or took too long"),
            )
            .await
        }
    }
}

pub async fn out(State(site): State<Arc<Site>>, Extension(session): Extension<Session>) -> Page {
    let api = site
        .api
        .as_caller(&session.token.clone().unwrap_or_default());
    match api
        .sessions()
        .sign_out(SignOutRequest {})
        .await
        .map_err(Error::from)
    {
        Err(error) if !error.is_refusal() => Err(error.into()),
        _ => Ok((
            [cookies::set(site.forget(&session))],
            Redirect::to("/sign-in"),
        )
            .into_response()),
    }
}

fn terminal_page(visit: &Visit, code: Option<String>) -> Response {
    let content = html! {
        (heading("Sign a terminal in", "The terminal gets your rights, until this session would end."))
        section.panel {
            p { (prose("Run `paddock login --server ADDRESS`, with the address of the API, and paste the code when it asks. Give the code to nobody else.")) }
            @match code {
                Some(code) => { p #code .exact.copy { (code) } p.quiet { "It works once, within 10 minutes." } },
                None => form method="post" { button.primary { "Make a code" } },
            }
        }
    };
    visit.page("Sign a terminal in", content)
}

pub async fn terminal(visit: Visit) -> Response {
    terminal_page(&visit, None)
}

pub async fn terminal_code(visit: Visit) -> Page {
    let made = visit
        .api
        .sessions()
        .create_sign_in_code(CreateSignInCodeRequest::default())
        .await?;
    Ok(terminal_page(&visit, Some(made.into_inner().code)))
}

#[cfg(test)]
mod tests {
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
            assert_eq!(super::own_page(next), "/", "{next:?}");
        }
        assert_eq!(
            super::own_page("/runs?status=failed"),
            "/runs?status=failed"
        );
    }
}
