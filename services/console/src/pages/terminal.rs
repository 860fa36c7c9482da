//! The page that makes a one-time code for `paddock login`.

use axum::response::Response;
use maud::html;
use paddock_api::policy::CreateSignInCodeRequest;

use crate::{
    context::PageContext,
    error::PageResult,
    widgets::{sections::heading, text::prose},
};

const TITLE: &str = "Sign a terminal in";
const INSTRUCTIONS: &str = "\
    Run `paddock login --server ADDRESS`, with the address of the API, and paste the code when it \
    asks. Give the code to nobody else.";

pub async fn show(ctx: PageContext) -> Response {
    render(&ctx, None)
}

pub async fn create_code(ctx: PageContext) -> PageResult {
    let request = CreateSignInCodeRequest::default();
    let response = ctx.api.sessions().create_sign_in_code(request).await?;
    Ok(render(&ctx, Some(&response.into_inner().code)))
}

fn render(ctx: &PageContext, code: Option<&str>) -> Response {
    let content = html! {
        (heading(TITLE, "The terminal gets your rights, until this session would end."))
        section.panel {
            p { (prose(INSTRUCTIONS)) }
            @if let Some(code) = code {
                p #code .exact.copy { (code) }
                p.quiet { "It works once, within 10 minutes." }
            } @else {
                form method="post" { button.primary { "Make a code" } }
            }
        }
    };
    ctx.render(TITLE, content)
}
