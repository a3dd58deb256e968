//! Answers Go's `/debug/pprof` requests, for any web framework.

mod index;
mod request;
mod response;

pub use response::Response;

use crate::{CpuOptions, CpuProfiler, HeapProfiler};
use pprof_deck::heap::OwnWork;
use pprof_deck::{Error, ErrorKind, NativeSymbolizer, Profile, RawProfile, Result};
use request::{ProfileKind, ProfileRequest};
use std::thread::sleep;
use std::time::Duration;

/// As in Go.
const DEFAULT_DURATION: Duration = Duration::from_secs(30);

/// Answers the requests that `go tool pprof`, a scraper or a browser sends to `/debug/pprof/`.
///
/// It opens no socket: give [`respond`](Self::respond) each request's path and query. Whoever can reach it sees the
/// program's function names and labels, so serve it on loopback or behind your own authentication.
///
/// ```
/// use pprof_deck_sampler::Endpoints;
///
/// let endpoints = Endpoints::new();
/// assert_eq!(endpoints.respond("/debug/pprof/").status(), 200);
/// assert_eq!(endpoints.respond("/debug/pprof/profile?seconds=soon").status(), 400);
/// ```
#[derive(Default)]
pub struct Endpoints {
    symbolizer: NativeSymbolizer,
    heap_snapshot: Option<Box<dyn Fn() -> RawProfile + Send + Sync>>,
}

impl Endpoints {
    /// Endpoints for all but the heap.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also answers `heap` and `allocs`, from the global allocator.
    #[must_use]
    pub fn with_heap<A: Sync>(mut self, heap: &'static HeapProfiler<A>) -> Self {
        self.heap_snapshot = Some(Box::new(|| heap.snapshot()));
        self
    }

    /// Names addresses with this symbolizer, in place of a default one.
    #[must_use]
    pub fn with_symbolizer(mut self, symbolizer: NativeSymbolizer) -> Self {
        self.symbolizer = symbolizer;
        self
    }

    /// Answers a request such as `/debug/pprof/profile?seconds=5`. Only the last part of the path counts.
    ///
    /// It blocks for as long as the profile lasts, so an async service calls it on its blocking pool. Calls may overlap.
    pub fn respond(&self, path_and_query: &str) -> Response {
        let _own = OwnWork::begin();
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        let answer = match path.rsplit('/').next().unwrap_or_default() {
            "" => Ok(Response::html(index::page("", self.heap_snapshot.is_some()))),
            "pprof" => Ok(Response::html(index::page("pprof/", self.heap_snapshot.is_some()))),
            // `go tool pprof` asks here about each address that has no name, and gives up if the request fails.
            "symbol" => Ok(Response::text(200, "num_symbols: 0")),
            name => match ProfileRequest::parse(name, query) {
                Ok(request) => self.profile(&request).and_then(|profile| Response::of(&profile, &request)),
                Err(error) => return Response::failure(&error, 400),
            },
        };
        answer.unwrap_or_else(|error| Response::failure(&error, 500))
    }

    fn profile(&self, request: &ProfileRequest) -> Result<Profile> {
        let duration = request.duration.unwrap_or(DEFAULT_DURATION);
        let raw = match request.kind {
            ProfileKind::Cpu | ProfileKind::Wall => {
                let options = CpuOptions::new(request.hertz).with_wall_clock(request.kind == ProfileKind::Wall);
                let profiler = CpuProfiler::start_with(&options)?;
                sleep(duration);
                profiler.take()
            }
            #[cfg(feature = "tracing")]
            ProfileKind::Wait => {
                let profiler = crate::WaitProfiler::start()?;
                sleep(duration);
                profiler.take()
            }
            ProfileKind::Heap => return self.heap_profile(request.duration, "inuse_space"),
            ProfileKind::Allocs => return self.heap_profile(request.duration, "alloc_space"),
        };
        Ok(raw.resolve(&self.symbolizer))
    }

    /// A snapshot; or, as in Go, what changes in every column over `duration`.
    fn heap_profile(&self, duration: Option<Duration>, shown_first: &str) -> Result<Profile> {
        let snapshot = self.heap_snapshot.as_ref().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "there is no heap profile; give the HeapProfiler to Endpoints::with_heap")
        })?;
        let earlier = duration.map(|duration| (snapshot(), sleep(duration)).0);
        let mut profile = snapshot().resolve(&self.symbolizer);
        if let Some(earlier) = earlier {
            let columns: Vec<_> = profile.sample_types().map(|(name, _)| name).collect();
            profile = Profile::delta(&earlier.resolve(&self.symbolizer), &profile, &columns)?;
        }
        profile.set_default_sample_type(shown_first)?;
        Ok(profile)
    }
}

impl std::fmt::Debug for Endpoints {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Endpoints").field("has_heap", &self.heap_snapshot.is_some()).finish_non_exhaustive()
    }
}
