//! The `tracing` layer. It gives each span a [`Scope`], and tells the wait profilers when the span is polled.

use super::waits::{self, WaitingSpan};
use crate::{Scope, ScopeGuard};
use pprof_deck::heap::OwnWork;
use std::cell::RefCell;
use std::sync::Arc;
use tracing_core::Subscriber;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

/// A `tracing` layer that turns chosen fields of spans into labels, and feeds each [`WaitProfiler`](crate::WaitProfiler).
///
/// A span has the labels of its parent and its own chosen fields, as text. CPU and heap samples get them on any thread
/// where the span is entered, so a task or a closure needs only to carry its span.
///
/// ```
/// use pprof_deck_sampler::SpanLayer;
/// use tracing_subscriber::prelude::*;
///
/// tracing::subscriber::set_global_default(tracing_subscriber::registry().with(SpanLayer::new(["route"]))).unwrap();
/// tracing::info_span!("request", route = "/checkout").in_scope(|| { /* sampled as route=/checkout */ });
/// ```
#[derive(Clone, Debug)]
pub struct SpanLayer {
    fields: Vec<String>,
}

/// What the subscriber keeps for us with each span.
struct SpanState {
    scope: Scope,
    waiting: Arc<WaitingSpan>,
}

struct EnteredSpan {
    id: Id,
    /// `None` only while it is being replaced.
    guard: Option<ScopeGuard>,
    waiting: Arc<WaitingSpan>,
}

thread_local! {
    /// The spans that this thread is in, innermost last.
    static ENTERED: RefCell<Vec<EnteredSpan>> = const { RefCell::new(Vec::new()) };
}

impl SpanLayer {
    /// A layer that makes a label of each span field with one of these names.
    pub fn new(fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        waits::note_a_layer();
        Self { fields: fields.into_iter().map(Into::into).collect() }
    }

    /// `scope`, with the chosen ones of the fields that `record` visits.
    fn with_fields(&self, scope: Scope, record: impl FnOnce(&mut dyn Visit)) -> Scope {
        let mut labels = FieldLabels { chosen: &self.fields, scope };
        record(&mut labels);
        labels.scope
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for SpanLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let inherited = |state: &SpanState| (state.scope.clone(), state.waiting.clone());
        let (parent_scope, parent) = span.parent().and_then(|parent| parent.extensions().get().map(inherited)).unzip();
        // The thread's scope is the current span's, with whatever the host has added to it since.
        let outer = if attributes.is_contextual() { Scope::current() } else { parent_scope.unwrap_or_default() };
        let mut extensions = span.extensions_mut();
        // Another layer like this one may have seen the span first.
        let outer = extensions.remove::<SpanState>().map_or(outer, |state| state.scope);
        let scope = self.with_fields(outer, |visitor| attributes.record(visitor));
        let _own = OwnWork::begin();
        extensions.insert(SpanState { waiting: WaitingSpan::new(parent, span.metadata(), &scope), scope });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let Some(before) = span.extensions().get::<SpanState>().map(|state| state.scope.clone()) else { return };
        // Formatting a value runs the host's code, so no lock is held meanwhile.
        let scope = self.with_fields(before, |visitor| values.record(visitor));
        if let Some(state) = span.extensions_mut().get_mut::<SpanState>() {
            state.waiting.set_scope(&scope);
            state.scope = scope.clone();
        }
        _ = ENTERED.try_with(|entered| {
            if let Some(innermost) = entered.borrow_mut().last_mut().filter(|innermost| innermost.id == *id) {
                innermost.guard = None;
                innermost.guard = Some(scope.enter());
            }
        });
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let extensions = span.extensions();
        let Some(SpanState { scope, waiting }) = extensions.get() else { return };
        _ = ENTERED.try_with(|entered| {
            waiting.enter();
            entered.borrow_mut().push(EnteredSpan {
                id: id.clone(),
                guard: Some(scope.enter()),
                waiting: waiting.clone(),
            });
        });
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        // Spans need not be left in the order in which they were entered.
        let left = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            entered.iter().rposition(|span| span.id == *id).map(|index| entered.remove(index))
        });
        if let Ok(Some(span)) = left {
            span.waiting.exit();
        }
    }
}

struct FieldLabels<'a> {
    chosen: &'a [String],
    scope: Scope,
}

impl FieldLabels<'_> {
    fn is_chosen(&self, field: &Field) -> bool {
        self.chosen.iter().any(|name| name == field.name())
    }
}

impl Visit for FieldLabels<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        if self.is_chosen(field) {
            self.scope = std::mem::take(&mut self.scope).with_text(field.name(), value);
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        if self.is_chosen(field) {
            self.record_str(field, &format!("{value:?}"));
        }
    }
}
