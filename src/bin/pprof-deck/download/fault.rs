//! Why a server gave no file, which decides whether it is asked again.

use std::fmt;
use std::io;
use std::time::Duration;
use ureq::http::Response;

/// The longest `Retry-After` that is waited for.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

pub enum FetchFault {
    /// It says that it has no such file.
    Missing,
    /// It is busy or failed inside, or its answer broke off. Another try may succeed.
    Transient { why: String, retry_after: Option<Duration> },
    /// There was no connection, or that closed before any answer. Another try may succeed.
    Unreachable(String),
    /// It is too slow, now or for several files before.
    TimedOut(String),
    /// It refuses, or sent something other than the file.
    Other(String),
}

impl FetchFault {
    /// `None` if the response has the file.
    pub fn of_status<B>(response: &Response<B>) -> Option<Self> {
        let status = response.status().as_u16();
        let why = format!("it answered with HTTP status {status}");
        Some(match status {
            200..300 => return None,
            404 | 410 => Self::Missing,
            408 | 429 | 500.. => {
                let seconds = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
                Self::Transient { why, retry_after: seconds.map(|n| Duration::from_secs(n).min(MAX_RETRY_AFTER)) }
            }
            _ => Self::Other(why),
        })
    }

    pub fn broke_off(why: String) -> Self {
        Self::Transient { why, retry_after: None }
    }

    /// Whether the server as a whole seems to be down, so that asking for more files would only cost time.
    pub fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::TimedOut(_) | Self::Transient { retry_after: Some(_), .. })
    }
}

impl fmt::Display for FetchFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Missing => "not found",
            Self::Transient { why, .. } | Self::Unreachable(why) | Self::TimedOut(why) | Self::Other(why) => why,
        })
    }
}

impl From<io::Error> for FetchFault {
    fn from(error: io::Error) -> Self {
        Self::Other(error.to_string())
    }
}

impl From<ureq::Error> for FetchFault {
    fn from(error: ureq::Error) -> Self {
        use ureq::Error::{ConnectProxyFailed, ConnectionFailed, HostNotFound, Io, Timeout};
        match error {
            Io(error) => Self::Unreachable(error.to_string()),
            HostNotFound | ConnectionFailed | ConnectProxyFailed(_) => Self::Unreachable(error.to_string()),
            Timeout(_) => Self::TimedOut(error.to_string()),
            _ => Self::Other(error.to_string()),
        }
    }
}
