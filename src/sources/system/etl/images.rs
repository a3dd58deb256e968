//! Joins each image event with the ids that merging a trace puts beside it, at the same time.

use super::payload::Phase;
use crate::files::{Evidence, TracedFunctions};
use crate::util::text::file_name;
use crate::{Mapping, escape_bytes};
use foldhash::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

/// An image event that has not been passed on.
pub(super) struct ImageEvent {
    pub phase: Phase,
    pub pid: u32,
    pub range: Range<u64>,
    /// 0 if unknown.
    pub time_stamp: u32,
    pub path: String,
}

/// What tells one build of a file from another.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct ImageIds {
    key: Option<(u32, u32)>,
    build_id: String,
    pdb_name: String,
}

#[derive(Default)]
pub(super) struct Images {
    /// The time of `pending` and `ids`.
    time: u64,
    pending: Vec<ImageEvent>,
    /// By pid and base address.
    ids: HashMap<(u32, u64), ImageIds>,
    /// By path and ids. All processes share a file's, so that one's .NET events name its code for all.
    files: HashMap<(String, ImageIds), Arc<Evidence>>,
    /// Whether any image has had a PDB's id.
    pub merged: bool,
}

impl Images {
    /// Whether events wait that are not to wait beyond a record of this time and kind.
    #[inline]
    pub fn are_due(&self, time: u64, is_about_image: bool) -> bool {
        !self.pending.is_empty() && (time != self.time || !is_about_image)
    }

    pub fn add(&mut self, time: u64, image: ImageEvent) {
        self.advance(time);
        self.pending.push(image);
    }

    pub fn set_key(&mut self, time: u64, place: (u32, u64), key: (u32, u32)) {
        self.advance(time);
        self.ids.entry(place).or_default().key = Some(key);
    }

    pub fn set_pdb(&mut self, time: u64, place: (u32, u64), build_id: String, path: &[u8]) {
        self.advance(time);
        let ids = self.ids.entry(place).or_default();
        (ids.build_id, ids.pdb_name, self.merged) = (build_id, file_name(&escape_bytes(path)).into(), true);
    }

    fn advance(&mut self, time: u64) {
        if std::mem::replace(&mut self.time, time) != time && !self.ids.is_empty() {
            self.ids = HashMap::default();
        }
    }

    /// The events that wait, with their time. `trace_end` is a date by which all files were mapped.
    pub fn take(&mut self, trace_end: Option<SystemTime>) -> (u64, Vec<(Phase, u32, Mapping)>) {
        let images = self.pending.drain(..).filter(|image| !image.range.is_empty()).map(|image| {
            let ImageEvent { phase, pid, range, time_stamp, path } = image;
            let mut ids = self.ids.remove(&(pid, range.start)).unwrap_or_default();
            let size = u32::try_from(range.end - range.start).ok().filter(|_| time_stamp != 0);
            ids.key = ids.key.or(size.map(|size| (time_stamp, size)));
            let mapping = Mapping::new(range, 0, &path).with_build_id(&ids.build_id);
            let evidence = self.files.entry((path, ids)).or_insert_with_key(|(_, ids)| {
                Arc::new(Evidence {
                    image_key: ids.key,
                    pdb_name: Some(ids.pdb_name.as_str()).filter(|name| !name.is_empty()).map(Arc::from),
                    mapped_by: trace_end,
                    traced: Some(TracedFunctions::default()),
                    ..Evidence::NONE
                })
            });
            (phase, pid, mapping.with_evidence(evidence.clone()))
        });
        (self.time, images.collect())
    }
}
