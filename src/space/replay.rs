//! Edits for an address space that follows a trace, where the order of loads and samples is known.

use super::{AddressSpace, Mapping, Pin, Tree};
use std::sync::Arc;

impl Pin {
    /// A new address space that starts with this epoch's mappings. This takes constant time.
    pub(crate) fn fork(&self) -> AddressSpace {
        let child = AddressSpace::new();
        child.edit(|history| history.current().edit(|mapped| mapped.tree = self.tree()));
        child
    }
}

impl AddressSpace {
    /// Maps what was not there before now, so earlier samples do not get its names. To repeat a mapping, or to grow
    /// anonymous code, changes nothing that a sample has seen, and starts no epoch.
    pub(crate) fn load(&self, mapping: Mapping) {
        let mapping = Arc::new(mapping);
        self.change(|tree| {
            let was_in_use = tree.mappings(&mapping.range()).next().is_some();
            let starts_epoch = evict_others(tree, &mapping) || !was_in_use;
            tree.fill(&mapping);
            starts_epoch
        });
    }

    /// Maps what has been there for an unknown time: in each recent epoch, back to the last that used its range.
    pub(crate) fn discover(&self, mapping: Mapping) {
        let mapping = Arc::new(mapping);
        self.edit(|history| {
            let is_free = |tree: &Tree| tree.mappings(&mapping.range()).next().is_none();
            let earlier = (0..=history.number()).rev().map_while(|number| history.get(number));
            for epoch in earlier.take_while(|epoch| is_free(&epoch.get().tree)) {
                epoch.edit(|mapped| mapped.tree.fill(&mapping));
            }
            history.change(|tree| {
                let replaced = evict_others(tree, &mapping);
                tree.fill(&mapping);
                replaced
            });
        });
    }
}

/// Frees the parts of `new`'s range where it would give an address another meaning. Says whether there were any.
fn evict_others(tree: &mut Tree, new: &Mapping) -> bool {
    tree.cut(&new.range(), |old| {
        let same_build = old.build_id() == new.build_id() || new.build_id().is_none();
        let same_place = new.path().as_os_str().is_empty() || old.offset_of(0) == new.offset_of(0);
        // A file that is known by its build id may come again under another path: ETW spells devices in several ways.
        let same_file = old.path() == new.path() || new.build_id().is_some();
        let inodes = old.module().evidence().inode.zip(new.module().evidence().inode);
        let rebuilt = new.build_id().is_none() && inodes.is_some_and(|(old, new)| old != new);
        !(same_build && same_place && same_file && !rebuilt && old.pid() == new.pid())
    })
}
