//! Sends a request and follows its redirects.
//!
//! ureq could follow them, but it drops `Authorization` on the way to the same server, and passes a header such as
//! `X-Token` on to any other. Here the user's headers and password go to the server that the user named, and only there.

use super::fault::FetchFault;
use ureq::http::{HeaderMap, Response, Uri};
use ureq::{Agent, Body};

/// Ends a circle of redirects.
const MAX_REDIRECTS: usize = 10;

pub struct Request {
    pub url: String,
    pub user_agent: &'static str,
    /// Sent only to the scheme, host and port of `url`.
    pub private_headers: HeaderMap,
}

impl Request {
    /// The first response that is no redirect, whatever its status. `agent` must not follow redirects itself.
    pub fn send(&self, agent: &Agent) -> Result<Response<Body>, FetchFault> {
        let parse = |url: &str| url.parse::<Uri>().map_err(|error| FetchFault::Other(format!("a bad URL: {error}")));
        let first = parse(&self.url)?;
        let mut uri = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let is_named_server = origin(&uri) == origin(&first);
            if is_named_server {
                // The first URL's authority has the user and password, if there are any.
                let mut parts = uri.into_parts();
                parts.authority = first.authority().cloned();
                uri = Uri::from_parts(parts).map_err(|error| FetchFault::Other(error.to_string()))?;
            }
            let mut request = agent.get(&uri).header("user-agent", self.user_agent);
            if is_named_server && let Some(headers) = request.headers_mut() {
                headers.extend(self.private_headers.clone());
            }
            let response = request.call()?;
            let location = response.headers().get("location").and_then(|location| location.to_str().ok());
            let Some(location) = location.filter(|_| response.status().is_redirection()) else { return Ok(response) };
            let next = parse(&join(&uri, location))?;
            if is_secure(&uri) && !is_secure(&next) {
                return Err(FetchFault::Other("it redirected from https to http".into()));
            }
            uri = next;
        }
        Err(FetchFault::Other(format!("more than {MAX_REDIRECTS} redirects")))
    }
}

fn is_secure(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn origin(uri: &Uri) -> (Option<&str>, Option<String>, u16) {
    let port = uri.port_u16().unwrap_or(if is_secure(uri) { 443 } else { 80 });
    (uri.scheme_str(), uri.host().map(str::to_ascii_lowercase), port)
}

/// The URL that `location` stands for in an answer from `base`.
fn join(base: &Uri, location: &str) -> String {
    let (scheme, authority) = (base.scheme_str().unwrap_or_default(), base.authority().map_or("", |own| own.as_str()));
    let (path, query) = location.split_at(location.find(['?', '#']).unwrap_or(location.len()));
    if path.split('/').next().is_some_and(|first| first.contains(':')) {
        return location.into();
    }
    if path.starts_with("//") {
        return format!("{scheme}:{location}");
    }
    if path.starts_with('/') {
        return format!("{scheme}://{authority}{location}");
    }
    let mut parts: Vec<&str> = base.path().split('/').skip(1).collect();
    if !path.is_empty() {
        parts.pop();
        for part in path.split('/').filter(|&part| part != ".") {
            if part == ".." { _ = parts.pop() } else { parts.push(part) }
        }
    }
    format!("{scheme}://{authority}/{}{query}", parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn location_is_relative_to_the_url_that_was_asked_for() {
        for (location, expected) in [
            ("http://other/x", "http://other/x"),
            ("//other/x", "https://other/x"),
            ("/x?to=http://y", "https://user:word@host:8/x?to=http://y"),
            ("x?a=../b", "https://user:word@host:8/a/b/x?a=../b"),
            ("./../x", "https://user:word@host:8/a/x"),
            ("../../../x", "https://user:word@host:8/x"),
            ("?signed", "https://user:word@host:8/a/b/c?signed"),
        ] {
            assert_eq!(join(&"https://user:word@host:8/a/b/c?d".parse().unwrap(), location), expected);
        }
    }
}
