//! Makes a profile fit a backend's limits, and keeps its totals.

mod fold;
mod links;
mod pyroscope;

use crate::{Counter, Error, Profile, Result};
use fold::Folding;

/// The leaf that stands for the callees that a budget took away.
const FOLDED: &str = "[folded]";

/// Limits on a profile's size, for [`Profile::fit`].
///
/// ```
/// use pprof_deck::{AddressSpace, Budget, ProfileBuilder, Sample};
///
/// let (space, mut builder) = (AddressSpace::new(), ProfileBuilder::new([("samples", "count")])?);
/// for leaf in 1..=100 {
///     builder.add(Sample::new(&space, &[0x1000 + leaf, 0x2000], &[leaf as i64]))?;
/// }
/// let profile = builder.take().resolve(&()).fit(&Budget::new().with_max_samples(10))?;
/// assert_eq!((profile.samples().len(), profile.totals()), (10, vec![5050]));
/// # Ok::<(), pprof_deck::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Budget {
    samples: usize,
    bytes: usize,
    depth: usize,
    pyroscope: bool,
    /// The formats that the limit on bytes is for.
    for_pprof: bool,
    #[cfg(feature = "otlp")]
    for_otlp: bool,
}

impl Budget {
    /// No limits. A limit on bytes is for pprof, unless you choose OTLP.
    pub fn new() -> Self {
        Self {
            samples: usize::MAX,
            bytes: usize::MAX,
            depth: usize::MAX,
            pyroscope: false,
            for_pprof: true,
            #[cfg(feature = "otlp")]
            for_otlp: false,
        }
    }

    /// What a default Pyroscope server takes whole and shows with the true totals, as pprof and as OTLP: 16,000
    /// samples, 1,000 locations a stack, and 2 MiB less 32 KiB for the labels of the upload.
    ///
    /// It also rewrites names and labels that the server would refuse, and drops sizes among the labels and the
    /// samples' own times. `docs/output.md` has the list. The server makes several profiles of one in OTLP, so
    /// [`for_pprof`](Self::for_pprof) leaves room for more stacks.
    pub fn pyroscope() -> Self {
        Self {
            samples: 16_000,
            bytes: (2 << 20) - (32 << 10),
            depth: 1_000,
            pyroscope: true,
            for_pprof: true,
            #[cfg(feature = "otlp")]
            for_otlp: true,
        }
    }

    /// Makes the limit on bytes hold for pprof only.
    #[must_use]
    pub fn for_pprof(self) -> Self {
        Self {
            for_pprof: true,
            #[cfg(feature = "otlp")]
            for_otlp: false,
            ..self
        }
    }

    /// Makes the limit on bytes hold for OTLP only.
    #[cfg(feature = "otlp")]
    #[must_use]
    pub fn for_otlp(self) -> Self {
        Self { for_pprof: false, for_otlp: true, ..self }
    }

    /// Limits the number of samples. The least is 1.
    #[must_use]
    pub fn with_max_samples(mut self, samples: usize) -> Self {
        self.samples = samples.max(1);
        self
    }

    /// Limits the size before compression.
    #[must_use]
    pub fn with_max_bytes(mut self, bytes: usize) -> Self {
        self.bytes = bytes;
        self
    }

    /// Limits the number of locations in a stack. The least is 1.
    #[must_use]
    pub fn with_max_depth(mut self, locations: usize) -> Self {
        self.depth = locations.max(1);
        self
    }

    /// The size that the limit on bytes applies to.
    fn size_of(&self, profile: &Profile) -> usize {
        let size = if self.for_pprof { profile.encoded_len() } else { 0 };
        #[cfg(feature = "otlp")]
        if self.for_otlp {
            use super::otlp::write::{converted_len, encoded_len};
            return size.max(encoded_len(profile)).max(if self.pyroscope { converted_len(profile) } else { 0 });
        }
        size
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new()
    }
}

impl Profile {
    /// A profile within the budget, with the same totals.
    ///
    /// The lightest stacks fold into their callers, and end in the leaf `[folded]`, so no function gains time of
    /// its own. Where labels are too many, the lightest samples first lose the keys that have the most values.
    /// [`Counter::Folded`] counts the samples that changed.
    ///
    /// Samples are counted as in pprof, which has one for each trace link. So links are given up as labels are. Times
    /// stay, except for Pyroscope.
    ///
    /// # Errors
    ///
    /// If not even one sample fits the bytes. For [`Budget::pyroscope`], if a value is negative.
    pub fn fit(mut self, budget: &Budget) -> Result<Profile> {
        let _own = crate::util::own_work::OwnWork::begin();
        if budget.pyroscope {
            pyroscope::adapt(&mut self)?;
        }
        let leaf = self.push_placeholder(FOLDED);
        self.limit_depth(budget.depth, leaf);
        let mut profile = self.compact();
        let fits = |profile: &Profile| budget.bytes == usize::MAX || budget.size_of(profile) <= budget.bytes;
        if profile.encoded_samples() <= budget.samples && fits(&profile) {
            return Ok(profile);
        }

        let leaf = profile.push_placeholder(FOLDED);
        // A sample with its share of the names takes some hundreds of bytes.
        let folding = Folding::new(profile, leaf, budget.samples.min(budget.bytes / 256));
        let mut too_many = folding.most_nodes(budget.samples);
        let largest = folding.keeping(too_many);
        if fits(&largest) {
            return Ok(largest);
        }
        let (mut enough, mut best) = (0, folding.keeping(0));
        if !fits(&best) {
            let (least, most) = (budget.size_of(&best), budget.bytes);
            return Err(Error::limit(format!("the budget is {most} bytes, but a single sample takes {least}")));
        }
        // Each trial builds a profile, so stop within 1%.
        while too_many - enough > 1 + enough / 100 {
            let nodes = enough.midpoint(too_many);
            match folding.keeping(nodes) {
                trial if fits(&trial) => (enough, best) = (nodes, trial),
                _ => too_many = nodes,
            }
        }
        Ok(best)
    }

    fn limit_depth(&mut self, depth: usize, leaf: u32) {
        let too_deep = self.samples.stacks.iter().filter(|stack| stack.len() > depth).count();
        if too_deep == 0 {
            return;
        }
        self.diagnostics.add(Counter::Folded, too_deep as u64);
        for stack in std::mem::take(&mut self.samples.stacks).iter() {
            let (leaf, kept) = if stack.len() > depth { (Some(leaf), depth - 1) } else { (None, stack.len()) };
            self.samples.stacks.push(leaf.into_iter().chain(stack[stack.len() - kept..].iter().copied()));
        }
    }
}
