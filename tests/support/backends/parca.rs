//! What Parca demands.

use super::wire::Message;

pub fn check_pprof(bytes: &[u8]) {
    let profile = Message::of(bytes);
    for (table, field) in [("mapping", 3), ("location", 4), ("function", 5)] {
        let ids = profile.messages(field).into_iter().map(|row| row.number(1));
        assert!(ids.eq(1..=profile.bytes(field).len() as u64), "it finds a {table} by its place in the table");
    }
    assert_eq!(profile.bytes(11).len(), 1, "it needs a period type");
    assert_ne!(profile.number(9), 0, "a profile without a time is filed under 1970");
    let strings = profile.texts(6);
    for name in profile.messages(1).iter().map(|sample_type| strings[sample_type.number(1) as usize]) {
        assert!(!name.contains(':'), "{name} cannot be queried");
    }
}

pub fn check_otlp(bytes: &[u8]) {
    let scopes = Message::of(bytes).messages(1).into_iter().flat_map(|resource| resource.messages(2));
    for profile in scopes.flat_map(|scope| scope.messages(2)) {
        assert!(!profile.bytes(2).is_empty(), "one profile without samples has the request refused");
    }
}
