//! Chooses stacks, and hides frames, by a text in a function's name.
//!
//! A text is looked for in every name that a reader may know a frame by:
//!
//! | Frame | Its names |
//! |---|---|
//! | A function | `void Set<int>::add(int)` and `Set::add` |
//! | Code without a name | `libz.so+0x3a10` and `[libz.so]` |

use super::code::{LabelKeys, ReportedFrame, address_name, in_brackets, module_name};
use super::short::short_name;
use crate::Profile;
use foldhash::HashMap;

/// Says which frames have any of some texts in a name.
struct NameFilter {
    texts: Vec<String>,
    /// The answer for each function name that was asked about, since shortening a name is slow.
    answers: HashMap<String, bool>,
}

impl NameFilter {
    fn new(texts: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { texts: texts.into_iter().map(Into::into).collect(), answers: HashMap::default() }
    }

    fn matches(&mut self, frame: &ReportedFrame<'_>) -> bool {
        let has_text = |name: &str| self.texts.iter().any(|text| name.contains(text));
        if frame.is_unnamed() {
            let names = [address_name(frame.address, frame.mapping), in_brackets(module_name(frame.mapping))];
            return has_text(frame.name) || names.iter().any(|name| has_text(name));
        }
        if let Some(&answer) = self.answers.get(frame.name) {
            return answer;
        }
        let answer = has_text(frame.name) || has_text(&short_name(frame.name));
        self.answers.insert(frame.name.into(), answer);
        answer
    }
}

/// The rule by which reports, flame graphs and [`Profile::hide`] leave frames out.
pub(super) struct Hiding {
    filter: NameFilter,
    label_keys: LabelKeys,
}

impl Hiding {
    pub fn new(profile: &Profile, texts: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { filter: NameFilter::new(texts), label_keys: LabelKeys::of(profile) }
    }

    /// The frames of labels stay, because a process is often named as the namespace of its functions is.
    pub fn hides(&mut self, frame: &ReportedFrame<'_>) -> bool {
        !self.filter.texts.is_empty() && !self.label_keys.made(frame) && self.filter.matches(frame)
    }
}

impl Profile {
    /// Leaves out the frames whose names contain any of `texts`, such as an allocator's, so that they count towards
    /// their callers. What they call stays, and so do the [frames of labels](Self::labels_to_frames) and the root of a
    /// stack that has nothing else.
    ///
    /// A function goes by its whole name and by its [short name](crate::report::short_name). Code without a name goes
    /// by those that reports give it, such as `libz.so+0x3a10` and `[libz.so]`.
    pub fn hide(&mut self, texts: impl IntoIterator<Item: Into<String>>) {
        let mut hiding = Hiding::new(self, texts);
        self.filter_frames(
            |location, frame| !hiding.hides(&ReportedFrame::new(location, frame)),
            Self::push_outermost_frame,
        );
    }

    /// Keeps the samples that have a frame whose name contains any of `texts`. Names are as for [`hide`](Self::hide).
    pub fn focus(&mut self, texts: impl IntoIterator<Item: Into<String>>) {
        self.retain_by_name(NameFilter::new(texts), true);
    }

    /// Leaves out the samples that [`focus`](Self::focus) would keep.
    pub fn ignore(&mut self, texts: impl IntoIterator<Item: Into<String>>) {
        self.retain_by_name(NameFilter::new(texts), false);
    }

    fn retain_by_name(&mut self, mut filter: NameFilter, keep_matches: bool) {
        self.retain_samples(|sample| {
            sample.locations().flat_map(ReportedFrame::all_of).any(|frame| filter.matches(&frame)) == keep_matches
        });
    }
}
