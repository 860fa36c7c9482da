//! The HTML around every page's content: the head, and the navigation.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::{
    assets,
    context::{MAX_COUNTED_CARDS, PageContext},
    error::PageError,
};

const INBOX: &str = "/";
/// The path and the name of each link in the navigation.
const SECTIONS: [(&str, &str); 8] = [
    (INBOX, "Inbox"),
    ("/quarantine", "Quarantine"),
    ("/runs", "Runs"),
    ("/issues", "Issues"),
    ("/policy", "Policy"),
    ("/spend", "Spend"),
    ("/secrets", "Secret access"),
    ("/audit", "Audit log"),
];

/// Tells `session.js` what to do on a page.
pub enum PageKind<'a> {
    /// The page shows that the session in its address is live, so the script stores that session.
    SignedIn,
    /// The sign-in form. A browser that has a stored session goes straight on to `next`.
    SignIn { next: &'a str },
    /// The script does nothing.
    Other,
}

/// Renders a page for someone who may not be signed in.
pub fn without_navigation(title: &str, kind: PageKind<'_>, content: Markup) -> Response {
    let body = html! {
        main.alone {
            (brand())
            h1 { (title) }
            (content)
        }
    };
    document(title, kind, body)
}

impl PageContext {
    /// Renders a page for the person who is signed in. `title` must never be an agent's text.
    pub fn render(&self, title: &str, content: Markup) -> Response {
        let body = html! {
            a.skip href="#main" { "Skip to the content" }
            header.side {
                (brand())
                (self.navigation())
                form.me method="post" action="/sign-out" {
                    a href="/terminal" title="Sign a terminal in" {
                        (self.names.of(&self.person_id))
                    }
                    span.quiet { (self.role) }
                    button.link { "Sign out" }
                }
            }
            main #main {
                p #offline .note.warn role="status" hidden {
                    "The connection is lost, so this page may be out of date."
                }
                (content)
            }
        };
        let title = match self.pending_count() {
            Some(count) => format!("({count}) {title}"),
            None => title.to_owned(),
        };
        document(&title, PageKind::SignedIn, body)
    }

    /// Renders a page whose content shows `error`, if there is one, with that error's status.
    pub fn render_with_status(
        &self,
        title: &str,
        content: Markup,
        error: Option<&PageError>,
    ) -> Response {
        let mut response = self.render(title, content);
        if let Some(error) = error {
            *response.status_mut() = error.status();
        }
        response
    }

    fn navigation(&self) -> Markup {
        let current = section_of(&self.path);
        html! {
            nav aria-label="Sections" {
                @for (path, name) in SECTIONS {
                    a href=(path) aria-current=[(path == current).then_some("page")] {
                        (name)
                        @if path == INBOX {
                            span #waiting data-live="swap" {
                                @if let Some(count) = self.pending_count() {
                                    span.count { (count) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }

    /// Formats the number of pending cards, if there are any.
    fn pending_count(&self) -> Option<String> {
        match self.pending_cards {
            0 => None,
            count if count > MAX_COUNTED_CARDS => Some(format!("{MAX_COUNTED_CARDS}+")),
            count => Some(count.to_string()),
        }
    }
}

/// Returns the path of the section that a page belongs to.
fn section_of(path: &str) -> String {
    match path.split('/').nth(1) {
        None | Some("cards") => INBOX.into(),
        Some(first) => format!("/{first}"),
    }
}

fn document(title: &str, kind: PageKind<'_>, body: Markup) -> Response {
    let is_signed_in = matches!(kind, PageKind::SignedIn);
    let next = match kind {
        PageKind::SignIn { next } => Some(next),
        PageKind::SignedIn | PageKind::Other => None,
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" data-signed-in[is_signed_in] data-next=[next] {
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
    html! {
        a.brand href="/" {
            img src=(assets::url("icon.svg")) alt="" width="24" height="24";
            "Paddock"
        }
    }
}
