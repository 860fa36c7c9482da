//! The style sheet, the scripts and the icon. They are in the binary, and their addresses change when they do.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};

const FILES: [(&str, &str, &str); 4] = [
    (
        "console.css",
        "text/css; charset=utf-8",
        include_str!("../assets/console.css"),
    ),
    (
        "console.js",
        "text/javascript; charset=utf-8",
        include_str!("../assets/console.js"),
    ),
    (
        "session.js",
        "text/javascript; charset=utf-8",
        include_str!("../assets/session.js"),
    ),
    (
        "icon.svg",
        "image/svg+xml",
        include_str!("../assets/icon.svg"),
    ),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    hex::encode(&paddock_keys::digest(&FILES.map(|(.., content)| content.as_bytes()))[..6])
});

pub fn url(name: &str) -> String {
    format!("/assets/{}/{name}", *VERSION)
}

pub async fn serve(Path((version, name)): Path<(String, String)>) -> Response {
    // During an upgrade, a page and its files can come from different replicas.
    let keep = if version == *VERSION {
        "max-age=31536000, immutable"
    } else {
        "no-store"
    };
    match FILES.into_iter().find(|(own, ..)| *own == name) {
        Some((_, kind, content)) => (
            [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, keep)],
            content,
        )
            .into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
