//! OpenTelemetry's profile format.
