//! An HTTP client that is signed in to the console. `tests/run console` uses a real browser.

use reqwest::{RequestBuilder, Response, redirect::Policy};
use serde_json::json;

use super::{Client, Text};

pub struct Browser {
    /// The console's origin.
    pub url: String,
    /// The path below which the session's pages are.
    pub path: String,
    /// As a `Cookie` header has it.
    pub cookie: String,
    /// The whole `Set-Cookie` header of the sign-in.
    pub set_cookie: String,
    pub http: reqwest::Client,
}

impl Browser {
    /// Signs in as `person`, by a link.
    pub async fn sign_in(url: &str, person: &Client) -> Self {
        let code = person.ok("CreateSignInCode", json!({})).await["code"].text();
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(Policy::none())
            .build()
            .unwrap();
        Self::with_code(http, url, &code).await
    }

    pub async fn with_code(http: reqwest::Client, url: &str, code: &str) -> Self {
        let request = http
            .post(format!("{url}/sign-in"))
            .header("origin", url)
            .form(&[("code", code)]);
        let response = request.send().await.unwrap();
        let location = response.headers()["location"].to_str().unwrap();
        let set_cookie = response.headers()["set-cookie"].to_str().unwrap();
        Self {
            url: url.into(),
            path: location.trim_end_matches('/').into(),
            cookie: set_cookie.split(';').next().unwrap().into(),
            set_cookie: set_cookie.into(),
            http,
        }
    }

    /// Builds a request for `page`, such as `/runs`, within the session.
    pub fn request(&self, method: reqwest::Method, page: &str) -> RequestBuilder {
        let url = format!("{}{}{page}", self.url, self.path);
        self.http
            .request(method, url)
            .header("cookie", &self.cookie)
            .header("origin", &self.url)
    }

    pub async fn get(&self, page: &str) -> Response {
        self.request(reqwest::Method::GET, page)
            .send()
            .await
            .unwrap()
    }

    /// The HTML of a page that must be there.
    pub async fn page(&self, page: &str) -> String {
        let response = self.get(page).await;
        assert_eq!(response.status(), 200, "{page}");
        response.text().await.unwrap()
    }
}
