//! What an endpoint sends back.

use super::request::{Format, ProfileRequest};
use pprof_deck::{Error, ErrorKind, Profile, Result, report};

const TEXT: &str = "text/plain; charset=utf-8";
const BYTES: &str = "application/octet-stream";

/// An HTTP response from [`Endpoints::respond`](crate::Endpoints::respond).
#[derive(Clone, Debug)]
pub struct Response {
    status: u16,
    content_type: &'static str,
    body: Vec<u8>,
}

impl Response {
    /// 200; or 400 for a bad parameter, 404 for a profile that this program does not have, or 500 if profiling failed.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The value for the header `Content-Type`.
    pub fn content_type(&self) -> &'static str {
        self.content_type
    }

    /// The profile, or a line of text that says what was wrong.
    pub fn into_body(self) -> Vec<u8> {
        self.body
    }

    pub(super) fn of(profile: &Profile, request: &ProfileRequest) -> Result<Self> {
        let mut body = Vec::new();
        let (content_type, written) = match request.format {
            Format::Pprof => (BYTES, profile.write_gzip(&mut body)),
            Format::Text => (TEXT, report::write_text(profile, &mut body)),
            #[cfg(feature = "flamegraph")]
            Format::Svg => {
                ("image/svg+xml", report::write_flame_graph(profile, &mut body, &report::FlameGraphOptions::new()))
            }
            #[cfg(feature = "otlp")]
            Format::Otlp => (
                BYTES,
                profile.write_otlp(&mut body, pprof_deck::OtlpRevision::V1_10, &pprof_deck::WriteOptions::new()),
            ),
        };
        written.map(|()| Self { status: 200, content_type, body })
    }

    pub(super) fn html(page: String) -> Self {
        Self { status: 200, content_type: "text/html; charset=utf-8", body: page.into() }
    }

    pub(super) fn text(status: u16, line: &str) -> Self {
        Self { status, content_type: TEXT, body: format!("{line}\n").into() }
    }

    /// With `status`, unless there is no such profile.
    pub(super) fn failure(error: &Error, status: u16) -> Self {
        let status = if error.kind() == ErrorKind::NotFound { 404 } else { status };
        Self::text(status, &error.to_string())
    }
}
