//! The attributes of OpenTelemetry's semantic conventions, and our own for what those cannot say.

use crate::files::ModuleKind;
use crate::profile::MappingFlags;

pub(super) const IS_FOLDED: &str = "pprof.location.is_folded";
pub(super) const FRAME_TYPE: &str = "profile.frame.type";
pub(super) const COMMENT: &str = "pprof.profile.comment";
pub(super) const DROP_FRAMES: &str = "pprof.profile.drop_frames";
pub(super) const KEEP_FRAMES: &str = "pprof.profile.keep_frames";
pub(super) const DOC_URL: &str = "pprof.profile.doc_url";
pub(super) const DEFAULT_SAMPLE_TYPE: &str = "pprof.scope.default_sample_type";
pub(super) const SAMPLE_TYPE_ORDER: &str = "pprof.scope.sample_type_order";

/// On the mapping that pprof has first.
pub(super) const IS_MAIN: &str = "pprof_deck.mapping.is_main";
/// On the first scope: the mappings without locations, which the dictionary must not have. Each is seven values: its
/// place among all mappings, its start, end and offset, its flags as bits, its path and its build id.
pub(super) const UNUSED_MAPPINGS: &str = "pprof_deck.unused_mappings";
/// On a scope: the attributes whose key was the label's own, so that a reader must not rename them.
pub(super) const KEPT_KEYS: &str = "pprof_deck.kept_keys";
/// On a scope: the attributes whose unit, or lack of one, was the label's own.
pub(super) const KEPT_UNITS: &str = "pprof_deck.kept_units";

/// A mapping's flags with their keys, from the lowest bit in [`UNUSED_MAPPINGS`].
pub(super) fn flags_by_key(flags: &mut MappingFlags) -> [(&'static str, &mut bool); 4] {
    [
        ("pprof.mapping.has_functions", &mut flags.has_functions),
        ("pprof.mapping.has_filenames", &mut flags.has_filenames),
        ("pprof.mapping.has_line_numbers", &mut flags.has_line_numbers),
        ("pprof.mapping.has_inline_frames", &mut flags.has_inline_frames),
    ]
}

const GNU_BUILD_ID: &str = "process.executable.build_id.gnu";
const GO_BUILD_ID: &str = "process.executable.build_id.go";
/// For ids that the conventions have no key for, such as a PDB's.
const OTHER_BUILD_ID: &str = "pprof_deck.build_id";
const HASH_BUILD_ID: &str = "process.executable.build_id.htlhash";
/// A hash of the file looks like a GNU id, so in a profile it has this in front.
const HASH_PREFIX: &str = "htlhash:";

/// The keys of a build id, the most useful first, and what a profile puts in front of each.
pub(super) const BUILD_IDS: [(&str, &str); 4] =
    [(GNU_BUILD_ID, ""), (GO_BUILD_ID, ""), (OTHER_BUILD_ID, ""), (HASH_BUILD_ID, HASH_PREFIX)];

/// The key and the value for a mapping's build id. A profile does not say which kind it is, so its form decides.
pub(super) fn build_id_attribute<'a>(id: &'a str, path: &str) -> (&'static str, &'a str) {
    let is_hex = id.len().is_multiple_of(2) && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let is_elf = !["dll", "exe", "sys", "dylib"].iter().any(|other| extension(path).eq_ignore_ascii_case(other));
    match id.strip_prefix(HASH_PREFIX) {
        Some(hash) => (HASH_BUILD_ID, hash),
        None if id.contains('/') => (GO_BUILD_ID, id),
        None if is_hex && is_elf => (GNU_BUILD_ID, id),
        None => (OTHER_BUILD_ID, id),
    }
}

fn extension(path: &str) -> &str {
    path.rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// The frame type of a mapping's code, where its path tells.
pub(super) fn frame_type_of_mapping(path: &str) -> Option<&'static str> {
    match ModuleKind::of(path) {
        ModuleKind::Binary | ModuleKind::Vdso | ModuleKind::KernelPage => Some("native"),
        kind => kind.is_kernel().then_some("kernel"),
    }
}

/// The frame type of a function, where the name of its source file tells.
pub(super) fn frame_type_of_source(file: &str) -> Option<&'static str> {
    Some(match extension(file) {
        "rs" => "rust",
        "go" => "go",
        "cs" | "fs" | "vb" => "dotnet",
        "java" | "kt" | "scala" => "jvm",
        "py" => "cpython",
        "js" | "mjs" | "cjs" | "ts" => "v8js",
        "rb" => "ruby",
        "php" => "php",
        "pl" | "pm" => "perl",
        "erl" | "ex" => "beam",
        _ => return None,
    })
}

/// A label that the conventions know by another key.
pub(super) struct Renamed {
    pub label: &'static str,
    pub attribute: &'static str,
    pub is_number: bool,
}

pub(super) const RENAMED: [Renamed; 5] = [
    Renamed { label: "pid", attribute: "process.pid", is_number: true },
    Renamed { label: "process", attribute: "process.executable.name", is_number: false },
    Renamed { label: "tid", attribute: "thread.id", is_number: true },
    Renamed { label: "thread", attribute: "thread.name", is_number: false },
    Renamed { label: "cpu", attribute: "cpu.logical_number", is_number: true },
];

/// A label's unit, and UCUM's for it.
pub(super) const UNITS: [(&str, &str); 6] = [
    ("count", ""),
    ("bytes", "By"),
    ("nanoseconds", "ns"),
    ("microseconds", "us"),
    ("milliseconds", "ms"),
    ("seconds", "s"),
];

/// Whether an attribute describes the process or what it runs on, and not the sample.
pub(super) fn is_of_resource(key: &str) -> bool {
    let namespaces = ["service", "process", "container", "k8s", "host", "os", "cloud", "deployment", "telemetry"];
    key.split_once('.').is_some_and(|(namespace, _)| namespaces.contains(&namespace))
}
