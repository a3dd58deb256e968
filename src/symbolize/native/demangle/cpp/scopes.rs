//! What a template parameter stands for. That depends on where it is printed, since a substitution can carry it from
//! one function's signature into another's.

use super::tree::{Kind, NameTree, NodeId};

/// Where a node is printed.
#[derive(Clone, Copy, Default)]
pub(super) struct Context {
    /// One more than the index of the innermost template's scope; 0 outside any.
    pub scope: u32,
    /// The element that packs stand for, within an expansion.
    pub pack_index: Option<u32>,
    /// In a lambda's parameters, template parameters are `auto`.
    pub in_lambda: bool,
}

/// A node, and where it is printed.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    pub id: NodeId,
    pub context: Context,
}

impl Placed {
    pub fn with(self, id: NodeId) -> Self {
        Self { id, ..self }
    }
}

/// Each method spends steps, and gives `None` when none are left or the name makes no sense.
pub(super) struct Scopes<'a> {
    pub tree: &'a NameTree<'a>,
    /// The argument lists of the templates that were entered, each with the context of those arguments.
    entered: Vec<Placed>,
    steps_left: u32,
}

impl<'a> Scopes<'a> {
    pub fn new(tree: &'a NameTree<'a>, steps: u32) -> Self {
        Self { tree, entered: Vec::new(), steps_left: steps }
    }

    #[inline]
    pub fn spend(&mut self) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        Some(())
    }

    /// The context of the signature of the function with this name.
    pub fn enter(&mut self, name: Placed) -> Option<Context> {
        let template = self.tree.innermost(name.id);
        if self.tree.node(template).kind != Kind::Template {
            return Some(name.context);
        }
        self.entered.push(name.with(self.tree.child(template, 1)?));
        Some(Context { scope: self.entered.len() as u32, ..Context::default() })
    }

    fn argument(&self, context: Context, index: u32) -> Option<Placed> {
        let list = self.entered.get((context.scope as usize).checked_sub(1)?)?;
        Some(list.with(self.tree.child(list.id, index as usize)?))
    }

    /// The argument, if `node` is a template parameter.
    #[inline]
    pub fn resolve(&mut self, mut node: Placed) -> Option<Placed> {
        loop {
            self.spend()?;
            let Kind::Parameter(index) = self.tree.node(node.id).kind else { return Some(node) };
            if node.context.in_lambda {
                return Some(node);
            }
            let argument = self.argument(node.context, index)?;
            node = match (self.tree.node(argument.id).kind, node.context.pack_index) {
                (Kind::Pack, Some(element)) => argument.with(self.tree.child(argument.id, element as usize)?),
                _ => argument,
            };
        }
    }

    /// The length of the first pack in a pattern, if it has one.
    pub fn pack_len(&mut self, pattern: Placed) -> Option<Option<u32>> {
        let mut unseen = if pattern.context.in_lambda { Vec::new() } else { vec![pattern.id] };
        while let Some(id) = unseen.pop() {
            self.spend()?;
            match self.tree.node(id).kind {
                Kind::Parameter(index) => {
                    let argument = self.argument(pattern.context, index).map(|argument| argument.id);
                    if let Some(pack) = argument.filter(|&id| self.tree.node(id).kind == Kind::Pack) {
                        return Some(Some(self.tree.children(pack).len() as u32));
                    }
                }
                Kind::Expansion | Kind::Closure | Kind::Function => {}
                _ => {
                    self.steps_left = self.steps_left.checked_sub(self.tree.children(id).len() as u32)?;
                    unseen.extend(self.tree.children(id).iter().rev());
                }
            }
        }
        Some(None)
    }

    /// What a pointer or a reference leads to, and its sign. A reference to a reference is one reference.
    pub fn target(&mut self, pointer: Placed) -> Option<(Placed, &'static str)> {
        let tree = self.tree;
        let last_child = |node: Placed| Some(node.with(*tree.children(node.id).last()?));
        let (mut kind, mut target) = (self.tree.node(pointer.id).kind, self.resolve(last_child(pointer)?)?);
        while let (Kind::Reference | Kind::RvalueReference, inner @ (Kind::Reference | Kind::RvalueReference)) =
            (kind, self.tree.node(target.id).kind)
        {
            kind = if kind == inner { kind } else { Kind::Reference };
            target = self.resolve(target.with(self.tree.child(target.id, 0)?))?;
        }
        let sign = match kind {
            Kind::Reference => "&",
            Kind::RvalueReference => "&&",
            Kind::MemberPointer => "::*",
            _ => "*",
        };
        Some((target, sign))
    }

    /// The kind of a type under its qualifiers, and with `through_pointers`, at the end of its pointers.
    pub fn core_kind(&mut self, mut node: Placed, through_pointers: bool) -> Option<Kind> {
        loop {
            node = self.resolve(node)?;
            match self.tree.node(node.id).kind {
                Kind::Qualified => {}
                Kind::Pointer | Kind::Reference | Kind::RvalueReference | Kind::MemberPointer if through_pointers => {}
                kind => return Some(kind),
            }
            node.id = *self.tree.children(node.id).last()?;
        }
    }
}
