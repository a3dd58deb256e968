//! The library that Linux maps into each process. It is in no file, but ours is the same as every other process's.

use super::super::backend::{Key, Source};
use super::super::locate::check_build_id;
use super::super::mapped::MappedFile;
use super::super::search::Search;
use crate::files::open;
use crate::space::proc_maps;
use crate::{Error, ErrorKind};
use std::sync::Arc;

pub(in super::super) fn source(search: &mut Search<'_>) -> Option<Source> {
    if search.module.path().as_os_str() != "[vdso]" {
        return None;
    }
    let id = search.module.build_id().map(str::to_owned);
    let own = search.module.pid() == Some(std::process::id());
    Some(Source {
        key: Key::Named(format!("vdso {id:?} {own}")),
        open: Box::new(move |search| {
            let image = own_image().map(|bytes| Arc::new(MappedFile::from_bytes(bytes, "[vdso]")));
            match (image, id) {
                (Some(image), Some(id)) if check_build_id(&super::build_ids(&image), &id).is_ok() => {
                    super::open(image, search)
                }
                (Some(image), None) if own => super::open(image, search),
                (_, Some(id)) => super::open_by_id(&id, search).unwrap_or_else(|| {
                    Err(search.failure(&format!("vDSO with build id {id}, which is not this kernel's")))
                }),
                (_, None) => {
                    Err(Error::new(ErrorKind::NotFound, "without a build id, this may be another kernel's vDSO"))
                }
            }
        }),
    })
}

fn own_image() -> Option<Vec<u8>> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let range = proc_maps::parse(&maps).ok()?.into_iter().find(|line| line.path == b"[vdso]")?.range;
    let mut bytes = vec![0; usize::try_from(range.end - range.start).ok()?];
    open::read_at(&std::fs::File::open("/proc/self/mem").ok()?, &mut bytes, range.start)?;
    Some(bytes)
}
