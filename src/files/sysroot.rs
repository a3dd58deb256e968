//! Follows symbolic links inside another system's root.

use std::path::{Component, Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// Where `path`, which starts with `root`, leads for a process whose root that is. To such a process, an absolute link
/// starts at `root`, and `..` ends there. Any other path is returned as it is.
pub(crate) fn follow_links(root: &Path, path: &Path) -> PathBuf {
    let Some(mut rest) = path.strip_prefix(root).ok().filter(|_| root != Path::new("/")).map(Path::to_owned) else {
        return path.to_owned();
    };
    let (mut inside, mut links) = (PathBuf::new(), 0);
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return root.join(inside) };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::Normal(name) => match std::fs::read_link(root.join(&inside).join(name)) {
                Ok(target) if links < MAX_LINKS => {
                    // A link that was made on this host may spell out the root.
                    let from_root = target.strip_prefix(root).ok().filter(|_| root.is_absolute());
                    after = from_root.map_or(target.clone(), |within| Path::new("/").join(within)).join(after);
                    links += 1;
                }
                _ => inside.push(name),
            },
            Component::ParentDir => _ = inside.pop(),
            Component::RootDir | Component::Prefix(_) => inside.clear(),
            Component::CurDir => {}
        }
        rest = after;
    }
}
