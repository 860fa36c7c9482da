//! What surrounds every page.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::{
    assets,
    visit::{COUNTED, Visit},
};

const SECTIONS: [(&str, &str); 8] = [
    ("/", "Inbox"),
    ("/quarantine", "Quarantine"),
    ("/runs", "Runs"),
    ("/issues", "Issues"),
    ("/policy", "Policy"),
    ("/spend", "Spend"),
    ("/secrets", "Secret access"),
    ("/audit", "Audit log"),
];

/// What a page is to `session.js`.
pub enum Role<'a> {
    /// It shows that the session at its address is live.
    SignedIn,
    /// A browser that has a session goes on to `next`.
    SignIn {
        next: &'a str,
    },
    Other,
}

fn document(title: &str, role: Role<'_>, body: Markup) -> Response {
    let next = if let Role::SignIn { next } = role {
        Some(next)
    } else {
        None
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" data-signed-in[matches!(role, Role::SignedIn)] data-next=[next] {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · Paddock" }
                script src=(assets::url("session.js")) {}
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("console.css"));
                script type="module" src=(assets::url("console.js")) {}
            }
            body { (body) }
        }
    };
    Html(page.into_string()).into_response()
}

fn brand() -> Markup {
    html! { a.brand href="/" { img src=(assets::url("icon.svg")) alt="" width="24" height="24"; "Paddock" } }
}

/// For someone who is not signed in.
pub fn alone(title: &str, role: Role<'_>, content: Markup) -> Response {
    document(
        title,
        role,
        html! { main.alone { (brand()) h1 { (title) } (content) } },
    )
}

impl Visit {
    /// `title` is never an agent's text.
    pub fn page(&self, title: &str, content: Markup) -> Response {
        let section = format!(
            "/{}",
            self.path
                .split('/')
                .nth(1)
                .filter(|first| *first != "cards")
                .unwrap_or_default()
        );
        let count = if self.waiting > COUNTED {
            format!("{COUNTED}+")
        } else {
            self.waiting.to_string()
        };
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header.side {
                (brand())
                nav aria-label="Sections" {
                    @for (path, name) in SECTIONS {
                        a href=(path) aria-current=[(section == path).then_some("page")] {
                            (name)
                            @if path == "/" { span #waiting data-live="swap" { @if self.waiting > 0 { span.count { (count) } } } }
                        }
                    }
                }
                form.me method="post" action="/sign-out" {
                    a href="/terminal" title="Sign a terminal in" { (self.names.of(&self.person)) } span.quiet { (self.role) }
                    button.link { "Sign out" }
                }
            }
            main #main {
                p #offline .note.warn role="status" hidden { "The connection is lost, so this page may be out of date." }
                (content)
            }
        };
        document(
            &if self.waiting > 0 {
                format!("({count}) {title}")
            } else {
                title.into()
            },
            Role::SignedIn,
            body,
        )
    }
}
