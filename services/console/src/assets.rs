//! Serves the style sheet, the scripts and the icon.
//!
//! They are built into the binary, and their addresses change whenever one of them does.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};

struct Asset {
    name: &'static str,
    content_type: &'static str,
    content: &'static str,
}

const ASSETS: [Asset; 4] = [
    Asset {
        name: "console.css",
        content_type: "text/css; charset=utf-8",
        content: include_str!("../assets/console.css"),
    },
    Asset {
        name: "console.js",
        content_type: "text/javascript; charset=utf-8",
        content: include_str!("../assets/console.js"),
    },
    Asset {
        name: "session.js",
        content_type: "text/javascript; charset=utf-8",
        content: include_str!("../assets/session.js"),
    },
    Asset {
        name: "icon.svg",
        content_type: "image/svg+xml",
        content: include_str!("../assets/icon.svg"),
    },
];

/// A short digest of all the assets.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let contents = ASSETS.map(|asset| asset.content.as_bytes());
    hex::encode(&paddock_keys::digest(&contents)[..6])
});

pub fn url(name: &str) -> String {
    format!("/assets/{}/{name}", *VERSION)
}

#[derive(serde::Deserialize)]
pub struct AssetPath {
    version: String,
    name: String,
}

pub async fn serve(Path(path): Path<AssetPath>) -> Response {
    let Some(asset) = ASSETS.iter().find(|asset| asset.name == path.name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    // During an upgrade, a page and its assets can come from replicas of different versions.
    let cache_control = if path.version == *VERSION {
        "max-age=31536000, immutable"
    } else {
        "no-store"
    };
    let headers = [
        (header::CONTENT_TYPE, asset.content_type),
        (header::CACHE_CONTROL, cache_control),
    ];
    (headers, asset.content).into_response()
}
