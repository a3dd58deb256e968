//! The page that links to each profile, for a browser.

use super::request::{FORMATS, PROFILES, ProfileKind};

/// `folder` leads from the page's own address to the profiles.
pub(super) fn page(folder: &str, has_heap: bool) -> String {
    let mut page = String::from("<!doctype html>\n<title>Profiles</title>\n<table cellpadding=6>\n");
    for &(name, kind, shows) in PROFILES {
        let is_heap = matches!(kind, ProfileKind::Heap | ProfileKind::Allocs);
        if is_heap && !has_heap {
            continue;
        }
        let (seconds, span) = if is_heap { ("", "") } else { ("seconds=10&amp;", ", for 10 seconds") };
        let link =
            |&(format, _): &(&str, _)| format!("<td><a href=\"{folder}{name}?{seconds}format={format}\">{format}</a>");
        page += &format!("<tr><td>{shows}{span}{}\n", FORMATS.iter().map(link).collect::<String>());
    }
    page + "</table>\n"
}
